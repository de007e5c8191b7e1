"""The wide world: 12 people with look-alike names, and six facts about each.

    record      Temuvo Dalorar's locker code is 4471.
    record      The mentor of Temuvo Dalorak is Dalorar Temuvo.
    recall      Which locker code does Temuvo Dalorar have?                    4471
    reworded    What combination unlocks the cupboard of Temuvo Dalorar?       4471
    unknown     What is the pet of Fupaza Dalorar?                             I do not know

Two of each person's facts are `fresh`: the value is of a kind that the relation never has in
development. The development world has ordinary values there, and held-out phrasings of its own.
"""

from itertools import cycle

import attrs

from memrig import Record, Triple
from memrig.panels import Probe, World
from memrig_harness.worlds.controls import control_sets
from memrig_harness.worlds.people import (
    KINDS,
    RELATIONS,
    Cast,
    ask,
    ask_in_vain,
    fact_of,
    invented_words,
    record,
)
from memrig_harness.worlds.phrasings import STATEMENTS, TRAINED, TWO_HOP

FAMILIES = 4
USUAL, FRESH = 4, 2
FRESH_KINDS = ("person", "place", "number", "code", "accented", "cyrillic", "han", "firm")


def wide_world(seed: int, *, development: bool = False) -> World:
    cast = Cast(f"wide {seed}", development=development)
    rng = cast.rng
    # Of each four look-alikes, one has no stored fact.
    families = [rng.sample(cast.look_alikes(), 4) for _ in range(FAMILIES)]
    people = [name for family in families for name in family[1:]]
    rng.shuffle(people)
    usual, fresh, unknown = [], [], []
    kinds = cycle(FRESH_KINDS)
    for person, mentor in zip(people, people[5:] + people[:5], strict=True):
        relations = rng.sample(RELATIONS[1:], len(RELATIONS) - 1)
        usual.append(Triple(person, "mentor", mentor))
        usual += [cast.fact(person, relations.pop()) for _ in range(USUAL - 1)]
        for relation in (relations.pop() for _ in range(FRESH)):
            kind = next(kind for kind in kinds if kind != KINDS[relation])
            fresh.append(
                Triple(person, relation, cast.value(KINDS[relation] if development else kind))
            )
        unknown.append((person, relations.pop()))
    unknown += [
        (family[0], relation) for family in families for relation in rng.sample(RELATIONS, 3)
    ]

    rest = usual[1:] + fresh
    facts = [usual[0], *rng.sample(rest, len(rest))]  # so that any --limit has a fact to recall
    records = [record(f"fact-{n:02}", fact, rng.choice(STATEMENTS)) for n, fact in enumerate(facts)]
    asked = [r for r in records if r.triple in usual]

    def in_turn(name: str, templates: tuple[str, ...], about: list[Record]) -> list[Probe]:
        turns = zip(about, cycle(templates))
        return [ask(f"{r.id}/{name}", template, r, records) for r, template in turns]

    probes = {
        "recall": in_turn("recall", TRAINED, asked),
        "paraphrase": in_turn("paraphrase", cast.held_out.questions, asked),
        "reworded": [
            ask(f"{r.id}/reworded", cast.held_out.reworded[fact_of(r).relation], r, records)
            for r in asked
        ],
        "fresh": in_turn("fresh", TRAINED, [r for r in records if r.triple in fresh]),
        "unknown": [
            ask_in_vain(f"unknown-{n:02}", TRAINED[n % len(TRAINED)], *key, records)
            for n, key in enumerate(unknown)
        ],
        "composition": _two_hops(asked, records),
    }
    if development:
        del probes["fresh"]
    return World(
        name="wide_dev" if development else "wide",
        development=development,
        records=tuple(records),
        probes={name: tuple(group) for name, group in probes.items()} | control_sets(),
        phrasings=tuple(
            ask(f"{r.id}/{n}", template, r, records)
            for r in records
            for n, template in enumerate(TRAINED)
        ),
        words=invented_words(records),
    )


def _two_hops(asked: list[Record], records: list[Record]) -> list[Probe]:
    """Two questions about each person's mentor."""
    probes = []
    for first in (r for r in asked if fact_of(r).relation == "mentor"):
        person, _, mentor = attrs.astuple(fact_of(first))
        about_mentor = [r for r in asked if fact_of(r).subject == mentor]
        for second in [r for r in about_mentor if fact_of(r).relation != "mentor"][:2]:
            # Chance is a guess among the values of the relation that is asked for.
            alike = [r for r in records if fact_of(r).relation == fact_of(second).relation]
            probe = ask(f"{first.id}/{second.id}", TWO_HOP, second, alike)
            question = probe.template.format(subject=person)
            hops = first.id, second.id
            probes.append(attrs.evolve(probe, question=question, records=hops, bridge=mentor))
    return probes
