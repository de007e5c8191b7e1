"""From a prompt to a plan: the keys to read, and whether their values are what is asked for."""

import math
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import lru_cache, partial
from typing import NamedTuple

import regex

from memrig import Classifier, View, names, without_names, words
from memrig_addressed import renaming
from memrig_addressed.extraction import value_in
from memrig_addressed.index import Place
from memrig_addressed.intents import Intent, Intents, intents_of
from memrig_addressed.names import Mention, Name
from memrig_addressed.scoring import Scorer, encoder_odds, shortlist
from memrig_addressed.search import SUBJECT, Candidate, Kind, Search
from memrig_addressed.text import Typed, masked, sentences

SENTENCES = 6
"""Of a long prompt, so many at each end are addressed."""
SUBJECTS = 4
"""The most that are searched for one sentence."""
LIKELY, SURE = 0.5, 0.9
AS_GOOD = 1.5
"""Notes have no key, so one within these log-odds of the best may be its correction."""
_QUESTION = regex.compile(r"[?？؟][\p{Pe}\p{Pf}\"']*\s*$")  # noqa: RUF001


class Use(Enum):
    VALUES = auto()  # the reader gives the values
    RECORDS = auto()  # the model gets the records in its prompt
    VERDICT = auto()  # the same, for a question that takes yes or no


class Key(NamedTuple):
    place: Place
    view: View = View.CURRENT
    part: str = ""
    """Of a note, the words that are asked for."""


class Plan(NamedTuple):
    chains: tuple[tuple[Key, ...], ...]
    """One for each thing that is asked. With none, the reply is an abstention."""
    use: Use
    claim: str = ""
    """The prompt, where it wants a verdict."""


class Sentence(NamedTuple):
    text: str
    intents: Intents
    asks: bool
    named: bool
    """Whether it is about a stored subject."""
    candidates: list[Candidate]


