"""The default world: 24 islands each yield a mineral, and each mineral emits one of 8 rays.

    record       The island of Temuvok yields the mineral Dalorite.
    record       The mineral Dalorite emits the ray Fupazan.
    recall       Which mineral does Temuvok yield?                       Dalorite
    composition  Which ray does the mineral that Temuvok yields emit?    Fupazan

All names are invented from the seed. Every ray ends three chains, so two-hop chance is 1 in 8.
"""

import random
from collections.abc import Iterator
from itertools import islice

from attrs import frozen

from memrig import Example, Record, Triple
from memrig.panels import Probe, World
from memrig_harness.worlds.controls import control_sets

CHAINS = 24
RAYS = 8


@frozen
class Relation:
    name: str
    statement: str
    reply: str
    trained: tuple[str, ...]
    held_out: str


YIELDS = Relation(
    name="yields",
    statement="The island of {subject} yields the mineral {object}.",
    reply="{object}.",
    trained=(
        "Which mineral does {subject} yield?",
        "What is mined on the island of {subject}?",
        "Name the mineral that comes from {subject}.",
    ),
    held_out="Miners on {subject} dig up what mineral?",
)
EMITS = Relation(
    name="emits",
    statement="The mineral {subject} emits the ray {object}.",
    reply="{object}.",
    trained=(
        "Which ray does {subject} emit?",
        "What is given off by the mineral {subject}?",
        "Name the ray that comes from {subject}.",
    ),
    held_out="A lump of {subject} sends out what ray?",
)
TWO_HOP = "Which ray does the mineral that {subject} yields emit?"


def default_world(seed: int) -> World:
    rng = random.Random(seed)
    fresh = stems(rng)
    islands = [stem + rng.choice(("ok", "und", "esh", "ia")) for stem in islice(fresh, CHAINS)]
    minerals = [stem + "ite" for stem in islice(fresh, CHAINS)]
    rays = [stem + "an" for stem in islice(fresh, RAYS)]
    emitted = rng.sample(rays * (CHAINS // RAYS), CHAINS)

    records, phrasings, recall, paraphrase, composition = [], [], [], [], []
    for chain, (island, mineral, ray) in enumerate(zip(islands, minerals, emitted, strict=True)):
        for relation, subject, value, values in (
            (YIELDS, island, mineral, minerals),
            (EMITS, mineral, ray, rays),
        ):
            record = _record(f"{relation.name}-{chain:02}", relation, subject, value)
            *trained, held_out = (
                _probe(f"{record.id}/{number}", template, subject, value, values, (record.id,))
                for number, template in enumerate((*relation.trained, relation.held_out))
            )
            records.append(record)
            phrasings += trained
            recall.append(trained[chain % len(trained)])
            paraphrase.append(held_out)
        hops = (records[-2].id, records[-1].id)
        composition.append(_probe(f"chain-{chain:02}", TWO_HOP, island, ray, rays, hops, mineral))

    asked = {"recall": recall, "paraphrase": paraphrase, "composition": composition}
    return World(
        name="default",
        records=tuple(records),
        probes={name: tuple(probes) for name, probes in asked.items()} | control_sets(),
        phrasings=tuple(phrasings),
        words=frozenset(islands + minerals + rays),
    )


def stems(rng: random.Random) -> Iterator[str]:
    """Stems such as "Temuv", no two of which start with the same three letters."""
    consonants, vowels = "bdfgklmnprstvz", "aeiou"
    seen: set[str] = set()
    while len(seen) < len(consonants) ** 2 * len(vowels):
        stem = "".join(rng.choice(pool) for pool in (consonants, vowels) * 2 + (consonants,))
        if stem[:3] not in seen:
            seen.add(stem[:3])
            yield stem.capitalize()


def _record(id: str, relation: Relation, subject: str, value: str) -> Record:
    reply = relation.reply.format(subject=subject, object=value)
    return Record(
        id=id,
        text=relation.statement.format(subject=subject, object=value),
        examples=tuple(Example(q.format(subject=subject), reply) for q in relation.trained),
        triple=Triple(subject, relation.name, value),
    )


def _probe(
    id: str,
    template: str,
    subject: str,
    answer: str,
    values: list[str],
    records: tuple[str, ...],
    bridge: str | None = None,
) -> Probe:
    return Probe(
        id=id,
        question=template.format(subject=subject),
        answer=answer,
        rivals=tuple(value for value in values if value != answer),
        records=records,
        template=template,
        bridge=bridge,
    )
