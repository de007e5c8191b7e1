"""The written records: the exact store, and their keys by subject, question and word."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import regex

from memrig import Record, Register, RelationStore, Status, View, names, wordings, words
from memrig_addressed.names import Name, Names, name_of
from memrig_addressed.text import keys, split

Place = tuple[str, ...]
"""A key of the store."""
Spelling = tuple[str, ...]
COMMON = 500
"""A word of more records than this is not searched for."""
_PUNCTUATED = regex.compile(
    r"\b\p{Lu}\w*+(?:(?<!\d)[-'\N{RIGHT SINGLE QUOTATION MARK}](?!s\b)\w++)+"
)
_SIGNS = regex.compile(r"[-*/%]")


class Entry(NamedTuple):
    """The parts of a record that are kept. A note has no subject, and may have no value."""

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
        value = replies.pop() if len(replies) == 1 else ""
        questions = [example.question for example in record.examples]
        return cls(record.id, key, "", "", value, record.text, questions, record.adds)

    @property
    def wordings(self) -> list[str]:
        return wordings(self.statement, self.questions, self.subject, self.value)


class Index:
    def __init__(self, capacity: int | None = None) -> None:
        self.store, self.names = RelationStore(capacity), Names()
        self.entries: dict[str, Entry] = {}
        self.latest: dict[Place, Entry] = {}
        self.notes: dict[Place, int] = {}
        """With each one's number in the order of writing."""
        self.relations: dict[str, dict[Place, None]] = defaultdict(dict)
        self._about: dict[Name, dict[Place, set[Spelling]]] = defaultdict(dict)
        self._asked: dict[tuple[str, ...], dict[Place, None]] = defaultdict(dict)
        self._questions: dict[Place, set[tuple[str, ...]]] = defaultdict(set)
        self._with_word: dict[str, list[Place]] = defaultdict(list)
        self._punctuated: dict[str, dict[tuple[str, ...], str]] = defaultdict(dict)
        self._subjects: dict[str, tuple[Name, Spelling]] = {}

    def write(self, entry: Entry) -> None:
        place = tuple(entry.key)
        self.store.write(place, entry.value or entry.statement, entry.id, adds=entry.adds)
        if place in self.latest and _topic(self.latest[place]) != _topic(entry):
            self._unlink(place)
        self.entries[entry.id] = self.latest[place] = entry
        for question in filter(None, map(_verbatim, entry.questions)):
            self._asked[question].pop(place, None)
            self._asked[question][place] = None
            self._questions[place].add(question)
        for word in set(keys(f"{entry.subject} {entry.statement}")):
            self._with_word[word].append(place)
        for spelling in _PUNCTUATED.findall(entry.subject or entry.statement):
            self._punctuated["".join(keys(spelling))][keys(spelling)] = spelling
        if not entry.subject:
            self.notes[place] = len(self.entries)
            return
        if entry.subject not in self._subjects:
            parts = self.names.add(entry.subject)
            self._subjects[entry.subject] = name_of(parts), tuple(word.typed for word in parts)
        name, spelling = self._subjects[entry.subject]
        self._about[name][place] = self._about[name].pop(place, set()) | {spelling}
        if entry.relation:
            self.relations[entry.relation][place] = None

    def _unlink(self, place: Place) -> None:
        """Drops a key's old subject and questions, once it is reused for another fact."""
        old = self.latest[place]
        self._about[self.name(place)].pop(place, None)
        self.notes.pop(place, None)
        for question in self._questions.pop(place, ()):
            self._asked[question].pop(place, None)
        self.relations.get(old.relation, {}).pop(place, None)

    def name(self, place: Place) -> Name:
        return self._subjects.get(self.latest[place].subject, ((), ()))[0]

    def read(self, place: Place, view: View = View.CURRENT) -> Register:
        """A value from when the key had another subject or relation is not a previous value."""
        register = self.store.read(place, view)
        previous = register.assertion if view is View.PREVIOUS else None
        if previous and _topic(self.entries[previous.record]) != _topic(self.latest[place]):
            return Register(Status.ABSENT)
        return register

    def held(self, place: Place, view: View = View.CURRENT) -> list[Entry]:
        stored = self.read(place, view).assertion
        return [self.entries[member.record] for member in stored.all] if stored else []

    def about(self, name: Name, typed: Spelling = ()) -> list[Place]:
        """A name's keys, latest first. If both are stored, Apple is not apple, nor Peña Pena."""
        stored, lower = [*reversed(self._about.get(name, {}).items())], " ".join(typed).lower()
        return (
            [place for place, spelt in stored if typed in spelt]
            or [place for place, spelt in stored if lower in (" ".join(s).lower() for s in spelt)]
            or [place for place, _ in stored]
        )

    def next_hops(self, place: Place) -> list[Place]:
        """The keys whose subject is this one's value. A list leads nowhere."""
        if len(held := self.held(place)) != 1:
            return []
        parts = split(held[0].value)
        return self.about(name_of(parts), tuple(word.typed for word in parts))

    def asked(self, question: str) -> list[Place]:
        """The keys that were written with this very question, latest first."""
        return [*reversed(self._asked.get(_verbatim(question), {}))]

    def punctuated(self, word: str) -> str | None:
        """O'Dowd for odowd and KX-40 for kx40, unless the records spell it in a second way."""
        spellings = [*self._punctuated.get(word, {}).values()]
        return spellings[0] if len(spellings) == 1 and word not in self._with_word else None

    def rarity(self, word: str) -> float:
        """Its inverse document frequency."""
        return math.log((len(self.entries) + 1) / (len(self._with_word.get(word, ())) + 0.5))

    def sharing_words(self, asked: set[str], count: int) -> list[Place]:
        """The keys that share the most with these words, by rarity."""
        scores: Counter[Place] = Counter()
        for word in sorted(asked):
            if len(places := self._with_word.get(word, [])) <= COMMON:
                scores.update(dict.fromkeys(reversed(places), self.rarity(word)))
        return [place for place, _ in scores.most_common(count)]

    def label(self, place: Place) -> str:
        """How the key is shown in a trace."""
        entry = self.latest[place]
        parts = entry.subject, entry.relation or next(iter(entry.questions), "")
        return " / ".join(filter(None, parts)) or entry.id


def _gives(reply: str, value: str) -> bool:
    return value in reply or names(reply, value)


def _topic(entry: Entry) -> tuple[tuple[str, ...], ...]:
    return words(entry.subject), words(entry.relation)


def _verbatim(question: str) -> tuple[str, ...]:
    """The words and the arithmetic signs, so that 5-3 is not 5*3."""
    return (*words(question), *_SIGNS.findall(question))