class Addresser:
    """For one state of the memory. Each prompt is addressed alone, whatever its batch."""

    def __init__(
        self,
        search: Search,
        scorer: Scorer,
        intents: Classifier,
        extractor: Classifier | None = None,
        *,
        abstain: bool = False,
    ) -> None:
        self.search, self.index, self.scorer, self._abstain = search, search.index, scorer, abstain
        self._intents, self._extractor = partial(intents_of, intents), extractor
        self._relation_words = set(words(" ".join(self.index.relations)))
        self.plan = lru_cache(4096)(self._plan)

    def _plan(self, prompt: str) -> Plan | None:
        try:
            mentions = self.mentions(text := renaming.punctuated(self.search, prompt))
            plan = self._written_with(prompt, mentions) or self._by_meaning(text, mentions)
            plan = plan or self._by_other_name(text)
            return plan._replace(claim=prompt) if plan and plan.use is Use.VERDICT else plan
        finally:
            self.search.finish()

    def mentions(self, prompt: str) -> list[Mention]:
        return self.index.names.within(Typed(prompt, self.search.kind), self._relation_words)

    def _written_with(self, prompt: str, mentions: Sequence[Mention]) -> Plan | None:
        """A record's own question needs no helper, unless its spelling is another subject's."""
        for place in self.index.asked(prompt):
            name = words(" ".join(self.index.name(place)))
            alike = [mention for mention in mentions if words(" ".join(mention.name)) == name]
            if not alike or any(place in self.index.about(m.name, m.spelling) for m in alike):
                use = Use.VALUES if self.index.latest[place].value else Use.RECORDS
                return Plan(((Key(place),),), use)
        return None

    def sentences(self, prompt: str, mentions: Sequence[Mention]) -> Iterator[Sentence]:
        """None at all if the prompt has nothing to do with the memory."""
        unbroken = [*(m.span for m in mentions), *Typed(prompt, self.search.kind).titles()]
        spans, parts, about = sentences(prompt, unbroken), [], list[Name]()
        for start, end in dict.fromkeys(spans[:SENTENCES] + spans[-SENTENCES:]):
            text = Typed(prompt[start:end], self.search.kind)
            own = [m.moved(-start) for m in mentions if start <= m.span[0] < end]
            about = text.names or about
            parts.append((text, own, self.search.others(text, own, about)))
        if not any(own or others for _, own, others in parts):
            return
        shown = [masked(text.text, [m.span for m in own[:1]], SUBJECT) for text, own, _ in parts]
        subject: list[Mention] = []
        for (text, own, others), intents in zip(parts, self._intents(shown), strict=True):
            asks = intents[Intent.REMARK] < LIKELY or bool(_QUESTION.search(text.text))
            follows = asks and not own and not text.names  # "I met Ada. Where does she live?"
            carried = [] if text.names else subject[:1]
            subject = [*{m.name: m for m in own}.values()][:SUBJECTS] or carried
            candidates = [
                candidate
                for mention in (subject if own or follows else [])
                for candidate in self.search.paths(text.text, mention, own)
            ]
            if asks or own or len(parts) == 1:
                # "Who is Bo's boss?" does not ask whose boss Bo is.
                forward = own and intents[Intent.REVERSE] < LIKELY
                candidates += [c for c in others if not (forward and c.by_value)]
            named = bool(own or (follows and subject))
            yield Sentence(text.text, intents, asks, named, shortlist(candidates, intents))

    def _by_meaning(self, prompt: str, mentions: Sequence[Mention]) -> Plan | None:
        parts = list(self.sentences(prompt, mentions))
        verdict, task = (
            max((part.intents[intent] for part in parts), default=0.0)
            for intent in (Intent.VERDICT, Intent.TASK)
        )
        use = Use.VERDICT if verdict > LIKELY else Use.RECORDS if task > LIKELY else Use.VALUES
        hits = [(part, *hit) for part in parts for hit in self._chosen(part, use)]
        questions = [part for part in parts if _QUESTION.search(part.text)]
        if use is Use.VALUES:
            hits = [hit for hit in hits if hit[0].asks] or ([] if questions else hits)
        if not hits:
            abstains = self._abstain and any(part.named and part.asks for part in parts)
            return Plan((), use) if abstains and use is Use.VALUES else None
        chains = tuple(dict.fromkeys(self._chain(*hit) for hit in hits))
        # A prompt that has the value already wants something else, such as a choice.
        given = any(self._has_value(prompt, chain[-1]) for chain in chains)
        answered = [part for part, _, answers in hits if answers]
        in_part = len(answered) < len(hits) or any(q.named and q not in answered for q in questions)
        valued = all(key.part or self.index.latest[key.place].value for *_, key in chains)
        if use is Use.VALUES and (given or in_part or not valued):
            use = Use.RECORDS
        return Plan(chains, use)

    def _by_other_name(self, prompt: str) -> Plan | None:
        ranker = self.scorer.ranker if self.index.notes else None
        if ranker and (found := renaming.by_note(self.search, ranker, prompt)):
            place, renamed = found
            if (plan := self._by_meaning(renamed, self.mentions(renamed))) and plan.chains:
                return plan._replace(chains=tuple((Key(place), *chain) for chain in plan.chains))
        return None

    def _chosen(self, part: Sentence, use: Use) -> list[tuple[Candidate, bool]]:
        """The records to read, and whether each one's value answers the sentence."""
        intents, ranked = part.intents, part.candidates
        near = [c for c in ranked[:1] if encoder_odds(c, intents) >= self.scorer.threshold]
        if use is not Use.VALUES:  # a record need not answer a claim or a task, only bear on it
            claimed = [c for c in ranked if self._has_value(part.text, Key(c.path[-1]))]
            bearing = near + claimed[:1] or self.scorer.passing(ranked, intents)
            return [(candidate, False) for candidate in bearing]
        notes = any(not self.index.latest[c.path[-1]].value for c in ranked[:1])
        several = intents[Intent.SEVERAL] > LIKELY
        passed = self.scorer.passing(ranked, intents, math.inf if several else AS_GOOD * notes)
        if not passed:  # the model may know a further hop
            return [(candidate, False) for candidate in near if intents[Intent.FURTHER] > SURE]
        if len(passed) > 1:
            passed.sort(key=lambda candidate: self.index.notes.get(candidate.path[-1], 0))
            return [(candidate, False) for candidate in passed]
        best = passed[0]
        if not self.index.latest[best.path[-1]].value:  # a note, of which a part may be asked for
            return [(best, not several)]
        # "Whose boss is Bo?" has the words of Bo's own boss, and does not ask for it.
        alike = best.kind is Kind.FACT and best.mentioned and intents[Intent.REVERSE] > SURE
        turned = best.by_value or alike
        more = intents[Intent.SEVERAL] + intents[Intent.FURTHER] * (len(best.path) == 1)
        short = best.kind is Kind.FACT and more > SURE  # it may answer only part
        return [(best, not (turned or short))]

    def _has_value(self, text: str, key: Key) -> bool:
        held = self.index.held(key.place, key.view)
        return any(names(without_names(text, [entry.subject], ""), entry.value) for entry in held)

    def _chain(self, part: Sentence, candidate: Candidate, answers: bool) -> tuple[Key, ...]:
        """A question seldom asks for a previous value where there is none, so that needs more."""
        *earlier, last = candidate.path
        if answers and self._extractor and not (note := self.index.latest[last]).value:
            return (Key(last, part=value_in(self._extractor, part.text, note.statement)),)
        needed = LIKELY if self.index.held(last, View.PREVIOUS) else SURE
        previous = part.intents[Intent.PREVIOUS] > needed and self._is_present(last)
        return *map(Key, earlier), Key(last, View.PREVIOUS if previous else View.CURRENT)

    def _is_present(self, place: Place) -> bool:
        """False for a record that is itself about the past, as a former job is, and for a note."""
        entry = self.index.latest[place]
        text = without_names(next(iter(entry.questions), entry.statement), [entry.subject], SUBJECT)
        return bool(entry.value) and self._intents([text])[0][Intent.PREVIOUS] <= LIKELY
