"""The keys and the search on made-up states, where each word is an axis, and then on a model."""

import pytest
import torch
from torch.nn import functional

from memrig import Example, InputError, Memory, Record, Status, attach
from memrig.conformance import as_pytest
from memrig_kv_anticollapse.local import keys, mechanism
from memrig_kv_anticollapse.local.search import Search

test_conformance = as_pytest("kv_local")

FRAMES = ("what is the {r} of {s}", "name {s} own {r}", "which {r} has {s}")
FACTS = [
    *(("ada", "boss", "bo"), ("ada", "pet", "rex"), ("ada", "town", "oslo")),
    *(("bo", "boss", "cy"), ("bo", "pet", "tom"), ("cy", "town", "oslo"), ("cy", "car", "fiat")),
]
_AXES = {}


def states(text):
    return torch.eye(64)[[_AXES.setdefault(word, len(_AXES)) for word in text.split()]]


def searcher(facts=FACTS, frames=FRAMES, hops=3):
    examples = [(states(f.format(s=s, r=r)), v) for s, r, v in facts for f in frames]
    groups = keys.grouped(*zip(*examples, strict=True))
    found = keys.found([[examples[n][0] for n in group] for group in groups], weigh=True)
    return Search(found, [states(examples[group[0]][1]) for group in groups], 0.3, hops)


@pytest.mark.parametrize("phrasings", [1, 2, 3])
def test_a_fact_gets_one_slot_however_many_phrasings_it_has(phrasings):
    assert searcher(frames=FRAMES[:phrasings]).keys.slots == len(FACTS)


@pytest.mark.parametrize("other", [("cy", "town", "oslo"), ("ada", "birthplace", "oslo")])
def test_two_facts_with_one_value_stay_apart(other):
    assert searcher([("ada", "town", "oslo"), other], FRAMES[:1]).keys.slots == 2


def test_phrasings_that_end_alike_share_a_slot():
    frames = "what is mined on {s}", "name the mineral from {s}"
    assert searcher([("ada", "", "tin"), ("bo", "", "ore")], frames).keys.slots == 2


def test_a_lone_example_is_not_read_for_another_subject():
    search = searcher([("ada", "town", "oslo")], FRAMES[:1])
    assert [search.best(states(f"what is the town of {s}")) for s in ("ada", "bo")] == [(0,), None]


@pytest.mark.parametrize(
    ("question", "chain"),
    [
        ("please recall pet for bo", (4,)),
        ("what is the car of ada", None),
        ("what is the pet of eve", None),
        ("what is the pet of the boss of ada", (0, 4)),
        ("what is the boss of the boss of ada", (0, 3)),
        ("what is the car of the boss of the boss of ada", (0, 3, 6)),
    ],
)
def test_subject_and_relation_must_both_match_and_a_value_addresses_the_next_slot(question, chain):
    assert searcher().best(states(question)) == chain


def test_one_hop_takes_no_follow_up():
    assert len(searcher(hops=1).best(states("what is the pet of the boss of ada"))) == 1


def test_training_parts_two_keys_that_are_nearly_alike():
    one, other = states("ada"), functional.normalize(states("ada") + 0.9 * states("adb"))
    before = keys.found([[one], [other]], weigh=True)
    after = keys.trained(before, [one, other], torch.eye(2, dtype=torch.bool), 0.3, epochs=60)
    (own, wrong), (own_after, wrong_after) = (
        k.misses(k.hits(one @ k.vectors.T))[0].tolist() for k in (before, after)
    )
    assert max(own, own_after) < 0.3
    assert wrong < 0.3 < wrong_after


def fact(id, question, reply):
    return Record(id, reply, (Example(question, reply),), key=(question,))


@pytest.fixture
def memory(host):
    memory = Memory(host, "kv_local", {"epochs": 40, "learning_rate": 0.03, "layer": 3})
    memory.write([fact("a", "Orvane's river?", "Tull"), fact("b", "PELL HYMN:", "Ebb")])
    return memory


def replies(memory, *questions):
    return [reply.text for reply in memory.generate(questions, max_new_tokens=8)]


def test_a_later_write_corrects_and_adds_and_leaves_other_values_alone(memory):
    assert replies(memory, "Orvane's river?", "PELL HYMN:") == ["Tull", "Ebb"]
    kept = memory.state().tensors["values"][5:].clone()
    memory.write([fact("c", "Orvane's river?", "Ash"), fact("d", "12 + 30 =", "9")])
    assert replies(memory, "Orvane's river?", "PELL HYMN:", "12 + 30 =") == ["Ash", "Ebb", "9"]
    assert memory.diagnostics()["slots"] == 3
    assert all((memory.state().tensors["values"] == row).all(1).any() for row in kept)


def test_where_no_slot_fits_the_model_is_the_bare_one(memory):
    asked = [Example("7654", "No idea.")]
    assert torch.equal(*(r.logits(asked)[0] for r in (memory.runner, memory.host.bare())))
    assert {a.status for a in memory.runner.accesses(["7654", "PELL HYMN:"])[0]} == {Status.NONE}


def test_too_many_questions_are_refused_and_nothing_is_lost(memory, monkeypatch):
    monkeypatch.setattr(mechanism, "MAX_TOKENS", 30)
    with pytest.raises(InputError, match="30 tokens of questions"):
        memory.write([fact("c", "What is the longest question of all?", "This")])
    assert replies(memory, "PELL HYMN:") == ["Ebb"]


def test_the_models_own_generate_follows_it(host):
    tokenizer = host.chat.tokenizer
    with attach(host.model, tokenizer, "kv_local") as memory:
        memory.write([("Orvane", "river", "Tull")])
        prompt = torch.tensor([host.chat.prompt(question := "What is the river of Orvane?")])
        own = host.model.generate(prompt, max_new_tokens=4, do_sample=False)[0, prompt.shape[1] :]
        assert host.chat.text(own.tolist()) == memory.ask(question, max_new_tokens=4)
    bare = host.model.generate(prompt, max_new_tokens=4, do_sample=False)[0, prompt.shape[1] :]
    assert not torch.equal(own, bare)
