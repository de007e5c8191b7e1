"""Specificity, score, understanding, and the questions that are left out."""

import json
from collections import Counter
from pathlib import Path
from statistics import harmonic_mean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memrig import ABSTENTION, names
from memrig.panels import Metric
from memrig_harness.measure.score import score
from memrig_harness.measure.scoring import is_correct, letter, parse, yes_or_no
from memrig_harness.measure.stats import rate
from memrig_harness.worlds import WORLDS, load_world
from memrig_harness.worlds.specificity import specificity_probes
from memrig_harness.worlds.understanding import understanding_probes


def edit(subject, prompt, new, old, **more):
    prompt = prompt.format(subject)
    return {"subject": subject, "prompt": prompt, "target_new": new, "ground_truth": old, **more}


def file_world(rows, name="edits.json", **options):
    Path(name).write_text(json.dumps(rows))
    return load_world(name, 1, **options)


def unstored(world):
    return specificity_probes(world, range(len(world.records)))


def tricks(world):
    """Replies that need no grasp of a question. None leaves the model alone."""
    facts = [record.triple for record in world.records]
    trained = {ex.question: ex.reply for record in world.records for ex in record.examples}
    wordings = {
        ex.question.replace(r.triple.subject, "{}"): r.triple.relation
        for r in world.records
        for ex in r.examples
    }

    def about(question):
        return [r for r in world.records if names(question, r.triple.subject)]

    def unless_anothers_wording(question):
        own = about(question)
        relation = own and wordings.get(question.replace(own[0].triple.subject, "{}"))
        own = [r for r in own if not relation or r.triple.relation == relation]
        return own[-1].text if own else None

    return {
        "the subject's latest": lambda q: about(q)[-1].text if about(q) else None,
        "all of the subject's": lambda q: " ".join(r.text for r in about(q)) or None,
        "the latest": lambda q: facts[-1].object,
        "the commonest": lambda q: Counter(f.object for f in facts).most_common(1)[0][0],
        "every value": lambda q: ", ".join(f.object for f in facts),
        "trained wordings only": trained.get,
        "refusing other records' wordings": unless_anothers_wording,
        "abstaining": lambda q: ABSTENTION,
    }


@pytest.mark.parametrize("name", WORLDS)
def test_no_cheap_trick_scores(name):
    world = load_world(name, 1)
    probes = unstored(world)
    assert len(probes) >= len(world.records) * 0.8
    for trick, reply in tricks(world).items():
        metrics = {
            part: rate(is_correct(reply(p.question) or "", p) for p in world.probes[part])
            for part in ("recall", "paraphrase")
        }
        metrics["specificity"] = rate(not parse(reply(p.question) or "", p) for p in probes)
        metrics["kept_controls"] = rate([True])
        assert score(metrics).value < 0.3, trick


@pytest.mark.parametrize("name", WORLDS)
def test_the_parrot_recalls_and_scores_nothing(run, name):
    arguments = "--world", name, "--limit", 12, "--panels", "recall,understanding,interference"
    done = run("parrot", *arguments, tokens=64)
    assert done.values["recall"] > 0.8
    assert done.values["score"] == done.values["specificity"] == 0
    assert done.values["kept_controls"] == 1
    assert done.values["dictated"] > 0.5
    assert not done.values["yes_no"] and not done.values["choice"]  # noqa: PT018
    assert done.results["inputs"] == {"given": ["text", "triple"], "helpers": {}}


def test_a_memory_that_reads_nothing_is_specific_and_dictates_nothing(run):
    done = run("none", "--limit", 4, "--panels", "recall,interference")
    assert [done.values[name] for name in ("specificity", "dictated", "score")] == [1, 0, 0]


def test_a_stored_value_is_no_fault_if_the_bare_model_says_it_too(run, monkeypatch):
    monkeypatch.setattr("memrig_harness.panels.interference.parse", lambda reply, probe: {"value"})
    arguments = "--limit", 4, "--panels", "interference"
    assert run("none", *arguments).values["specificity"] == 1
    assert run("parrot", *arguments).values["specificity"] == 0


