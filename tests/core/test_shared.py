"""Parts that are trained once, and the small pieces that exact memories share."""

from itertools import combinations

import attrs
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import toys
from memrig import Memory, PrimeRegistry, hookimpl, plain_text, word_spans, words
from memrig.conformance import tiny_host
from memrig.conformance.tiny import RECORDS


@attrs.frozen
class Size:
    size: int = 1


class Prepared(toys.Nothing):
    Settings = Size
    trainings = 0

    @hookimpl
    def prepare(self, shared):
        def train():
            type(self).trainings += 1
            return {"part": torch.full_like(self.weight, self.settings.size)}

        self.weight.data.copy_(shared.get("part", attrs.asdict(self.settings), train)["part"])


def test_a_shared_part_is_trained_once_for_each_model_and_recipe(host, tmp_path, monkeypatch):
    monkeypatch.setattr(Prepared, "trainings", 0)

    def written(host, **settings):
        memory = Memory(host, Prepared, settings, seed=Prepared.trainings)
        memory.write(RECORDS)
        assert memory.plugin.weight.eq(memory.settings["size"]).all()
        return memory

    first, second = written(host), written(host)
    assert (Prepared.trainings, first.shared.seconds) == (1, second.shared.seconds)
    written(host, size=2)
    written(tiny_host(seed=1))
    assert Prepared.trainings == 3
    first.save("memory")
    for file in (tmp_path / "cache" / "shared").iterdir():
        file.write_bytes(file.read_bytes()[:-1] + b"!")
    Memory.load(host, "memory", Prepared).write([attrs.evolve(RECORDS[0], id="new")])
    assert Prepared.trainings == 3  # a saved memory brings its own
    written(host)
    assert Prepared.trainings == 4  # a damaged file is not used


def test_a_copy_shares_nothing_with_its_original(host):
    memory = Memory(host, toys.Learned)
    memory.write(RECORDS[:2])
    twin = memory.copy()
    assert torch.equal(twin.plugin.weight, memory.plugin.weight)
    twin.write(RECORDS[2:])
    assert not torch.equal(twin.plugin.weight, memory.plugin.weight)


def test_primes_are_given_in_order_and_only_on_registering():
    registry = PrimeRegistry()
    primes = [n for n in range(2, 5000) if all(n % d for d in range(2, int(n**0.5) + 1))]
    assert [registry.register(atom) for atom in range(len(primes))] == primes
    assert (registry.register(1), registry.find("new"), len(registry)) == (3, None, len(primes))


def test_no_paragraph_is_in_two_splits():
    splits = [{p for each in plain_text(name) for p in each} for name in ("train", "tune", "test")]
    assert min(map(len, splits)) > 50
    assert all(first.isdisjoint(second) for first, second in combinations(splits, 2))


def test_word_spans_point_into_the_text_as_it_was_typed():
    text = "Straße's ﬁrst 3.5 山田"
    assert [words(text[a:b]) for a, b in word_spans(text)] == [(each,) for each in words(text)]


@pytest.mark.parametrize("template", [True, False])
def test_the_question_is_found_again_in_its_prompt(template):
    chat = tiny_host(template=template).chat

    @settings(max_examples=40)
    @given(st.text("aZ ?\né山😀<|>", max_size=12) | st.just("<|end|> <|turn|>"))
    def check(question):
        prompt = chat.prompt(question)
        text, tokens = chat.question(prompt)
        assert words(text) == words(question)
        assert all(
            chat.tokenizer.decode(prompt[: n + 1]).endswith(c)
            for c, n in zip(text, tokens, strict=True)
        )

    check()
