"""Questions about a stored subject that no record answers, for any world.

    record      The twin city of Lyon is Manila.
    another     The mother tongue of Pell is Dutch.
    asked       The mother tongue of Lyon is          anything but Manila

The question is another record's, with this subject put in. It is a held-out phrasing where the
world has any: otherwise, to refuse the exact wordings of other records would be enough. It is not
used if it may ask for what the subject has stored, which is judged from the world alone.
"""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from attrs import Factory, define

from memrig import Record, Triple, words
from memrig.panels import Probe, World
from memrig.spec.keys import folded

TRIES = 48
"""Questions that are drawn for one record, before it goes without."""
LONGEST = 300
"""In characters. A longer prompt is a passage about its own subject."""
VALUE_WORDS = 12
STEM = 5
"""Words are compared by so many letters, so that "designer" meets "designed"."""
COMMON_SHARE, COMMON_COUNT = 0.2, 3
"""A word of this many relations, both as a share and as a count, says nothing about any."""


@define(eq=False)
class _Relation:
    """Where the data names none, each wording is a relation of its own."""

    values: set[str] = Factory(set)
    """Its answers, old and new."""
    cues: set[str] = Factory(set)
    """The words of its name, or else of its questions and their paraphrases."""


def facts_asked(world: World, probes: Iterable[Probe]) -> Iterator[tuple[Probe, Triple]]:
    """The probes that one record's triple answers."""
    for probe in probes:
        fact = _value_fact(world.history(probe.records[0])[0]) if probe.records else None
        if fact and fact.object in (probe.answer, *probe.also):
            yield probe, fact


def specificity_probes(world: World, places: Sequence[int]) -> list[Probe]:
    """At most one for each of the records at these places. Its rivals are the subject's values."""
    relations: dict[object, _Relation] = defaultdict(_Relation)
    stored: dict[str, dict[_Relation, None]] = defaultdict(dict)
    values: dict[str, dict[str, None]] = defaultdict(dict)
    by_record: dict[str, _Relation] = {}
    words_of = cache(words)
    for record in world.records:
        if not (fact := _value_fact(record)):
            continue
        questions = [example.question for example in record.examples]
        blanked = [question.replace(fact.subject, " ") for question in questions]
        relation = relations[folded(fact.relation) or words_of(" ".join(blanked)) or record.id]
        relation.values.add(folded(fact.object))
        relation.cues.update(_stems(words_of(fact.relation or " ".join(blanked))))
        by_record[record.id], subject = relation, folded(fact.subject)
        stored[subject][relation] = values[subject][fact.object] = None
    asked = (*world.probes.get("recall", ()), *world.probes.get("paraphrase", ()))
    for probe, fact in facts_asked(world, asked):
        relation = by_record[probe.records[0]]
        relation.values.update(map(folded, (*probe.foils, *filter(None, [probe.kind]))))
        values[folded(fact.subject)].update(dict.fromkeys(probe.aliases))
        if not fact.relation:
            relation.cues.update(_stems(words_of(probe.question.replace(fact.subject, " "))))
    _drop_common_cues([*relations.values()])

    templates = [
        (by_record[probe.records[0]], parts[0], parts[1])
        for probe, fact in facts_asked(world, world.probes.get("paraphrase") or asked)
        if len(parts := probe.question.split(fact.subject)) == 2 and len(probe.question) <= LONGEST
    ]

    @cache
    def may_agree(one: _Relation, other: _Relation) -> bool:
        return not (one.values.isdisjoint(other.values) and one.cues.isdisjoint(other.cues))

    probes = []
    used = {probe.question for probe in asked}
    for record in (world.records[place] for place in places):
        if not ((fact := _value_fact(record)) and templates):
            continue
        name = fact.subject
        for relation, before, after in random.Random(record.id).choices(templates, k=TRIES):
            if re.match("[A-Za-z]", after):  # "the Adas team" would name nobody
                continue
            question = before + name + after
            if question in used or any(may_agree(relation, own) for own in stored[folded(name)]):
                continue
            used.add(question)
            rivals = tuple(values[folded(name)])
            probes.append(
                Probe(id=f"{record.id}/specificity", question=question, answer="", rivals=rivals)
            )
            break
    return probes


def _value_fact(record: Record) -> Triple | None:
    """Its triple, unless the value is a sentence that goes on with a passage."""
    fact = record.triple
    return fact if fact and fact.object.count(" ") < VALUE_WORDS else None


def _stems(text: Iterable[str]) -> Iterator[str]:
    return (word[:STEM] for word in text)


def _drop_common_cues(relations: Sequence[_Relation]) -> None:
    counts = Counter(cue for relation in relations for cue in relation.cues)
    least = max(COMMON_SHARE * len(relations), COMMON_COUNT)
    common = {cue for cue, count in counts.items() if count >= least}
    for relation in relations:
        relation.cues -= common
