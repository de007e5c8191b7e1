import attrs
import pytest
import torch

from memrig import (
    Address,
    CheckError,
    Example,
    InputError,
    MechanismError,
    Memory,
    Reading,
    Record,
    Status,
    hookimpl,
    training_examples,
)
from memrig.conformance.tiny import RECORDS
from toys import InPlaceOfMlp, Learned, Parrot, TwoHop, TwoSite

EXAMPLES = [Example("Where?", "Here.")]


def test_two_hops_are_both_traced_and_only_where_asked_for(host):
    with Memory(host, TwoHop) as memory:
        memory.write(RECORDS[:3])
        two, one, miss = memory.generate(
            ["Orvane?", "Quennic Bay?", "Oslo?"], max_new_tokens=1, trace=True
        )
    assert [(a.hop, a.key, a.records) for a in two.accesses] == [
        (0, "Orvane", ("fact-0",)),
        (1, "Tull", ("fact-1",)),
    ]
    assert f"{RECORDS[0].text} {RECORDS[1].text} Orvane?" in two.prompt
    assert [a.key for a in one.accesses] == ["Quennic Bay"]
    assert RECORDS[2].text in one.prompt
    assert [a.status for a in miss.accesses] == [Status.ABSENT]
    assert miss.prompt == host.bare().generate(["Oslo?"], 1)[0].prompt


def test_a_trace_holds_every_token_at_every_site_and_no_padding(host):
    questions = ["Hi", "A longer question"]
    with Memory(host, TwoSite) as memory:
        replies = memory.generate(questions, max_new_tokens=3, trace=True)
    for question, reply in zip(questions, replies, strict=True):
        steps = {
            site: [a.step for a in reply.accesses if a.site == site] for site in ("mlp:1", "logits")
        }
        assert steps["logits"] == [0, 1, 2]
        assert steps["mlp:1"] == [-1] * (len(host.chat.prompt(question)) - 1) + [0, 1, 2]


def test_an_endless_chain_of_hops_is_refused(host):
    class Endless(Learned):
        @hookimpl
        def read(self, query):
            return Reading(follow_up=query)

    with pytest.raises(MechanismError, match="at most 8 hops"):
        Memory(host, Endless).generate(["Hi"])


def test_a_substituted_address_is_each_rows_own_even_on_a_shared_prefix(host):
    class Located(Learned):
        @hookimpl
        def locate(self, query, ids):
            rows = torch.tensor([float(own[0]) for own in ids])
            return Address(weights=rows[:, None, None].expand_as(query.hidden))

    with Memory(host, Located) as memory:
        runner, known = memory.runner, [("1",), ("-1",)]
        tuned = runner.logits(EXAMPLES * 2, known)
        torch.testing.assert_close(
            tuned,
            attrs.evolve(runner, path=host.plain).logits(EXAMPLES * 2, known),
            atol=1e-4,
            rtol=0,
        )
        assert not torch.allclose(*tuned, atol=0.1)


@pytest.mark.parametrize("toy", [Learned, InPlaceOfMlp])
def test_a_half_open_gate_follows_the_sites_formula(host, toy):
    with Memory(host, toy) as memory:
        memory.gate = 0.25
        found = memory.runner.logits(EXAMPLES)[0]
        weight = memory.plugin.weight.detach()
    if toy is Learned:
        host.model.model.layers[1].register_forward_hook(
            lambda module, inputs, out: out + 0.25 * out.tanh() @ weight
        )
    else:
        host.model.model.layers[2].mlp.register_forward_hook(
            lambda module, inputs, out: 0.75 * out + 0.25 * inputs[0].tanh() @ weight
        )
    tokens = host.chat.prompt("Where?") + host.chat.reply("Where?", "Here.")[:-1]
    expected = host.model(torch.tensor([tokens])).logits[0, -len(found) :]
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("toy", "gate"), [(TwoHop, 0.5), (Learned, 2), (Learned, float("nan"))])
def test_a_gate_that_a_site_cannot_take_is_refused(host, toy, gate):
    with pytest.raises(InputError, match="gate"):
        Memory(host, toy).gate = gate


def test_two_memories_on_one_host_do_not_meet(host):
    full, empty = Memory(host, Parrot), Memory(host, Parrot)
    full.write(RECORDS)
    assert full.generate(["Pell?"])[0].text == "Low Tide"
    assert empty.generate(["Pell?"])[0].tokens == host.bare().generate(["Pell?"], 48)[0].tokens


