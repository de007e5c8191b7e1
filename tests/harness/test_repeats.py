"""Two values for one key: a correction, a list, or a question for the user."""

import json
from pathlib import Path

import pytest

import memrig
from memrig import Example, InputError, Record, training_examples
from memrig_harness.worlds import load_world

LISTS = [("Bo", "pet", "Rex"), ("Bo", "pet", "Mog"), ("Cy", "pet", "Tib"), ("Cy", "aunt", "Bo")]
SMALL = {"addressed": {"rehearsals": 8}}
PETS = "What is the pet of Bo?"


def saved(facts, name="facts.csv"):
    Path(name).write_text("\n".join(map(",".join, [("subject", "relation", "object"), *facts])))
    return name


def attached(host, name):
    return memrig.attach(host.model, host.chat.tokenizer, name, **SMALL.get(name, {}))


def read_for(memory, question):
    (reply,) = memory.memory.generate([question], max_new_tokens=1, trace=True)
    return {id for access in reply.accesses for id in access.records}


@pytest.mark.parametrize("repeats", [None, "update", "keep"])
@pytest.mark.parametrize(
    "facts",
    [
        LISTS,
        [("Bo", "grade", "B"), ("Bo", "grade", "B-")],
        [("Orla", "drink", "tea"), ("orla", "Drink", "milk")],
        [("Bo", "pet", "Rover"), ("bo", "pet", "rover")],
        [("Apple", "colour", "grey"), ("apple", "colour", "red")],
    ],
)
def test_files_and_python_have_one_rule(host, facts, repeats):
    def outcome(records):
        try:
            return [(each.key, each.adds) for each in records()]
        except InputError as error:
            return str(error).partition(" give ")[2]

    with attached(host, "bm25") as memory:
        ours = outcome(lambda: memory.write(facts, repeats=repeats) and memory.records)
        refused = repeats is None and facts[0][2] not in ("Rover", "grey")
        assert ("repeats=keep" in ours, bool(memory.records)) == (refused, not refused)
    assert ours == outcome(lambda: load_world(saved(facts), 0, repeats=repeats).records)
    if not refused:
        assert (ours[0][0] == ours[1][0]) == (facts[0][0] != "Apple" or bool(repeats))


def test_a_sign_makes_an_update():
    world = load_world(saved([("Bo", "grade", "B"), ("Bo", "grade", "B-")]), 0, repeats="update")
    answers = [[p.answer for p in world.probes[name]] for name in ("recall", "recall_contradicted")]
    assert answers == [["B-"], ["B"]]


def test_a_list_is_one_question_that_asks_for_every_value():
    world = load_world(saved(LISTS), 0, repeats="keep")
    first, second, _ = world.probes["recall"]
    assert (first.expected, list(first.rivals)) == ("Rex, Mog", ["Tib"])
    assert (first.records, list(second.rivals)) == (("record-1", "record-2"), ["Rex", "Mog"])
    assert [each.expected for each in world.probes["composition"]] == ["Rex, Mog"]
    assert training_examples(world.records)[0] == Example(PETS, "Rex, Mog.")


@pytest.mark.parametrize("name", ["addressed", "bm25", "sieve"])
def test_a_store_reads_a_whole_list_until_it_is_corrected(host, name):
    with attached(host, name) as memory:
        rex, mog, *_ = memory.write(LISTS, repeats="keep")
        (pip,) = added = memory.write([("Bo", "pet", "Pip")], repeats="keep")
        assert (read_for(memory, PETS), added.superseded) == ({rex, mog, pip}, {})
        assert [each["id"] for each in memory.forget(rex)["same_key"]] == [mog, pip]
        memory.save("facts.safetensors")
    with memrig.load(host.model, host.chat.tokenizer, "facts.safetensors") as memory:
        assert read_for(memory, PETS) == {mog, pip}
        assert name != "addressed" or memory.ask(PETS) == "Mog, Pip."
        (new,) = written = memory.write([("Bo", "pet", "Fly")])
        assert [each.id for each in written.superseded[new]] == [mog, pip]
        assert read_for(memory, PETS) == {new}


def test_forgetting_a_lists_first_value_leaves_no_sign_that_it_had_one(host):
    records = [Record.of(*fact, id=fact[2]) for fact in LISTS[:2]]
    with attached(host, "bm25") as memory:
        memory.write(records, repeats="keep")
        memory.forget(records[0])
        forgotten = memory.memory.encode(with_records=True)
    with attached(host, "bm25") as memory:
        memory.write(records[1:], repeats="keep")
        assert memory.memory.encode(with_records=True) == forgotten


def test_forgetting_a_subject_spares_one_that_only_looks_like_it(host):
    notes = ["Ada has O- blood.", "Bo has O+.", "Cy has O.", "Will came.", "She will come."]
    with attached(host, "bm25") as memory:
        written = memory.write([*notes, ("Apple", "colour", "grey"), ("apple", "colour", "red")])
        assert [each.id for each in written.apart] == written[-1:]
        for subject, index in {"O-": 0, "Will": 3, "Apple": 5}.items():
            assert memory.forget(subject=subject)["forgotten"] == [written[index]]


def test_a_run_scores_a_list_with_every_default_panel(run, harness):
    small = ["--set", "rehearsals=8"]
    done = run("addressed", "--world", saved(LISTS), "--set", "repeats=keep", *small, tokens=12)
    assert (done.values["recall"], done.results["metrics"]["recall"]["n"]) == (1, 3)
    assert [
        row["recall"]["value"] for row in done.results["tables"]["records written"].values()
    ] == [1] * 2  # no point falls inside a list
    more = saved([("Bo", "pet", "Pip")], "more.csv")
    assert harness("write", done.folder, more, "--set", "repeats=keep").status == 0
    said = harness("ask", done.folder, PETS, "--json", "--tokens", 20).out
    assert json.loads(said)["reply"] == "Rex, Mog, Pip."


def test_a_mechanism_that_would_lose_a_value_says_so(host, run):
    done = run("aerm", "--world", saved(LISTS), "--set", "repeats=keep")
    assert (done.status, "aerm cannot keep another value" in done.err) == (2, True)
    with memrig.attach(host.model, host.chat.tokenizer, "lora", epochs=1) as memory:
        memory.write(LISTS, repeats="keep")
        with pytest.raises(InputError, match="learns all its values together"):
            memory.write([("Bo", "pet", "Pip")], repeats="keep")


def test_records_mean_updates_and_their_keys_are_exact(host):
    with attached(host, "bm25") as memory:
        records = [Record.of(*fact, id=str(n)) for n, fact in enumerate(LISTS[:2])]
        records += [Record.of(name, "kind", name, id=name) for name in ("aB", "Ab")]
        assert list(memory.write(records).superseded) == ["1"]
        assert [each.key for each in memory.records[2:]] == [("aB", "kind"), ("Ab", "kind")]