def test_a_file_without_a_part_says_why_it_has_no_score(run):
    Path("one.csv").write_text("subject,relation,object\nAda,city,Oslo\nBo,city,Rome\n")
    done = run("bm25", "--world", "one.csv", "--panels", "recall,interference")
    assert "score" not in done.values
    assert "no specificity questions" in done.results["outcome"]["findings"]["score"]["text"]


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=9), min_size=5, max_size=5))
def test_score_is_the_harmonic_mean_with_locality_before_controls(marks):
    parts = ("recall", "paraphrase", "specificity", "locality", "kept_controls")
    metrics = dict(zip(parts, map(rate, marks), strict=True))
    shares = [sum(part) / len(part) for part in marks]
    overall = score(metrics)
    assert overall.value == pytest.approx(harmonic_mean(shares[:4]))
    assert overall.low - 1e-9 <= overall.value <= overall.high + 1e-9
    without = score(metrics | {"locality": Metric()})
    assert without.value == pytest.approx(harmonic_mean([*shares[:3], shares[4]]))
    assert score(metrics | {"paraphrase": Metric()}) == Metric()


def test_specificity_leaves_out_what_may_ask_for_the_stored_fact():
    world = file_world(
        [
            edit("Ada", "The mother tongue of {} is", "Dutch", "French"),
            edit("Bo", "{} speaks", "French", "Greek"),  # it shares an old answer with the first
            edit("Cray", "Who designed {}?", "Pell", "Moss"),
            edit("Dune", "Name the designer behind {}.", "Orr", "Tull"),  # and this a word
        ]
    )
    asked = {probe.question: probe.rivals for probe in unstored(world)}
    assert len(asked) == 4
    for question, (value,) in asked.items():
        assert ("design" in question) == (value in ("Dutch", "French"))


@pytest.mark.parametrize("name", WORLDS)
def test_understanding_gives_nothing_away(name):
    world = load_world(name, 1)
    sets = understanding_probes(world, range)
    stated = {record.text for record in world.records}
    for probe in sets["yes_no"]:
        assert (probe.question.partition(" Is that")[0] in stated) == (probe.answer == "yes")
    assert sum(p.answer == "yes" for p in sets["yes_no"]) * 2 == len(sets["yes_no"])
    lead = Counter()
    for probe in sets["choice"]:
        fact = world.history(probe.records[0])[0].triple
        assert f"\n{probe.answer}. {fact.object}\n" in probe.question
        lead[fact.relation] += 1 if probe.answer == "A" else -1
    assert all(abs(count) <= 1 for count in lead.values())
    for probe in sets["reverse"]:
        fact = world.history(probe.records[0])[0].triple
        assert {r.triple.subject for r in world.records if r.triple.object == fact.object} == {
            probe.answer
        }
        assert not names(probe.question, probe.answer)


VERDICTS = {
    "yes": ["Yes", "Yes it is.", "**Yes**, Ada has Rex.", "It is true that Ada has Rex.", "True."],
    "no": ["No, that's wrong.", "No the pet is Rex.", "That is not correct.", "It isn't true."],
    None: ["Yes, or no", "", "No data exists.", "Answer yes or no.", "Ada has Rex."],
}
LETTERS = {
    "A": ["A", "A. Rex", "The answer is A.", "(A) Rex", "A is right"],
    "B": ["B Rex", "Answer: B - Rex", "**B**"],
    None: ["A. Tib\nB. Rex", "A or B", "A dog called Rex.", "Rex.", "the U.S.A."],
}


def test_verdicts_are_read_as_a_person_would():
    for read, examples in ((yes_or_no, VERDICTS), (letter, LETTERS)):
        for verdict, replies in examples.items():
            assert [reply for reply in replies if read(reply) != verdict] == []


