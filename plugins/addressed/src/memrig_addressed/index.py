"""The written facts: the exact store, and the wordings of each key."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from memrig import InputError, Record, Register, RelationStore, Status, View, names, words
from memrig_addressed.answer_types import AnswerType, answer_type_of, is_figure
from memrig_addressed.names import Names, NLet, Spelling, spelling
from memrig_addressed.text import (
    ASKING,
    OPEN,
    PARTICLES,
    PREPOSITIONS,
    is_negated,
    is_opening,
    items,
    kinds,
)

Place = tuple[str, ...]
"""A key of the store."""
_SIGNS = re.compile(r"[-*/%]")
WORDINGS = 4
"""How many of a key's latest records contribute wordings."""


class Entry(NamedTuple):
    """The parts of a record that are kept."""

    id: str
    key: Sequence[str]
    subject: str
    relation: str
    value: str
    statement: str
    questions: Sequence[str]
    adds: bool = False

    @classmethod
    def of(cls, record: Record) -> "Entry":
        fact, key = record.triple, record.key or ("", record.id)
        if fact and words(fact.subject) and fact.object.strip():
            # An example may ask the other way round, and then the value is not its answer.
            questions = [ex.question for ex in record.examples if _gives(ex.reply, fact.object)]
            triple = fact.subject, fact.relation, fact.object
            return cls(record.id, key, *triple, record.text, questions, record.adds)
        replies = {example.reply for example in record.examples}
        if len(replies) != 1 or fact:
            raise InputError(
                f"addressed needs a subject with a word in it and a value, or else examples with "
                f"one reply, and {record.id!r} has neither"
            )
        # With no subject, only its own questions reach it.
        questions = [example.question for example in record.examples]
        return cls(record.id, key, "", "", replies.pop(), record.text, questions, record.adds)


class Relation(NamedTuple):
    """How a key is asked about, without its subject and its value."""

    wordings: tuple[tuple[str, ...], ...]
    """The open words of each wording."""
    asks: frozenset[str]
    """Which of who, where, when and how its questions use."""
    answer_types: frozenset[AnswerType]
    figure: bool
    """Whether its value is a number or a date."""
    name: str
    particles: frozenset[str]
    """The "for" of "works for"."""
    negated: bool
    opens: bool
    """Whether it was written as a sentence to finish, and not as a question."""

    @property
    def ends_in_preposition(self) -> bool:
        """If so, the subject does not own the relation: the "mother of" Bea is Bea's child."""
        return any(kind in PREPOSITIONS for _, kind in kinds(self.name)[-1:])


