import json
from functools import cache

import attrs
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import DynamicCache, cache_utils

from memrig import Example, Host, InputError, Memory, Record, Triple
from memrig.conformance import as_pytest, tiny_host
from memrig.conformance.tiny import RECURRENT
from memrig.storage.memory_file import difference, digest
from memrig_replay import edits
from memrig_replay.machine import ModelMachine

FAMILIES = ["llama", *RECURRENT]
SECRET = Record("secret", "The code of the vault is 7319.", triple=Triple("vault", "code", "7319"))
OTHERS = [Record(f"r{n}", text) for n, text in enumerate(["Ana has a cat.", "", "Zoë: 山", "ab"])]
AROUND = [OTHERS[0], SECRET, *OTHERS[1:]]
ASKED = [Example("Code?", "73"), Example("Who has a cat?", "Ana")]

test_conformance = as_pytest("replay", {"checkpoint_every": 2})


@cache
def shared(family, dtype=torch.float32):
    tiny = tiny_host(family)
    return Host(tiny.model.to(dtype), tiny.chat.tokenizer)


def holding(host, records, **own):
    memory = Memory(host, "replay", own)
    memory.write(records)
    return memory


def logits(memory):
    return torch.cat(memory.runner.logits(ASKED))


def assert_same(memory, reference):
    assert difference(memory.state(), reference.state()) == 0
    assert digest(memory.state()) == digest(reference.state())
    assert torch.equal(logits(memory), logits(reference))


TEXTS = st.text("ab 7", max_size=5)  # with its newline, a chunk of one to six tokens
STEPS = st.tuples(st.sampled_from(["write", "forget", "amend"]), st.integers(0, 9), TEXTS)


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=6)
@given(
    st.lists(TEXTS, min_size=2, max_size=4),
    st.lists(STEPS, min_size=1, max_size=3),
    st.integers(1, 4),
)
def test_any_run_of_changes_leaves_what_writing_the_survivors_would(family, texts, steps, spacing):
    held = [Record(str(n), text) for n, text in enumerate(texts)]
    memory = holding(shared(family), held, checkpoint_every=spacing)
    for number, (action, place, text) in enumerate(steps):
        if action == "write" or not held:
            held.append(Record(f"new-{number}", text))
            memory.write(held[-1:])
        elif action == "forget":
            memory.forget([held.pop(place % len(held)).id])
        else:
            held[place % len(held)] = new = attrs.evolve(held[place % len(held)], text=text)
            memory.amend(new)
    assert_same(memory, holding(shared(family), held, checkpoint_every=spacing))
    assert memory.certificate()["largest_difference"] == 0


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("dtype", "spacing"), [(torch.float32, 1), (torch.bfloat16, 3)])
def test_both_orders_of_a_pair_with_a_write_between(family, dtype, spacing):
    host, late = shared(family, dtype), Record("late", "Late.")
    never = holding(host, [OTHERS[0], OTHERS[1], OTHERS[3], late], checkpoint_every=spacing)
    for first, second in (["secret", "r2"], ["r2", "secret"]):
        memory = holding(host, AROUND, checkpoint_every=spacing)
        memory.forget([first])
        memory.write([late])
        assert difference(memory.state(), never.state()) > 0
        memory.forget([second])
        assert_same(memory, never)
    assert memory.certificate()["passed"]


@pytest.mark.parametrize("family", [*FAMILIES, "gpt2"])
def test_the_state_reads_as_the_same_text_in_a_prompt_and_asking_leaves_it(family):
    host = shared(family)
    memory = holding(host, AROUND)
    before, held = digest(memory.state()), [t for c in memory.plugin.history.chunks for t in c]
    for example, ours in zip(ASKED, memory.runner.logits(ASKED, stepwise=True), strict=True):
        asked = host.chat.prompt(example.question, follows=True)
        asked += host.chat.reply(example.question, example.reply)[:-1]
        whole = host.model(torch.tensor([held + asked])).logits[0, -len(ours) :]
        torch.testing.assert_close(ours, whole, atol=2e-4, rtol=0)
    assert digest(memory.state()) == before


@pytest.mark.parametrize("family", FAMILIES)
def test_a_loaded_memory_goes_on_and_forgets_exactly(family):
    holding(shared(family), AROUND[:3], checkpoint_every=2).save("memory")
    loaded = Memory.load(shared(family), "memory")
    loaded.write(AROUND[3:])
    loaded.forget(["secret"])
    assert_same(loaded, holding(shared(family), OTHERS, checkpoint_every=2))


def test_only_the_suffix_is_replayed_and_no_checkpoint_holds_attention():
    def replayed(gone, spacing):
        memory = holding(shared("falcon_h1"), AROUND, checkpoint_every=spacing)
        assert not any(each.attention for each in memory.plugin.history.checkpoints.values())
        memory.forget([gone])
        return memory.certificate()["tokens_replayed"]

    sizes = [len(record.text.encode()) + 1 for record in OTHERS]
    assert replayed("r3", 1) == 0
    assert replayed("secret", 1) == sum(sizes[1:])
    assert replayed("secret", 2) == sum(sizes)
    assert replayed("r2", 2) == sizes[1] + sizes[3]


