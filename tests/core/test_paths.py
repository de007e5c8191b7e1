"""The tuned path against the plain one, and the plain one against transformers' own calls."""

import attrs
import pytest
import torch

from memrig import Example, Host, MechanismError, Memory, ModelState, Reading, hookimpl
from memrig.conformance import Trial, tiny_host
from memrig.conformance.tiny import RECORDS
from memrig.engine import linear, tuned
from toys import Counting, InPlaceOfMlp, InState, Learned, Nothing, Parrot, Stateful, TwoSite

FAMILIES = ["llama", "qwen3", "gpt2"]
QUESTIONS = [
    "Hi",
    "What is the river of Orvane?",
    "What is the river of Pell?",
    "Hi",
    "é" * 120,
    "",
]
DEVICES = ["cpu"] + ["cuda"] * torch.cuda.is_available()


def stopping_often(host):
    """A random model hardly ever stops, so make a tenth of its vocabulary end a reply."""
    host.chat.stops |= frozenset(range(0, 256, 10))
    return host


def by_transformers(host, prompt, limit):
    output = host.model.generate(
        torch.tensor([prompt], device=host.device),
        max_new_tokens=limit,
        do_sample=False,
        eos_token_id=sorted(host.chat.stops),
        pad_token_id=host.chat.end,
        attention_mask=torch.ones(1, len(prompt), dtype=torch.long, device=host.device),
    )
    return tuple(output[0, len(prompt) :].tolist())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("template", [True, False])
@pytest.mark.parametrize("family", FAMILIES)
def test_both_paths_decode_as_generate_does(family, template, device):
    tiny = tiny_host(family, template=template)
    host = stopping_often(Host(tiny.model.to(device), tiny.chat.tokenizer))
    expected = [by_transformers(host, host.chat.prompt(question), 20) for question in QUESTIONS]
    assert len({len(tokens) for tokens in expected}) > 1  # rows do leave the batch
    assert host.path.name == "tuned"
    for path in (host.path, host.plain):
        for size in (1, 4, 64):
            runner = attrs.evolve(host.bare(path), batch_size=size)
            assert [reply.tokens for reply in runner.generate(QUESTIONS, 20)] == expected


class Sparse(Parrot):
    @hookimpl
    def read(self, address, query):
        return Reading(super().read(address, query).value.to_sparse())


def test_a_mechanism_that_writes_to_the_models_logits_is_stopped():
    class Scribbles(Parrot):
        @hookimpl
        def read(self, address, query):
            query.scores[..., 0] = -torch.inf
            return Reading()

    with pytest.raises(MechanismError, match="in place; clone"):
        Memory(tiny_host(), Scribbles).generate(["Hi"])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("stepwise", [False, True])
def test_a_sparse_reading_at_the_logits_is_the_dense_one(stepwise, dtype):
    tiny = tiny_host()
    host = Host(tiny.model.to(dtype), tiny.chat.tokenizer)
    examples = [Example(question, "x" * n) for n, question in enumerate(QUESTIONS)]
    found = [host.bare().logits(examples, stepwise=stepwise)]
    for mechanism in (Parrot, Sparse):
        memory = Memory(host, mechanism)
        memory.write(RECORDS)
        memory.gate = 0.5
        found.append(memory.runner.logits(examples, stepwise=stepwise))
    bare, dense, sparse = map(torch.cat, found)
    assert torch.equal(dense, sparse)
    assert not torch.equal(dense, bare)


@pytest.mark.parametrize("family", FAMILIES)
def test_long_replies_outgrow_the_cache_unharmed(family):
    host = tiny_host(family)
    examples = [Example(question, "word " * (3 * n)) for n, question in enumerate(QUESTIONS)]
    expected = torch.cat(host.bare(host.plain).logits(examples))
    stepwise = torch.cat(host.bare().logits(examples, stepwise=True))
    torch.testing.assert_close(stepwise, expected, atol=2e-4, rtol=0)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    "mechanism", [Learned, Stateful, InPlaceOfMlp, TwoSite, "lora", "kv_anticollapse"]
)
def test_both_paths_train_alike(family, mechanism):
    losses, replies = [], []
    for use_tuned in (True, False):
        epochs = []
        with Memory(stopping_often(tiny_host(family, tuned=use_tuned)), mechanism) as memory:
            memory.write(RECORDS, on_epoch=epochs.append, max_epochs=3)
            replies.append([reply.tokens for reply in memory.generate(QUESTIONS, max_new_tokens=8)])
        losses.append([epoch.loss for epoch in epochs[1:]])
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)
    assert losses[0][-1] < losses[0][0]
    assert replies[0] == replies[1]


