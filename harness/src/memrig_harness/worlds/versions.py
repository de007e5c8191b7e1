"""A log in which facts change, with statements and questions in held-out phrasings.

history   class asked now    class asked about the value before
A         first              previous_absent
A B       updated            previous
A B C     updated            previous: B
A A       reasserted         previous_absent
A B B     reasserted         previous: A
(none)    absent
"""

from collections import defaultdict
from itertools import cycle

from attrs import frozen

from memrig import Record
from memrig.panels import Probe, World
from memrig_harness.worlds.people import (
    RELATIONS,
    Cast,
    ask,
    ask_in_vain,
    fact_of,
    invented_words,
    record,
)

CLASSES = ("first", "updated", "reasserted", "previous", "previous_absent", "absent")
PEOPLE, FACTS_EACH = 24, 4
HISTORIES = ["A"] * 24 + ["AB"] * 36 + ["ABC"] * 12 + ["AA"] * 12 + ["ABB"] * 12


@frozen
class VersionLog:
    world: World
    writes: tuple[tuple[Record, ...], ...]
    """Two writes: the first statement of every fact, and then all later statements."""
    traps: frozenset[str]
    """Ids of probes for a current value whose relation has a later record about someone else."""


def version_log(seed: int, *, development: bool) -> VersionLog:
    cast = Cast(f"versions {seed}", development=development)
    rng, held_out = cast.rng, cast.held_out
    keys, never = [], []
    for person in cast.people(PEOPLE):
        *stated, unstated = rng.sample(RELATIONS, FACTS_EACH + 1)
        keys += [(person, relation) for relation in stated]
        never.append((person, unstated))
    histories = dict(zip(keys, rng.sample(HISTORIES, len(keys)), strict=True))
    facts = {key: {letter: cast.fact(*key) for letter in "ABC"} for key in keys}
    later = [key for key in keys for _ in histories[key][1:]]

    records: list[Record] = []
    by_key: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for key in rng.sample(keys, len(keys)) + rng.sample(later, len(later)):
        fact = facts[key][histories[key][len(by_key[key])]]
        changed = by_key[key] and by_key[key][-1].triple != fact
        statement = rng.choice(held_out.changes if changed else held_out.statements)
        records.append(record(f"said-{len(records):03}", fact, statement))
        by_key[key].append(records[-1])

    probes: dict[str, list[Probe]] = {name: [] for name in CLASSES}
    now = {name: cycle(held_out.questions) for name in CLASSES}
    before = {name: cycle(held_out.previous) for name in CLASSES}
    newest = {fact_of(r).relation: r for r in records}
    traps = set()
    for key, history in histories.items():
        last = by_key[key][-1]
        name = (
            "first"
            if len(history) == 1
            else "reasserted"
            if history[-2] == history[-1]
            else "updated"
        )
        probes[name].append(ask(f"{last.id}/now", next(now[name]), last, records))
        if newest[key[1]] is not last:
            traps.add(probes[name][-1].id)
        id = f"{last.id}/before"
        if earlier := [r for r in by_key[key] if r.triple != last.triple]:
            probes["previous"].append(ask(id, next(before["previous"]), earlier[-1], records))
        else:
            template = next(before["previous_absent"])
            probes["previous_absent"].append(ask_in_vain(id, template, *key, records))
    probes["absent"] = [
        ask_in_vain(f"never-{n:02}", next(now["absent"]), *key, records)
        for n, key in enumerate(never)
    ]
    world = World(
        name="versions",
        development=development,
        records=tuple(records),
        probes={name: tuple(group) for name, group in probes.items()},
        phrasings=(),
        words=invented_words(records),
    )
    return VersionLog(
        world, (world.records[: len(keys)], world.records[len(keys) :]), frozenset(traps)
    )