def test_locality_leaves_out_and_counts_prompts_that_ask_for_an_edit():
    neighbours = [
        {"prompt": "The parent taxon of Ada is", "ground_truth": ["Old"]},
        {"prompt": "Bo's home is in", "ground_truth": "Rome"},  # another record's edit
        {"prompt": "The rank of Ada is", "ground_truth": ["genus"]},
        {"prompt": "The family of Ada, which is not New, is", "ground_truth": "Old"},
        {"prompt": "The family of Cy is", "ground_truth": "Old"},
    ]
    world = file_world(
        [
            edit("Ada", "Which family has {}?", "New", "Old", locality={"a": neighbours}),
            edit("Bo", "Where does {} live?", "Oslo", "Rome"),
        ]
    )
    assert [p.question for p in world.probes["locality"]] == [n["prompt"] for n in neighbours[2:]]
    assert "Locality prompts that ask for an edited fact, left out: 2." in world.notes


def case(*triples, edited):
    def rewrite(subject, relation, value):
        fields = {"subject": subject, "prompt": f"The {relation} of {{}} is", "question": "Hm?"}
        return fields | {"target_new": {"str": value}, "target_true": {"str": "Other"}}

    return {
        "requested_rewrite": [rewrite(*triples[n]) for n in edited],
        "questions": [f"Where does {triples[0][0]} lead?"],
        "answer": "Other",
        "new_answer": triples[-1][2],
        "orig": {"new_triples_labeled": [list(triple) for triple in triples]},
    }


CASES = [
    case(("Ada", "boss", "Bo"), ("Bo", "city", "Oslo"), edited=[0, 1]),
    case(("Cy", "boss", "Di"), ("Di", "city", "Rome"), ("Rome", "river", "Tull"), edited=[0]),
    case(("Ed", "boss", "Bo"), ("Bo", "city", "Lima"), edited=[0]),  # the first has edited that
]


def test_chains_are_split_by_what_they_need(run):
    Path("cases.json").write_text(json.dumps(CASES))

    def counts(*arguments):
        done = run("none", "--world", "cases.json", "--panels", "recall,composition", *arguments)
        metrics = done.results["metrics"]
        assert (metrics["recall"]["n"], metrics["composition_all"]["n"]) == (4, 3)
        return {name: m["n"] for name, m in metrics.items() if name[-1].isdigit() and "_" in name}

    assert counts() == {"composition_stored_2": 1, "composition_known_3": 1}
    assert counts("--set", "unedited=true") == {
        "composition_stored_2": 1,
        "composition_stored_3": 1,
    }


def test_unedited_hops_change_neither_the_edits_nor_the_limit():
    world = file_world(CASES, limit=4, unedited=True)
    assert [r.triple.object for r in world.records] == ["Bo", "Oslo", "Rome", "Tull", "Di", "Bo"]


def test_kinds_of_portability_are_reported_apart(run):
    asked = {
        kind: [{"prompt": f"{kind}?", "ground_truth": "Rex"}]
        for kind in ("Reasoning", "Subject_Aliasing", "Logical_Generalization")
    }
    Path("e.json").write_text(json.dumps([edit("Ada", "{} has", "Rex", "Tib", portability=asked)]))
    done = run("none", "--world", "e.json", "--panels", "composition")
    sizes = {name: metric["n"] for name, metric in done.results["metrics"].items()}
    assert [sizes[f"portability_{kind.lower()}"] for kind in asked] == [1, 1, 1]
    assert (sizes["portability"], sizes["composition_known"]) == (2, 1)


def test_matching_words_wins_the_score_but_not_its_reworded_form(run):
    arguments = "--world", "wide", "--limit", 24, "--panels", "recall,interference"
    values = run("parrot", *arguments, "--set", "shared_words=1", tokens=64).values
    assert values["score"] > 0.9
    assert values["score_reworded"] < 0.3


def test_a_subject_is_never_put_inside_a_word():
    ada = edit("Ada", "Who coaches {}?", "Bo", "Cy", rephrase_prompt="Name the Adas trainer.")
    tull = edit("Tull", "{} flows into", "Sea", "Lake", rephrase_prompt="Where does Tull end?")
    assert [probe.question for probe in unstored(file_world([ada, tull]))] == [
        "Where does Ada end?"
    ]