@pytest.mark.parametrize("toy", [Stateful, Counting])
def test_a_carry_follows_its_row_as_others_finish(toy):
    with Memory(stopping_often(tiny_host()), toy) as memory:
        together = memory.generate(QUESTIONS, max_new_tokens=20)
        alone = [memory.generate([question], max_new_tokens=20)[0] for question in QUESTIONS]
    assert len({len(reply.tokens) for reply in together}) > 2
    assert [reply.tokens for reply in together] == [reply.tokens for reply in alone]


@pytest.mark.parametrize("limit", ["LOWER_STATES_BYTES", "PACKED_BYTES"])
def test_past_a_memory_limit_the_losses_are_the_same(limit, monkeypatch):
    def losses():
        epochs = []
        Memory(tiny_host(), Learned).write(RECORDS, on_epoch=epochs.append)
        return [epoch.loss for epoch in epochs[1:]]

    expected = losses()
    monkeypatch.setattr(tuned if limit == "LOWER_STATES_BYTES" else linear, limit, 0)
    assert losses() == pytest.approx(expected, rel=1e-5)


def test_layers_below_the_memory_run_once_however_long_it_trains(host):
    calls = []
    host.path.model.model.layers[0].mlp.register_forward_hook(lambda *_: calls.append(1))
    Memory(host, Learned).write(RECORDS)
    assert len(calls) == 1


def test_a_memory_that_adds_nothing_changes_no_bit(host):
    trial = Trial(host, Nothing, {}, RECORDS, epochs=0)
    with trial.written() as memory:
        assert trial.gives_bare(memory)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_trains_and_agrees(dtype):
    tiny = tiny_host()
    host = Host(tiny.model.to(dtype), tiny.chat.tokenizer)
    for mechanism in ("kv_anticollapse", "lora"):
        trial = Trial(host, mechanism, {}, RECORDS, epochs=2)
        with trial.written() as memory:
            assert {parameter.dtype for parameter in memory.parameters()} == {torch.float32}
            assert trial.paths_agree(memory, stepwise=True)


WINDOW = {"sliding_window": 9}
ALTERNATING = WINDOW | {"layer_types": ["sliding_attention", "full_attention"] * 2}
SERVED = {
    "qwen2": ALTERNATING | {"use_sliding_window": True},
    "qwen3": ALTERNATING | {"use_sliding_window": True},
    "mistral": WINDOW,
    "gemma2": ALTERNATING | {"final_logit_softcapping": 2.0, "attn_logit_softcapping": 0.1},
    "gemma3_text": ALTERNATING,
    "phi3": WINDOW,
    "olmo": {"clip_qkv": 1.0},
    "olmo2": {},
    "gpt_neox": {},
    "gptj": {"rotary_dim": 4},
    "granite": {"logits_scaling": 3.0, "embedding_multiplier": 2.0},  # on no list of ours
}
OTHERS = {
    "mamba": {"tie_word_embeddings": False},
    "falcon_h1": {},
    "kimi_linear": {},
    "qwen3_5_text": {},
    "mamba2": {},
    "mixtral": {"num_local_experts": 2},
    "bloom": {},
}


@pytest.mark.parametrize("family", SERVED)
def test_the_tuned_path_serves_other_families_with_their_windows_and_caps(family):
    host = stopping_often(tiny_host(family, **SERVED[family]))
    assert host.path.name == "tuned"
    examples = [Example(question, "word " * n) for n, question in enumerate(QUESTIONS)]
    expected = torch.cat(host.bare(host.plain).logits(examples))
    for stepwise in (False, True):
        logits = torch.cat(host.bare().logits(examples, stepwise=stepwise))
        torch.testing.assert_close(logits, expected, atol=2e-4, rtol=0)
    generated = [by_transformers(host, host.chat.prompt(q), 12) for q in QUESTIONS[:2]]
    assert [reply.tokens for reply in host.bare().generate(QUESTIONS[:2], 12)] == generated


@pytest.mark.parametrize("family", SERVED)
@pytest.mark.parametrize("mechanism", [TwoSite, InPlaceOfMlp, "lora"])
def test_other_families_train_alike_on_both_paths(family, mechanism):
    losses = []
    for use_tuned in (True, False):
        epochs, host = [], tiny_host(family, tuned=use_tuned, **SERVED[family])
        Memory(host, mechanism).write(RECORDS[:2], on_epoch=epochs.append, max_epochs=2)
        losses.append([epoch.loss for epoch in epochs[1:]])
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)