@pytest.mark.parametrize("path", ["plain", "path"])
def test_an_exception_in_a_hook_leaves_no_wiring_behind(host, path):
    class Fails(Learned):
        @hookimpl
        def read(self):
            raise RuntimeError("inside the model")

        @hookimpl
        def detach(self):
            self.detached = True

    host.path = getattr(host, path)
    before = host.bare().logits(EXAMPLES)[0]
    with pytest.raises(RuntimeError, match="inside the model"), Memory(host, Fails) as memory:
        memory.write(RECORDS)
    assert memory.plugin.detached
    assert torch.equal(host.bare().logits(EXAMPLES)[0], before)
    with pytest.raises(InputError, match="has been detached"):
        memory.generate(["Hi"])


def test_logits_that_are_not_finite_are_never_scored(host):
    with Memory(host, Learned) as memory:
        memory.plugin.weight.detach().fill_(torch.nan)
        with pytest.raises(CheckError, match="not finite"):
            memory.generate(["Hi"])
        with pytest.raises(CheckError, match="diverged"):
            memory.write(RECORDS)


def test_a_prompt_past_the_context_is_refused(host):
    with pytest.raises(InputError, match="context holds 2048"):
        host.bare().generate(["x" * 2000], 48)


def test_truncation_is_reported(host):
    with Memory(host, Parrot) as memory:
        memory.write(RECORDS)
        cut, whole = (memory.generate(["Pell?"], max_new_tokens=limit)[0] for limit in (8, 9))
    assert (cut.text, cut.truncated, whole.text, whole.truncated) == (
        "Low Tide",
        True,
        "Low Tide",
        False,
    )


def test_ids_are_checked_before_the_mechanism_sees_them(host):
    with Memory(host, TwoHop) as memory:
        memory.write(RECORDS[:1])
        with pytest.raises(InputError, match="'fact-0' is used twice"):
            memory.write(RECORDS)
        with pytest.raises(InputError, match="no record 'fact-9'"):
            memory.forget(["fact-0", "fact-9"])
        assert len(memory.plugin.records) == 1


def test_training_examples_follow_updates_and_drop_no_record():
    replies = [example.reply for example in training_examples(RECORDS)]
    assert "Brannock." in replies
    assert "Tull." not in replies
    keyed = [Record(text, text, (Example("Q", text),), key=("Q",)) for text in ("old", "new")]
    assert training_examples(keyed) == [Example("Q", "new")]
    with pytest.raises(InputError, match="'bare' has none"):
        training_examples([*RECORDS, Record("bare", "No examples.")])


def test_the_trainer_tells_progress_adds_penalties_and_stops_on_request(host):
    seen, epochs = [], []

    class Penalised(Learned):
        @hookimpl
        def write(self, records, trainer):
            self.spare = torch.ones(1, requires_grad=True)  # only the penalty reaches it
            trainer.fit(
                [self.weight, self.spare],
                training_examples(records),
                epochs=4,
                learning_rate=0.1,
                batch_size=4,
                after_epoch=lambda epoch: epoch.number == 2,
            )

        @hookimpl
        def address(self, query):
            seen.append(query.progress)
            return attrs.evolve(super().address(query), penalty=self.spare.square().sum())

    with Memory(host, Penalised) as memory:
        memory.write(RECORDS, on_epoch=epochs.append)
        memory.generate(["Hi"], max_new_tokens=1)
    assert seen == [0, 1 / 8, 2 / 8, 3 / 8, None]
    assert [epoch.number for epoch in epochs] == [0, 1, 2]
    assert memory.plugin.spare < 0.7


def test_the_trainer_refuses_the_base_models_weights(host):
    class Greedy(Learned):
        @hookimpl
        def write(self, trainer):
            trainer.fit(self.host.model.parameters(), EXAMPLES, epochs=1, learning_rate=0.1)

    with pytest.raises(MechanismError, match="frozen"):
        Memory(host, Greedy).write(RECORDS)


@pytest.mark.parametrize(
    ("address", "reading", "cause"),
    [
        ({"keys": ["a"]}, {}, "keys must be a list of 2 rows with 1 each"),
        ({"keys": ["a", "b"]}, {}, "keys must be"),
        ({"slots": torch.zeros(2, 1, 1)}, {}, "slots must be"),
        ({}, {"status": ["hit", "hit"]}, "status must be"),
        ({}, {"records": [("a", "b"), ("c",)]}, "records must be"),
    ],
)
@pytest.mark.parametrize("trace", [True, False])
def test_an_access_of_the_wrong_shape_is_the_mechanisms_fault(host, address, reading, cause, trace):
    class Misshapen(TwoHop):
        @hookimpl
        def address(self):
            return Address(**address)

        @hookimpl
        def read(self):
            return Reading(**reading)

    with Memory(host, Misshapen) as memory, pytest.raises(MechanismError, match=cause):
        memory.generate(["One?", "Two?"], trace=trace)