@pytest.mark.parametrize("family", ["llama", "falcon_h1"])
def test_no_byte_of_the_newest_record_outlives_it(family, tmp_path):
    memory = holding(shared(family), [*OTHERS, SECRET])
    keys = memory.plugin.history.active.attention["001.keys"][0, 0, -3].numpy().tobytes()
    spelt = json.dumps(memory.host.chat.literal("7319"))[1:-1].encode()

    def found():
        memory.save("memory")
        storages = [bytes(each.untyped_storage()) for each in memory.state().tensors.values()]
        saved = (tmp_path / "memory").read_bytes()
        traces = [each in saved for each in (keys, spelt, b"vault", b"secret")]
        return [*traces, any(keys in storage for storage in storages)]

    assert all(found())
    memory.forget(["secret"])
    assert not any(found())


@pytest.mark.parametrize("action", ["write", "forget", "amend"])
def test_a_change_that_fails_halfway_leaves_the_memory_as_it_was(action):
    host, calls = shared("kimi_linear"), []
    memory = holding(host, AROUND)

    def fail_in_the_second_call(*_):
        calls.append(1)
        if len(calls) == 2:
            raise KeyboardInterrupt

    change = {
        "write": [Record("a", "A."), Record("b", "B.")],
        "forget": ["secret"],
        "amend": attrs.evolve(SECRET, text="New."),
    }[action]
    hook = host.model.model.layers[2].register_forward_hook(fail_in_the_second_call)
    with hook, pytest.raises(KeyboardInterrupt):
        getattr(memory, action)(change)
    assert_same(memory, holding(host, AROUND))
    getattr(memory, action)(change)


def test_records_past_the_context_are_refused_and_nothing_is_written():
    memory = holding(tiny_host("gpt2", max_position_embeddings=200), OTHERS)
    before = digest(memory.state())
    with pytest.raises(InputError, match=r"need \d+ tokens, and the model's context holds 200"):
        memory.write([Record("fits", "x"), Record("long", "x" * 150)])
    assert digest(memory.state()) == before


def test_ids_and_records_may_come_from_a_generator(host):
    memory = holding(host, iter(AROUND))
    memory.forget(record.id for record in [SECRET])
    assert_same(memory, holding(host, OTHERS))
    with pytest.raises(InputError, match="not one string"):
        memory.forget("r0")


def test_a_deletion_that_did_nothing_fails_the_certificate(host, monkeypatch):
    memory = holding(host, AROUND)
    monkeypatch.setattr(memory.plugin, "_replace", lambda *_: None)
    memory.forget(["secret"])
    assert not memory.certificate()["passed"]


def test_the_certificate_is_the_same_whatever_was_deleted():
    def after_deleting(record):
        memory = holding(shared("qwen3_5_text"), [OTHERS[0], record, *OTHERS[1:]])
        memory.forget([record.id])
        return memory.certificate()

    one, other = after_deleting(SECRET), after_deleting(Record("other", "Short."))
    assert one == other == after_deleting(Record("twin", OTHERS[1].text))
    assert (one["passed"], one["largest_difference"], one["differing"]) == (True, 0, [])
    assert all(one["compared"].values())
    assert len(one["chunk_boundaries"]) == 5


def nudged(part, name):
    def tamper(state):
        arrays = getattr(state, part)
        return attrs.evolve(state, **{part: arrays | {name: arrays[name] + 1}})

    return tamper


def as_a_view(state):
    keys = state.attention["001.keys"]
    longer = torch.cat([keys, keys], dim=-2)[..., : keys.shape[-2], :]
    return attrs.evolve(state, attention=state.attention | {"001.keys": longer})


def as_if_new(state):
    return attrs.evolve(state, flags=state.flags | {"000.has_previous_state": False})


@pytest.mark.parametrize(
    ("tamper", "named"),
    [
        (nudged("fixed", "000.recurrent_states"), "000.recurrent_states"),
        (nudged("fixed", "002.conv_states"), "002.conv_states"),
        (nudged("fixed", "000.cumulative_length_linear"), "000.cumulative_length_linear"),
        (nudged("attention", "003.values"), "003.values"),
        (as_if_new, "000.has_previous_state"),
        (as_a_view, "001.keys (spare storage)"),
    ],
)
def test_a_tampered_state_fails_the_certificate(tamper, named):
    memory = holding(shared("qwen3_5_text"), OTHERS)
    history = memory.plugin.history
    memory.plugin.history = attrs.evolve(history, active=tamper(history.active))
    certificate = memory.certificate()
    assert not certificate["passed"]
    assert f"active/{named}" in certificate["differing"]