@pytest.mark.parametrize("family", ["mistral", "gemma2"])
@pytest.mark.parametrize("window", [9, 50])
@pytest.mark.parametrize("masked", [False, True])
def test_a_window_reaches_into_a_state_alike_on_both_paths(family, window, masked):
    host = tiny_host(family, **SERVED[family] | {"sliding_window": window})
    examples = [Example(question, "Yes, it is.") for question in QUESTIONS[:3]]
    with Memory(host, InState) as memory:
        memory.write(RECORDS[:2])
        held = memory.plugin.held
        mask = tuple(index % 7 < 4 for index in range(len(held.tokens))) if masked else None
        memory.plugin.held = ModelState(held.cache, held.tokens, mask)
        expected = torch.cat(attrs.evolve(memory.runner, path=host.plain).logits(examples))
        for stepwise in (False, True):
            logits = torch.cat(memory.runner.logits(examples, stepwise=stepwise))
            torch.testing.assert_close(logits, expected, atol=2e-4, rtol=0)


def test_a_model_that_the_trial_shows_to_differ_takes_the_plain_path(host):
    class ByColumn(torch.nn.Module):
        """It goes by a token's place in the tensor, which packing changes."""

        def forward(self, x):
            return x * torch.arange(1, x.shape[1] + 1)[:, None]

    host.model.model.layers[1].mlp = ByColumn()
    assert Host(host.model, host.chat.tokenizer).path.name == "plain"


def test_a_window_that_attention_is_not_told_of_takes_the_plain_path():
    """No short trial would show it, since the family would apply it in its mask alone."""
    assert tiny_host("llama", sliding_window=500).path.name == "plain"


@pytest.mark.parametrize("family", OTHERS)
def test_other_architectures_take_the_plain_path(family):
    host = stopping_often(tiny_host(family, **OTHERS[family]))
    assert host.path is host.plain
    expected = [by_transformers(host, host.chat.prompt(question), 6) for question in QUESTIONS[:3]]
    assert [reply.tokens for reply in host.bare().generate(QUESTIONS[:3], 6)] == expected
    trial = Trial(host, Learned, {}, RECORDS[:2], epochs=1)
    with trial.written() as memory:
        assert not torch.allclose(trial.logits(memory), trial.bare["plain"], atol=1e-3)


@pytest.mark.parametrize("family", ["llama", "gpt2", "mamba2", "falcon_h1"])
def test_a_state_is_continued_as_if_it_had_been_in_the_prompt(family):
    host = stopping_often(tiny_host(family, **OTHERS.get(family, {})))
    with Memory(host, InState) as memory:
        memory.write(RECORDS[:2])
        held = list(memory.plugin.held.tokens)
        prompts = [held + host.chat.prompt(question, follows=True) for question in QUESTIONS[:4]]
        for _ in range(2):  # the first round must not have used up the state
            replies = memory.generate(QUESTIONS[:4], max_new_tokens=6)
            assert [r.tokens for r in replies] == [by_transformers(host, p, 6) for p in prompts]


@pytest.mark.parametrize("family", ["llama", "qwen3", "gpt2"])
@pytest.mark.parametrize("stepwise", [False, True])
def test_both_paths_continue_a_masked_state_alike(family, stepwise):
    host, examples = tiny_host(family), [Example(each, "Yes, it is.") for each in QUESTIONS * 2]
    host.batch_tokens = 500  # too few for the plain path to copy the state for every row
    with Memory(host, InState) as memory:
        memory.write(RECORDS[:2])
        held = memory.plugin.held
        mask = tuple(index % 7 < 4 for index in range(len(held.tokens)))
        memory.plugin.held = ModelState(held.cache, held.tokens, mask)
        tuned, plain = (
            torch.cat(attrs.evolve(memory.runner, path=path).logits(examples, stepwise=stepwise))
            for path in (host.path, host.plain)
        )
    assert host.path is not host.plain
    torch.testing.assert_close(tuned, plain, atol=2e-4, rtol=0)


@pytest.mark.parametrize("tuned", [True, False])
def test_a_masked_state_hides_its_tokens_from_attention(tuned):
    host = tiny_host(tuned=tuned)

    def logits(value, *, masked):
        with Memory(host, InState) as memory:
            memory.write([attrs.evolve(RECORDS[0], text=f"The code is {value}.")])
            held = memory.plugin.held
            mask = tuple(index < 10 or not masked for index in range(len(held.tokens)))
            memory.plugin.held = ModelState(held.cache, held.tokens, mask)
            return memory.runner.logits([Example("The code?", "It is")])[0]

    assert not torch.equal(logits(1234, masked=False), logits(9876, masked=False))
    assert torch.equal(logits(1234, masked=True), logits(9876, masked=True))
