"""The facts and questions that `addressed` is fitted to and measured on.

Those in data/ are model-written, each split by a writer that saw nothing of memrig. The public
files are read from the folder `data` of the working directory.
"""

import csv
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from memrig import Record, Triple, current
from memrig_harness.worlds import load_world
from memrig_harness.worlds.specificity import specificity_probes
from memrig_harness.worlds.versions import version_log

DATA = Path(__file__).parent / "data"


class Asked(NamedTuple):
    set: str
    question: str
    answer: str | None
    """None where no record answers. Several are joined by " | "."""


class Trial(NamedTuple):
    name: str
    records: Sequence[Record]
    asked: list[Asked]


def rows(name: str) -> list[dict[str, str]]:
    with (DATA / f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def facts(name: str) -> list[Record]:
    triples = ((row["subject"], row["relation"], row["object"]) for row in rows(name))
    return [Record.of(*triple, id=str(n)) for n, triple in enumerate(triples)]


def questions(name: str) -> list[Asked]:
    return [Asked(row["set"], row["question"], row["answer"] or None) for row in rows(name)]


def mixed(split: str) -> Iterator[Trial]:
    """The same facts as triples, and as plain notes."""
    asked = questions(f"mixed_questions_{split}")
    yield Trial("triples", facts(f"mixed_{split}"), asked)
    notes = [Record(str(n), row["note"]) for n, row in enumerate(rows(f"mixed_{split}"))]
    sets = ("rephrased", "short_name", "unknown", "look_alike")
    yield Trial("notes", notes, [question for question in asked if question.set in sets])


def everyday(split: str) -> Iterator[Trial]:
    """Eight facts about each subject, of which a third are asked about but not written."""
    name = f"everyday_{split}"
    asked = [
        Asked("rephrased", row["paraphrase"], row["object"])
        if n % 3
        else Asked("unknown", row["paraphrase"], None)
        for n, row in enumerate(rows(name))
    ]
    yield Trial("everyday", [record for n, record in enumerate(facts(name)) if n % 3], asked)
    yield Trial("linked", facts(f"linked_{split}"), questions(f"questions_{split}"))


def of_world(name: str, sets: Sequence[str], limit: int | None = None, offset: int = 0) -> Trial:
    world = load_world(name, 1, limit, offset=offset)
    asked = [
        Asked(kind, probe.question, None if kind in ("locality", "unknown") else probe.answer)
        for kind in sets
        for probe in world.probes[kind]
    ]
    unstored = specificity_probes(world, range(min(len(world.records), 60)))
    asked += [Asked("specificity", probe.question, None) for probe in unstored]
    return Trial(Path(name).stem, world.records, asked)


def public(offset: int) -> Iterator[Trial]:
    for name in ("zsRE", "CounterFact", "QAEdit"):
        yield of_world(f"data/{name}.json", ("paraphrase", "locality"), 100, offset)


def development() -> Iterator[Trial]:
    for split in ("dev", "dev2", "dev3", "dev4", "dev5"):
        yield from mixed(split)
    yield from (*everyday("dev"), *public(0))
    yield from _swapped()
    yield of_world("wide_dev", ("paraphrase", "reworded", "composition", "unknown"))
    log = version_log(1, development=True).world
    asked = [(kind, probe) for kind in ("updated", "previous") for probe in log.probes[kind][:24]]
    yield Trial("versions", log.records, [Asked(k, p.question, p.answer) for k, p in asked])
    yield Trial("chains", records := facts("mixed_dev"), list(_long_chains(records)))
    for split in ("dev", "dev2", "dev3"):
        yield Trial("one hop", records := facts(f"mixed_{split}"), list(_one_hop(records)))


def _one_hop(records: Sequence[Record]) -> Iterator[Asked]:
    """Wordy questions for a value that has facts of its own, and so invites a further hop."""
    rng, triples = random.Random(0), [r.triple for r in current(records) if r.triple]
    frames = (
        "I'm after the {1} that is listed with {0}.",
        "Find me the {1} attached to {0}",
        "Who or what is down as the {1} of {0}?",
    )
    for fact in triples:
        if any(other.subject == fact.object for other in triples):
            question = rng.choice(frames).format(fact.subject, fact.relation)
            yield Asked("one hop", question, fact.object)


def _swapped() -> Iterator[Trial]:
    """zsRE's questions with a name put in: a stored value, or a subject of CounterFact.

    Beside the first stand those of its portability questions that a record's subject answers.
    """
    rng, world = random.Random(0), load_world("data/zsRE.json", 1, 200)
    triples = {record.id: record.triple for record in world.records if record.triple}
    frames = [(r.examples[0].question, triples[r.id].subject) for r in world.records]

    def about(name: str) -> Asked:
        question, subject = rng.choice(frames)
        return Asked("swapped", question.replace(subject, name), None)

    turned = [
        Asked("reverse", probe.question, probe.answer)
        for probe in world.probes["portability"]
        if any(probe.answer == triples[id].subject for id in probe.records)
    ]
    yield Trial("values", world.records, turned + [about(t.object) for t in triples.values()][:80])
    records = load_world("data/CounterFact.json", 1, 100).records
    yield Trial("subjects", records, [about(r.triple.subject) for r in records if r.triple])


def _long_chains(records: Sequence[Record]) -> Iterator[Asked]:
    rng, about = random.Random(0), defaultdict[str, list[Triple]](list)
    for fact in filter(None, (record.triple for record in current(records))):
        about[fact.subject].append(fact)
    paths = [[fact] for group in about.values() for fact in group]
    for hops in (2, 3, 4):
        onward = ([*path, fact] for path in paths for fact in about.get(path[-1].object, ()))
        paths = [path for path in onward if all(path[-1].object != hop.subject for hop in path)]
        for first, *rest in rng.sample(paths, 20 if hops > 2 else 0):
            frame = rng.choice(("{0}'s {1}", "the {1} of {0}"))
            text = frame.format(first.subject, first.relation)
            for fact in rest:
                text = f"the {fact.relation} of {text}"
            yield Asked(f"{hops} hops", f"What is {text}?", rest[-1].object)
