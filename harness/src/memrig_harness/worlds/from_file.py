"""A world from the facts of a file: its records, its updates, and its probes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from attrs import astuple, evolve, frozen

from memrig import Example, Record, Triple, names, words
from memrig.panels import Probe, World
from memrig.readers import Fact, Further, Key
from memrig.records import as_sentence
from memrig_harness.readers.files import Contents
from memrig_harness.scoring import Pool, Rivals
from memrig_harness.worlds.controls import control_sets

CONTRADICTED = "_contradicted"
"""Ends the name of a set whose answers a later record has overturned."""
PARAPHRASE = "Tell me {}'s {}."
SECOND_HOPS = 16
"""The most two-hop questions that start from one fact, so that their number stays linear."""


@frozen
class _Written:
    fact: Fact
    record: Record


def records_of(facts: Iterable[Fact], held: Sequence[Record] = (), first: int = 1) -> list[Record]:
    """Keys that differ only in case or spacing are one key.

    So are a subject's equal questions where the data names no relation.
    """
    keys: dict[Key, Key] = {}
    asked: dict[Key, Key] = {}

    def settled(key: Key | None, subject: str, questions: Iterable[str]) -> Key | None:
        if key is None:
            return None
        own = [_folded((subject, question)) for question in questions]
        found = keys.setdefault(_folded(key), next((asked[q] for q in own if q in asked), key))
        asked.update(dict.fromkeys(own, found))
        return found

    for each in held:
        subject, relation, _ = astuple(each.triple) if each.triple else ("", "", "")
        settled(each.key, subject, [e.question for e in each.examples if not relation])
    return [
        Record(
            id=f"record-{number}",
            text=fact.statement,
            examples=(Example(fact.question, as_sentence(fact.answer)),) * _askable(fact),
            triple=Triple(fact.subject, fact.relation, fact.answer) if fact.subject else None,
            key=settled(
                fact.key, fact.subject, [fact.question] * (_askable(fact) and not fact.relation)
            ),
        )
        for number, fact in enumerate(facts, start=first)
    ]


def file_world(contents: Contents) -> World:
    facts, notes = contents.facts, list(contents.notes)
    # Made-up paraphrases among the user's own would make their figure another one.
    if not any(fact.paraphrases for fact in facts) and all(fact.relation for fact in facts):
        facts = [evolve(f, paraphrases=(PARAPHRASE.format(f.subject, f.relation),)) for f in facts]
        notes.append(
            f"It has no paraphrases, so they are: {PARAPHRASE.format('SUBJECT', 'RELATION')}"
        )
    records = records_of(facts)
    asker = _Asker([_Written(*each) for each in zip(facts, records, strict=True)])
    probes: dict[str, list[Probe]] = defaultdict(list, recall=[], paraphrase=[], composition=[])
    for name, probe in asker.probes(chains=contents.chains):
        probes[name].append(probe)
    overturned = sum(not asker.stands(each) for each in asker.written)
    counts = asker.left_out + _giveaways(probes)
    notes += [f"{what}: {count:,}." for what, count in counts.items()]
    notes.append(
        f"Records: {len(records):,}. Contradicted by a later one, which wins: {overturned:,}."
    )
    return World(
        name=contents.reader,
        records=tuple(records),
        probes={name: tuple(each) for name, each in probes.items()} | control_sets(),
        phrasings=tuple(probes["recall"]),
        words=frozenset(),
        invented=False,
        notes=tuple(notes),
    )


class _Asker:
    def __init__(self, written: Sequence[_Written]) -> None:
        self.written = written
        self.left_out: Counter[str] = Counter()
        self._latest = {each.record.key or each.record.id: each for each in written}
        self._by_key = {_folded(w.fact.key): self._current(w) for w in written if w.fact.key}
        kinds, keys = defaultdict(list), defaultdict(list)
        for each in written:
            kinds[each.fact.kind.casefold()].append(each.fact.answer)
            keys[self._current(each).record.id].append(each.fact.answer)
        self._kinds = {kind: Pool(answers) for kind, answers in kinds.items() if kind}
        self._versions = {id: Pool(answers) for id, answers in keys.items()}

    def stands(self, written: _Written) -> bool:
        return _agree(self._current(written).fact, written.fact.answer)

    def probes(self, *, chains: bool) -> Iterator[tuple[str, Probe]]:
        for written in self.written:
            fact, id = written.fact, written.record.id
            suffix = "" if self.stands(written) else CONTRADICTED
            if _askable(fact):
                yield f"recall{suffix}", self._probe(f"{id}/recall", fact.question, written)
                for number, question in enumerate(fact.paraphrases, start=1):
                    if words(question) == words(fact.question):
                        self.left_out["Paraphrases that are the trained question, left out"] += 1
                    else:
                        probe = self._probe(f"{id}/paraphrase-{number}", question, written)
                        yield f"paraphrase{suffix}", probe
            for number, prompt in enumerate(fact.neighbours, start=1):
                yield "locality", Probe(id=f"{id}/locality-{number}", question=prompt, answer="")
            for number, further in enumerate(fact.further, start=1):
                yield from self._further(f"{id}/further-{number}", further, written)
        if chains:
            yield from (("composition", probe) for probe in self._chains())

    def _current(self, written: _Written) -> _Written:
        return self._latest[written.record.key or written.record.id]

    def _probe(self, id: str, question: str, written: _Written) -> Probe:
        fact, current = written.fact, self._current(written).record.id
        pool = self._kinds.get(fact.kind.casefold()) or self._versions[current]
        return Probe(
            id=id,
            question=question,
            answer=fact.answer,
            aliases=fact.aliases,
            rivals=Rivals(pool, fact.answer, fact.outdated),
            records=(current if self.stands(written) else written.record.id,),
            template=question.replace(fact.subject, "{subject}") if fact.subject else question,
        )

    def _further(self, id: str, further: Further, own: _Written) -> Iterator[tuple[str, Probe]]:
        hops = [(self._by_key.get(_folded(key)), answer) for key, answer in further.hops]
        hops = hops or [(self._current(own), own.fact.answer)]
        stands = all(_agree(written.fact, answer) for written, answer in hops if written)
        for number, question in enumerate(further.questions, start=1):
            probe = Probe(
                id=f"{id}-{number}",
                question=question,
                answer=further.answer,
                aliases=further.aliases,
                rivals=further.outdated,
                records=tuple(w.record.id for w, _ in hops if w) or (own.record.id,),
                bridge=hops[0][1] if further.set == "composition" else None,
                case=id if len(further.questions) > 1 else "",
            )
            yield further.set + ("" if stands else CONTRADICTED), probe

    def _chains(self) -> Iterator[Probe]:
        current = [each for each in self._latest.values() if each.fact.relation]
        about = defaultdict(list)
        for each in current:
            about[_folded([each.fact.subject])].append(each)
        for first in current:
            fact = first.fact
            if _folded([fact.answer]) == _folded([fact.subject]):
                continue
            seconds = about.get(_folded([fact.answer]), [])
            if (excess := len(seconds) - SECOND_HOPS) > 0:
                self.left_out[f"Two-hop questions past {SECOND_HOPS} a fact, left out"] += excess
            for second in islice(seconds, SECOND_HOPS):
                if _agree(second.fact, fact.subject):
                    self.left_out[
                        "Two-hop questions that lead back to their subject, left out"
                    ] += 1
                    continue
                id = f"{first.record.id}/{second.record.id}"
                probe = self._probe(id, _through(fact, second.fact), second)
                ids = first.record.id, second.record.id
                yield evolve(probe, records=ids, bridge=fact.answer, template="")


def _giveaways(probes: Mapping[str, Sequence[Probe]]) -> Counter[str]:
    """They are asked all the same, so that a benchmark keeps its size."""
    trained = {words(probe.question) for probe in probes["recall"]}
    return Counter(
        {
            "Questions that name their own answer, which an echo may pass": sum(
                names(probe.question, probe.answer) for own in probes.values() for probe in own
            ),
            "Paraphrases that are another record's trained question": sum(
                words(probe.question) in trained for probe in probes["paraphrase"]
            ),
        }
    )


def _through(first: Fact, second: Fact) -> str:
    """The second's question, with a description in place of its subject."""
    bridge = f"the {first.relation} of {first.subject}"
    before, *after = re.split(rf"(?<!\w){re.escape(second.subject)}(?!\w)", second.question)
    if len(after) == 1:
        return before + bridge + after[0]
    return f"What is the {second.relation} of {bridge}?"


def _askable(fact: Fact) -> bool:
    return bool(fact.question and fact.answer)


def _agree(fact: Fact, answer: str) -> bool:
    return words(fact.answer) == words(answer)


def _folded(parts: Iterable[str]) -> Key:
    return tuple(" ".join(part.casefold().split()) for part in parts)
