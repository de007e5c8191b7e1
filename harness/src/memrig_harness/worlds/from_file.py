"""A world from the facts of a file: its records, its updates, and its probes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice

from attrs import evolve, frozen

from memrig import Example, InputError, Record, Triple, names, standing, words
from memrig.panels import Probe, World
from memrig.readers import Fact, Further, Key, Neighbour
from memrig.spec.keys import Assigned, Keys, folded, same_value, value_key
from memrig.spec.records import as_sentence
from memrig_harness.measure.scoring import Pool, Rivals
from memrig_harness.readers.files import Contents
from memrig_harness.readers.parsing import sample
from memrig_harness.worlds.controls import control_sets
from memrig_harness.worlds.locality import Edits

CONTRADICTED = "_contradicted"
"""The suffix of a probe set whose answers a later record has overturned."""
PARAPHRASE = "Tell me {}'s {}."
SECOND_HOPS = 16
"""The cap on two-hop questions that start from one fact, so that their number stays linear."""
_EMPTY_POOL = Pool(())


@frozen
class _Written:
    fact: Fact
    record: Record


def records_of(contents: Contents, existing: Iterable[Record] = (), first: int = 1) -> Assigned:
    records = [
        Record(
            id=f"record-{number}",
            text=fact.statement,
            examples=(Example(fact.question, as_sentence(fact.answer)),) if _askable(fact) else (),
            triple=Triple(fact.subject, fact.relation, fact.answer) if fact.subject else None,
            key=fact.key,
        )
        for number, fact in enumerate(contents.facts, start=first)
    ]
    places = dict(zip((record.id for record in records), contents.places, strict=True))
    updates = places if contents.reader.updates else ()
    try:
        return Keys(existing).assign(
            records, contents.repeats, updates=updates, place=lambda record: places[record.id]
        )
    except InputError as error:
        raise InputError(f"{contents.path}, {error}") from error


def key_notes(assigned: Assigned) -> list[str]:
    notes = []
    if apart := [record.triple.subject for record in assigned.apart if record.triple]:
        notes.append(
            f"Subjects that differ from another only in case, and were kept apart: {len(apart):,}, "
            f"such as {sample(apart[0])}."
        )
    if lists := sum(len(group) > 1 for group in standing(assigned.records)):
        notes.append(f"Keys that it gives a list of values: {lists:,}.")
    return notes


def file_world(contents: Contents) -> World:
    assigned = records_of(contents)
    facts, records, notes = (
        contents.facts,
        assigned.records,
        [*contents.notes, *key_notes(assigned)],
    )
    # Mixing generated paraphrases with the user's would distort the paraphrase score.
    if not any(fact.paraphrases for fact in facts) and all(fact.relation for fact in facts):
        facts = [evolve(f, paraphrases=(PARAPHRASE.format(f.subject, f.relation),)) for f in facts]
        notes.append(
            f"It has no paraphrases, so they are: {PARAPHRASE.format('SUBJECT', 'RELATION')}"
        )
    builder = _ProbeBuilder([_Written(*pair) for pair in zip(facts, records, strict=True)])
    probes = builder.probe_sets(chains=contents.reader.chains)
    overturned = sum(not builder.sources(w) for w in builder.written)
    counts = builder.left_out + _leak_counts(probes)
    counts += Counter({"Unedited hops, written but not asked": sum(f.unedited for f in facts)})
    notes += [f"{what}: {count:,}." for what, count in counts.items()]
    notes.append(
        f"Records: {len(records):,}. Contradicted by a later one, which wins: {overturned:,}."
    )
    return World(
        name=contents.name,
        records=tuple(records),
        probes={name: tuple(group) for name, group in probes.items()} | control_sets(),
        phrasings=tuple(probes["recall"]),
        words=frozenset(),
        invented=False,
        notes=tuple(notes),
    )


class _ProbeBuilder:
    def __init__(self, written: Sequence[_Written]) -> None:
        self.written = written
        self.left_out: Counter[str] = Counter()
        by_id = {w.record.id: w for w in written}
        self._standing = {
            _key(group[0]): [by_id[record.id] for record in group]
            for group in standing(w.record for w in written)
        }
        self._sources = {
            key: {value_key(w.fact.answer): w for w in group}
            for key, group in self._standing.items()
        }
        self._true = {key: {w.fact.answer for w in group} for key, group in self._standing.items()}
        self._by_key = {_folded(w.fact.key): w for w in written if w.fact.key}
        further = (f.answer for w in written for f in w.fact.further)
        self._all_answers = Pool([*(w.fact.answer for w in written), *further])
        kinds, keys = defaultdict(list), defaultdict(list)
        for entry in written:
            kinds[entry.fact.kind.casefold()].append(entry.fact.answer)
            keys[_key(entry.record)].append(entry.fact.answer)
        self._kinds = {kind: Pool(answers) for kind, answers in kinds.items() if kind}
        self._versions = {key: Pool(answers) for key, answers in keys.items()}

    @cached_property
    def _edits(self) -> Edits:
        return Edits(w.fact for w in self.written)

    def sources(self, written: _Written, answer: str | None = None) -> list[_Written]:
        """The current record, if any, that gives the same key this fact's answer (or `answer`)."""
        answer = written.fact.answer if answer is None else answer
        source = self._sources[_key(written.record)].get(value_key(answer))
        return [source] if source else []

    def probe_sets(self, *, chains: bool) -> dict[str, list[Probe]]:
        """A question is asked once. Where a key has a list of values, it asks for them all."""
        cases: dict[tuple[object, ...], tuple[str, list[Probe]]] = {}
        lists: dict[tuple[object, ...], list[Probe]] = defaultdict(list)
        seen = set()
        for name, key, wordings in self._cases(chains=chains):
            first = wordings[0]
            questions = name, frozenset(" ".join(p.question.split()) for p in wordings)
            answer = "" if name == "locality" else first.answer  # which is not scored by it
            if answer and not words(answer):
                self.left_out["Questions whose answer has no word to score, left out"] += 1
            elif (*questions, value_key(answer)) in seen:
                self.left_out["Repeats of a question, which counts once"] += len(wordings)
            elif key is not None and (*questions, key) in cases:
                lists[*questions, key].append(first)
            else:
                cases[*questions, first.id if key is None else key] = name, wordings
            seen.add((*questions, value_key(answer)))
        sets: dict[str, list[Probe]] = defaultdict(list, recall=[], paraphrase=[], composition=[])
        for case, (name, wordings) in cases.items():
            sets[name] += [_list_probe(wordings[0], lists[case])] if case in lists else wordings
        return sets

    def _cases(self, *, chains: bool) -> Iterator[tuple[str, object, list[Probe]]]:
        """For each question: its set, the key whose current values it asks for, its wordings."""
        for written in self.written:
            fact, id, is_current = written.fact, written.record.id, self.sources(written)
            suffix, key = ("", _key(written.record)) if is_current else (CONTRADICTED, None)
            if _askable(fact) and not fact.unedited:
                yield f"recall{suffix}", key, [self._probe(f"{id}/recall", fact.question, written)]
                for number, question in enumerate(fact.paraphrases, start=1):
                    if words(question) == words(fact.question):
                        self.left_out["Paraphrases that are the trained question, left out"] += 1
                    else:
                        probe = self._probe(f"{id}/paraphrase-{number}", question, written)
                        yield f"paraphrase{suffix}", key, [probe]
            for number, given in enumerate(fact.neighbours, start=1):
                neighbour = Neighbour(given) if isinstance(given, str) else given
                if self._edits.answer(neighbour):
                    self.left_out["Locality prompts that ask for an edited fact, left out"] += 1
                    continue
                probe = Probe(
                    id=f"{id}/locality-{number}",
                    question=neighbour.prompt,
                    answer=next(iter(neighbour.answers), ""),
                    foils=(fact.answer,) if fact.answer else (),
                )
                yield "locality", None, [probe]
            for number, further in enumerate(fact.further, start=1):
                yield self._further(f"{id}/further-{number}", further, written)
        if chains:
            yield from (("composition", key, [probe]) for key, probe in self._chains())

    def _probe(self, id: str, question: str, written: _Written) -> Probe:
        fact, key, sources = written.fact, _key(written.record), self.sources(written)
        pool = self._kinds.get(fact.kind.casefold()) or self._versions[key]
        true = self._true[key] if fact.answer in self._true[key] else {fact.answer}
        return Probe(
            id=id,
            question=question,
            answer=fact.answer,
            aliases=fact.aliases,
            rivals=Rivals(pool, true, fact.outdated, self._all_answers),
            records=((sources or [written])[0].record.id,),
            template=question.replace(fact.subject, "{subject}") if fact.subject else question,
            kind=fact.kind,
            foils=fact.outdated,
        )

    def _further(
        self, id: str, further: Further, parent: _Written
    ) -> tuple[str, None, list[Probe]]:
        hops = [(self._by_key.get(_folded(key)), answer) for key, answer in further.hops]
        hops = hops or [(parent, parent.fact.answer)]
        stored = [(self.sources(hop, answer), hop) for hop, answer in hops if hop]
        latest = [(sources or self._standing[_key(hop.record)])[-1] for sources, hop in stored]
        is_chain = further.set == "composition"
        probes = [
            Probe(
                id=f"{id}-{number}",
                question=question,
                answer=further.answer,
                aliases=further.aliases,
                rivals=Rivals(_EMPTY_POOL, (), further.outdated, self._all_answers),
                records=tuple(hop.record.id for hop in latest) or (parent.record.id,),
                bridge=hops[0][1] if is_chain else None,
                passed_through=tuple(answer for _, answer in hops[1:-1] if is_chain),
                unwritten=(len(hops) - len(stored) if further.hops else 1) if is_chain else 0,
                kind=further.kind,
                case=id if len(further.questions) > 1 else "",
            )
            for number, question in enumerate(further.questions, start=1)
        ]
        is_current = all(sources for sources, _ in stored)
        return further.set + ("" if is_current else CONTRADICTED), None, probes

    def _chains(self) -> Iterator[tuple[object, Probe]]:
        groups = [group for group in self._standing.values() if group[0].fact.relation]
        about = defaultdict(list)
        for group in groups:
            about[folded(group[0].fact.subject)].append(group)
        for first, *others in groups:
            fact = first.fact
            seconds = about.get(folded(fact.answer), [])
            if folded(fact.answer) == folded(fact.subject):
                continue
            if not all(same_value(w.fact.answer, fact.answer) for w in others):
                through = sum(len(about.get(folded(w.fact.answer), ())) for w in (first, *others))
                self.left_out["Two-hop questions through a list of values, left out"] += through
                continue
            # Where Apple and apple both have facts, prefer the one that matches the value's case.
            seconds = [g for g in seconds if g[0].fact.subject == fact.answer] or seconds
            if (excess := len(seconds) - SECOND_HOPS) > 0:
                self.left_out[f"Two-hop questions past {SECOND_HOPS} a fact, left out"] += excess
            for group in islice(seconds, SECOND_HOPS):
                if any(folded(w.fact.answer) == folded(fact.subject) for w in group):
                    self.left_out[
                        "Two-hop questions that lead back to their subject, left out"
                    ] += 1
                    continue
                for second in group:
                    id = f"{first.record.id}/{second.record.id}"
                    probe = self._probe(id, _two_hop_question(fact, second.fact), second)
                    ids = first.record.id, second.record.id
                    key = _key(first.record), _key(second.record)
                    yield key, evolve(probe, records=ids, bridge=fact.answer, template="", kind="")


