"""Mechanisms that read text, on text and models of the kinds that users bring."""

import pytest
import torch

from memrig import Example, Host, Memory, Record
from memrig.conformance import tiny_host

BRIEF = {"corpus": 16, "head_epochs": 1, "rehearsals": 8, "head_width": 16}
TEXTS = ["", " ", "?!", "a", "😀 山田 <|end|> {x} Zoë is 50%", "One, two; three.\nFour: five"]


@pytest.mark.parametrize(
    ("family", "template", "dtype"),
    [("gpt2", False, torch.float32), ("qwen3", True, torch.bfloat16)],
)
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("sieve", {"hops": 2}),
        ("pair_cache", {}),
        ("replay", {}),
        ("bm25", {"top_k": 2}),
        ("context", {}),
        ("addressed", {"rehearsals": 8}),
        ("kv_local", {}),
        ("inborn", {"untrained": True, "integer": True}),
        ("aerm", BRIEF | {"read": "always", "abstain": "always"}),
        ("prime_route", BRIEF | {"integer": True}),
        ("pkm", {"mix": "hard", "integer": True, "epochs": 1, "sub_keys": 16}),
    ],
)
def test_any_text_is_written_asked_and_saved(name, settings, family, template, dtype):
    tiny = tiny_host(family, template=template)
    host = Host(tiny.model.to(dtype), tiny.chat.tokenizer)
    memory = Memory(host, name, settings)
    memory.generate(TEXTS, max_new_tokens=1)
    memory.write([Record(str(n), text, (Example(text, text),)) for n, text in enumerate(TEXTS)])
    memory.save("memory")
    ours, loaded = (
        each.generate(TEXTS, max_new_tokens=3) for each in (memory, Memory.load(host, "memory"))
    )
    assert ours == loaded
