"""What has been written: the exact store, and how each of its keys was worded."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

from memrig import InputError, Record, Register, RelationStore, Status, View, names, words
from memrig_addressed.names import Names, NLet, Spelling, spelling
from memrig_addressed.sorts import Sort, is_figure, sort_of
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
WORDINGS = 4
"""How many of a key's latest records lend it their wording."""


class Entry(NamedTuple):
    """All that is taken from a record."""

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
            questions = [e.question for e in record.examples if _gives(e.reply, fact.object)]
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
    """The open words of each."""
    asks: frozenset[str]
    """Which of who, where, when and how its questions use."""
    sorts: frozenset[Sort]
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
        """Then the subject does not own it: the "mother of" Bea is Bea's child."""
        return any(kind in PREPOSITIONS for _, kind in kinds(self.name)[-1:])


class FactIndex:
    def __init__(self, capacity: int | None = None, *, interrupted: bool = True) -> None:
        self.store, self.names = RelationStore(capacity), Names(interrupted=interrupted)
        self.relation_names = Names(interrupted=False)
        self.journal: dict[str, Entry] = {}
        """Forgetting writes it again, since that can bring back a record that was displaced."""
        self._about: dict[NLet, dict[Place, tuple[Spelling, ...]]] = defaultdict(dict)
        """Each name's keys, with the ways in which their records spell it."""
        self._told: dict[Place, deque[Entry]] = defaultdict(lambda: deque(maxlen=WORDINGS))
        self._asked: dict[tuple[str, ...], dict[Place, None]] = defaultdict(dict)
        self.relations: dict[Place, Relation] = {}
        self._distinct: dict[Relation, Relation] = {}

    def write(self, entry: Entry) -> None:
        place = tuple(entry.key)
        self.journal[entry.id] = entry
        self.store.write(place, entry.value, entry.id, adds=entry.adds)
        if place in self._told and _topic(self.latest(place)) != _topic(entry):
            self._disown(place)
        self._told[place].append(entry)
        relation = _worded(self._told[place])
        self.relations[place] = self._distinct.setdefault(relation, relation)
        for question in filter(None, map(_verbatim, entry.questions)):
            self._asked[question].pop(place, None)
            self._asked[question][place] = None
        self.relation_names.register(items(entry.relation))
        if name := self.names.register(subject := items(entry.subject)):
            self._about[name][place] = tuple({*self._about[name].pop(place, ()), spelling(subject)})

    def _disown(self, place: Place) -> None:
        """The key is about something else now."""
        self._about[self.names.find(items(self.subject(place)))].pop(place, None)
        for places in self._asked.values():
            places.pop(place, None)
        self._told[place].clear()

    def read(self, place: Place, view: View = View.CURRENT) -> Register:
        """What a key held while it was about something else is no previous value."""
        found = self.store.read(place, view)
        held = found.assertion if view is View.PREVIOUS else None
        if held and _topic(self.journal[held.record]) != _topic(self.latest(place)):
            return Register(Status.ABSENT)
        return found

    def about(self, name: NLet, typed: Spelling = ()) -> list[Place]:
        """The latest first. Apple is not apple if both are stored, and O- is never O."""
        held = [*reversed(self._about.get(name, {}).items())]
        exact = [place for place, spellings in held if typed in spellings]
        return exact or [
            place
            for place, spellings in held
            if not typed or any(_signs(typed) == _signs(each) for each in spellings)
        ]

    def onward(self, place: Place) -> list[Place]:
        """The keys whose subject is this one's value."""
        held = self.store.read(place).assertion
        if held is None or held.beside:  # which of a list's values is meant cannot be told
            return []
        return self.about(self.names.find(value := items(held.value)), spelling(value))

    def asked(self, question: str) -> Place | None:
        """The key that was written with this question, unless it spells another's subject."""
        for place in reversed(self._asked.get(_verbatim(question), {})):
            name, text = self.names.find(items(self.subject(place))), []
            if len({e for spellings in self._about.get(name, {}).values() for e in spellings}) > 1:
                text = items(question)
            mentions = [each for each in self.names.within(text) if each.name == name]
            if not mentions or any(place in self.about(name, e.spelling(text)) for e in mentions):
                return place
        return None

    def latest(self, place: Place) -> Entry:
        return self._told[place][-1]

    def subject(self, place: Place) -> str:
        return self.latest(place).subject

    def label(self, place: Place) -> str:
        """For a trace."""
        entry = self.latest(place)
        return " / ".join(
            filter(None, (entry.subject, entry.relation or next(iter(entry.questions), "")))
        )


def _signs(name: Spelling) -> list[str]:
    return [word[-1] for word in name if word[-1] in "+-#"]


def _gives(reply: str, value: str) -> bool:
    return names(reply, value) or value in reply


def _topic(entry: Entry) -> tuple[tuple[str, ...], ...]:
    return words(entry.subject), words(entry.relation)


def _verbatim(question: str) -> tuple[str, ...]:
    """With the signs that are no words, so that 5-3 is not 5*3."""
    return (*words(question), *(char for char in question if char in "-*/%"))


def _worded(entries: Sequence[Entry]) -> Relation:
    wordings, asks, sorts = [], set[str](), set[Sort | None]()
    for entry in entries:
        subject, stated = words(entry.subject), _without(kinds(entry.statement), words(entry.value))
        asked = [_without(kinds(each), subject) for each in entry.questions]
        own = [kinds(entry.relation), *asked]
        wordings += [
            tuple({word: None for word, kind in each if kind in OPEN})
            for each in (*own, _without(stated, subject))
        ]
        asks.update(kind for each in asked for _, kind in each)
        sorts.update(map(sort_of, own))
    return Relation(
        wordings=tuple(dict.fromkeys(filter(None, wordings))),
        asks=frozenset(ASKING) & asks,
        sorts=frozenset(each for each in sorts if each),
        figure=is_figure(words(entries[-1].value)),
        name=entries[-1].relation,
        particles=frozenset(word for word, kind in own[0] if kind in PARTICLES),
        negated=is_negated(word for each in own for word, _ in each),
        opens=any(is_opening(each) for entry in entries for each in entry.questions),
    )


def _without(text: list[tuple[str, str]], name: tuple[str, ...]) -> list[tuple[str, str]]:
    """Less the last place where the name stands, since its words may do other work elsewhere."""
    own = tuple(word for word, _ in text)
    for start in reversed(range(len(own) - len(name) + 1)):
        if own[start : start + len(name)] == name:
            return text[:start] + text[start + len(name) :]
    return [each for each in text if each[0] not in name]