def _list_probe(probe: Probe, others: Sequence[Probe]) -> Probe:
    """Merge the probes for a key with a list of values into one that asks for them all."""
    records = dict.fromkeys(id for p in (probe, *others) for id in p.records)
    return evolve(probe, also=tuple(p.answer for p in others), records=tuple(records))


def _leak_counts(probes: Mapping[str, Sequence[Probe]]) -> Counter[str]:
    """Count questions that may be too easy. They are still asked, so a benchmark keeps its size."""
    trained = {words(probe.question) for probe in probes["recall"]}
    return Counter(
        {
            "Questions that name their own answer, which an echo may pass": sum(
                names(probe.question, probe.answer)
                for name, group in probes.items()
                for probe in group
                if name != "locality"
            ),
            "Paraphrases that are another record's trained question": sum(
                words(probe.question) in trained for probe in probes["paraphrase"]
            ),
        }
    )


def _two_hop_question(first: Fact, second: Fact) -> str:
    """The second fact's question, with its subject described through the first fact."""
    bridge = f"the {first.relation} of {first.subject}"
    before, *after = re.split(rf"(?<!\w){re.escape(second.subject)}(?!\w)", second.question)
    if len(after) == 1:
        return before + bridge + after[0]
    return f"What is the {second.relation} of {bridge}?"


def _askable(fact: Fact) -> bool:
    return bool(fact.question and fact.answer)


def _key(record: Record) -> Key | str:
    return record.key or record.id


def _folded(parts: Iterable[str]) -> Key:
    return tuple(map(folded, parts))