class FactIndex:
    def __init__(self, capacity: int | None = None, *, interrupted: bool = True) -> None:
        self.store, self.names = RelationStore(capacity), Names(interrupted=interrupted)
        self.relation_names = Names(interrupted=False)
        self.journal: dict[str, Entry] = {}
        """Replayed on forgetting, since that can bring back a record that was displaced."""
        self._about: dict[NLet, dict[Place, tuple[Spelling, ...]]] = defaultdict(dict)
        """Each name's keys, with the ways in which their records spell it."""
        self._spellings: dict[NLet, set[Spelling]] = {}
        self._recent: dict[Place, tuple[Entry, ...]] = {}
        self._asked: dict[tuple[str, ...], dict[Place, None]] = defaultdict(dict)
        self._relations: dict[Place, Relation] = {}
        self._registered: set[str] = set()
        self._subjects: dict[str, tuple[NLet, Spelling]] = {}

    def write(self, entry: Entry) -> None:
        place = tuple(entry.key)
        self.journal[entry.id] = entry
        self.store.write(place, entry.value, entry.id, adds=entry.adds)
        if place in self._recent and _topic(self.latest(place)) != _topic(entry):
            self._unlink(place)
        self._recent[place] = (*self._recent.get(place, ()), entry)[-WORDINGS:]
        self._relations.pop(place, None)
        self._spellings.clear()
        for question in filter(None, map(_verbatim, entry.questions)):
            self._asked[question].pop(place, None)
            self._asked[question][place] = None
        if entry.relation not in self._registered:
            self._registered.add(entry.relation)
            self.relation_names.register(items(entry.relation))
        if entry.subject not in self._subjects:
            subject = items(entry.subject)
            self._subjects[entry.subject] = self.names.register(subject), spelling(subject)
        name, typed = self._subjects[entry.subject]
        if name:
            self._about[name][place] = tuple({*self._about[name].pop(place, ()), typed})

    def _unlink(self, place: Place) -> None:
        """Drops a key's old subject and questions, once it is reused for another fact."""
        self._about[self.names.find(items(self.subject(place)))].pop(place, None)
        for places in self._asked.values():
            places.pop(place, None)
        del self._recent[place]

    def relation(self, place: Place) -> Relation:
        """Worked out when it is first wanted, since most keys are never asked about."""
        if place not in self._relations:
            self._relations[place] = _relation_of(self._recent[place])
        return self._relations[place]

    def read(self, place: Place, view: View = View.CURRENT) -> Register:
        """A value from when the key had another subject or relation is not a previous value."""
        register = self.store.read(place, view)
        previous = register.assertion if view is View.PREVIOUS else None
        if previous and _topic(self.journal[previous.record]) != _topic(self.latest(place)):
            return Register(Status.ABSENT)
        return register

    def about(self, name: NLet, typed: Spelling = ()) -> list[Place]:
        """A name's keys, latest first. Apple is not apple if both are stored. O- is never O."""
        stored = [*reversed(self._about.get(name, {}).items())]
        exact = [place for place, spellings in stored if typed in spellings]
        return exact or [
            place
            for place, spellings in stored
            if not typed or any(_signs(typed) == _signs(other) for other in spellings)
        ]

    def next_hops(self, place: Place) -> list[Place]:
        """The keys whose subject is this one's value."""
        stored = self.store.read(place).assertion
        if stored is None or stored.beside:  # it is unclear which value of a list is meant
            return []
        return self.about(self.names.find(value := items(stored.value)), spelling(value))

    def asked(self, question: str) -> Place | None:
        """The key written with this question, unless its spelling is another subject's."""
        for place in reversed(self._asked.get(_verbatim(question), {})):
            name = self.names.find(items(self.subject(place)))
            if name not in self._spellings:
                self._spellings[name] = set().union(*self._about.get(name, {}).values())
            text = items(question) if len(self._spellings[name]) > 1 else []
            mentions = [m for m in self.names.within(text) if m.name == name]
            if not mentions or any(place in self.about(name, m.spelling(text)) for m in mentions):
                return place
        return None

    def latest(self, place: Place) -> Entry:
        return self._recent[place][-1]

    def subject(self, place: Place) -> str:
        return self.latest(place).subject

    def label(self, place: Place) -> str:
        """How the key is shown in a trace."""
        entry = self.latest(place)
        return " / ".join(
            filter(None, (entry.subject, entry.relation or next(iter(entry.questions), "")))
        )


def _signs(name: Spelling) -> list[str]:
    return [word[-1] for word in name if word[-1] in "+-#"]


def _gives(reply: str, value: str) -> bool:
    return value in reply or names(reply, value)


def _topic(entry: Entry) -> tuple[tuple[str, ...], ...]:
    return words(entry.subject), words(entry.relation)


def _verbatim(question: str) -> tuple[str, ...]:
    """The words and the arithmetic signs, so that 5-3 is not 5*3."""
    return (*words(question), *_SIGNS.findall(question))


def _relation_of(entries: Sequence[Entry]) -> Relation:
    wordings, asks, answer_types = [], set[str](), set[AnswerType | None]()
    for entry in entries:
        subject, stated = words(entry.subject), _without(kinds(entry.statement), words(entry.value))
        questions = [_without(kinds(q), subject) for q in entry.questions]
        phrases = [kinds(entry.relation), *questions]
        wordings += [
            tuple({word: None for word, kind in phrase if kind in OPEN})
            for phrase in (*phrases, _without(stated, subject))
        ]
        asks.update(kind for phrase in questions for _, kind in phrase)
        answer_types.update(map(answer_type_of, phrases))
    return Relation(
        wordings=tuple(dict.fromkeys(filter(None, wordings))),
        asks=frozenset(ASKING) & asks,
        answer_types=frozenset(answer_type for answer_type in answer_types if answer_type),
        figure=is_figure(words(entries[-1].value)),
        name=entries[-1].relation,
        particles=frozenset(word for word, kind in phrases[0] if kind in PARTICLES),
        negated=is_negated(word for phrase in phrases for word, _ in phrase),
        opens=any(is_opening(q) for entry in entries for q in entry.questions),
    )


def _without(text: list[tuple[str, str]], name: tuple[str, ...]) -> list[tuple[str, str]]:
    """Removes only the name's last occurrence. Elsewhere its words may mean something else."""
    text_words = tuple(word for word, _ in text)
    for start in reversed(range(len(text_words) - len(name) + 1)):
        if text_words[start : start + len(name)] == name:
            return text[:start] + text[start + len(name) :]
    return [pair for pair in text if pair[0] not in name]