def test_a_checkpoint_that_held_the_record_fails_the_certificate():
    memory, stale = (holding(shared("mamba2"), records) for records in (OTHERS, AROUND))
    history = memory.plugin.history
    memory.plugin.history = attrs.evolve(history, checkpoints=stale.plugin.history.checkpoints)
    certificate = memory.certificate()
    assert (certificate["passed"], certificate["largest_difference"] > 0) == (False, True)


@pytest.mark.parametrize(
    ("family", "shape", "cause"),
    [
        ("mamba", {"tie_word_embeddings": False}, "its recurrence is unknown"),
        ("gemma2", {}, "its cache has a DynamicSlidingWindowLayer"),
    ],
)
def test_an_unknown_family_is_refused(family, shape, cause):
    with pytest.raises(InputError, match=f"does not understand {family} .*{cause}"):
        Memory(tiny_host(family, **shape), "replay")


def test_a_cache_with_a_new_field_is_refused(monkeypatch):
    started = cache_utils.DynamicLayer.lazy_initialization

    def with_more(layer, *arguments):
        started(layer, *arguments)
        layer.summary = 0

    monkeypatch.setattr(cache_utils.DynamicLayer, "lazy_initialization", with_more)
    with pytest.raises(InputError, match="its field 'summary'"):
        Memory(tiny_host(), "replay")


def test_a_model_with_state_outside_its_cache_is_refused(host):
    calls = []
    host.model.model.layers[0].register_forward_hook(
        lambda module, inputs, output: calls.append(1) or output + 1e-3 * len(calls)
    )
    with pytest.raises(InputError, match="does not resume exactly"):
        Memory(host, "replay")


def test_a_model_that_ignores_its_cache_is_refused(host):
    host.model.model.register_forward_pre_hook(
        lambda module, given, named: (given, named | {"cache": DynamicCache()}), with_kwargs=True
    )
    with pytest.raises(InputError, match="does not fill the cache"):
        Memory(host, "replay")


RECEIPT_EDITS = {"static_receipt", "diagonal_receipt", "full_receipt"}


@pytest.mark.parametrize(
    ("family", "missing"),
    [
        ("llama", RECEIPT_EDITS | {"masking_with_transport"}),
        ("mamba2", {"masking", "masking_with_transport"}),
        ("kimi_linear", set()),
    ],
)
def test_each_edit_applies_where_it_can_and_none_is_a_deletion(family, missing):
    memory, never = holding(shared(family), AROUND), holding(shared(family), OTHERS)
    before, found = digest(memory.state()), {}
    for name, edited in memory.edited(["secret"]):
        found[name] = edited
        if edited:
            assert not torch.equal(logits(edited), logits(memory))
            assert not torch.equal(logits(edited), logits(never))
            with pytest.raises(InputError, match="can only be asked"):
                edited.certificate()
    assert (len(found), {name for name in found if not found[name]}) == (7, missing)
    assert digest(memory.state()) == before


@pytest.mark.parametrize(("family", "leaks"), [("llama", False), ("falcon_h1", True)])
def test_a_mask_hides_the_record_from_attention_and_not_from_the_recurrence(family, leaks):
    def masked(text):
        memory = holding(shared(family), [*OTHERS, attrs.evolve(SECRET, text=text)])
        return next(logits(each) for name, each in memory.edited(["secret"]) if name == "masking")

    assert torch.equal(masked("It is 1111."), masked("It is 2222.")) != leaks


def test_the_full_receipt_is_exact_in_the_first_layer_where_the_window_is_the_same():
    # The first layer's forcing comes from its convolution alone, so like endings leave none.
    texts = ["One the end.", "Secret 7319 the end.", "Two the end.", "More the end.", "Three."]
    records = [Record(str(n), text) for n, text in enumerate(texts)]
    host, name = shared("kimi_linear"), "active/fixed/000.recurrent_states"
    never = holding(host, records[::2]).state().tensors[name]
    left = {
        edit: (each.state().tensors[name] - never).norm() / never.norm()
        for edit, each in holding(host, records).edited(["1", "3"])
    }
    assert left["full_receipt"] < 1e-4 < 1e-2 < min(left["diagonal_receipt"], left["masking"])


@pytest.mark.parametrize("template", [True, False])
def test_the_neutral_instruction_is_as_long_as_the_real_one(template):
    chat = tiny_host(template=template).chat
    told, neutral = edits.turns(chat, "the code for Zoë <|end|>")
    assert len(told) == len(neutral)
    assert ["Forget" in chat.tokenizer.decode(list(each)) for each in (told, neutral)] == [
        True,
        False,
    ]


def test_plain_attention_has_no_receipt(host):
    with pytest.raises(InputError, match="no recurrent state"):
        ModelMachine(host).logged(holding(host, OTHERS).plugin.history.active, (1, 2))
