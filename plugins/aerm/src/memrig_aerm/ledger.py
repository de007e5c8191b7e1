"""Writes parsed statements to a store, reads them back, and finds the cause of a miss."""

from collections.abc import Hashable, Sequence

from attrs import field, frozen

from memrig import Record, Register, RelationStore, Status, View, words
from memrig_aerm.parse import QUESTION, STATEMENT, Parse, Tag, Trigger
from memrig_aerm.routes import Route, atom

BOTH_VIEWS = View.CURRENT, View.PREVIOUS


@frozen
class Key:
    place: Hashable
    views: tuple[View, ...]
    """The registers to read."""
    parse: Parse = field(eq=False)

    def __str__(self) -> str:
        parts = (
            self.parse[Tag.ENTITY],
            self.parse[Tag.RELATION],
            " and ".join(self.views) or "no read",
        )
        return " / ".join(parts)


class Ledger:
    def __init__(self, route: Route, store: RelationStore) -> None:
        self.route, self.store = route, store
        self.journal: dict[str, Parse] = {}
        """All parses. Never used to answer, but forgetting a record can restore one it evicted."""
        self.conflicts: list[str] = []
        self._places: dict[str, Hashable] = {}

    def write(self, id: str, parse: Parse) -> None:
        self.journal[id] = parse
        # Decoding assigns the roles to any three words, and small talk must not overwrite a fact.
        is_statement = parse.sure or parse.trigger in (Trigger.WRITE, Trigger.CORRECT)
        if is_statement and len(parse.spans) == len(STATEMENT):
            self._places[id] = place = self.route.write(parse)
            correction = parse.trigger is Trigger.CORRECT
            if self.store.write(place, parse[Tag.VALUE], id, correction=correction).conflict:
                self.conflicts.append(id)

    def unstored(self) -> list[str]:
        return [id for id in self.journal if id not in self._places]

    def locate(self, id: str) -> Key | None:
        if id not in self._places:
            return None
        place = self._places[id]
        previous = self.store.read(place, View.PREVIOUS).assertion
        view = View.PREVIOUS if previous and previous.record == id else View.CURRENT
        return Key(place, (view,), self.journal[id])

    def read(self, key: Key | None) -> list[Register]:
        """The current register and the previous one."""
        return [
            self.store.read(key.place, view) if key and view in key.views else Register(Status.NONE)
            for view in BOTH_VIEWS
        ]

    def blame(self, record: Record, history: Sequence[Record], key: Key | None) -> str | None:
        """The first cause that applies, so a name that is wrong on both sides blames the query."""
        if key is None:
            return "query entity"
        if any(r.assertion and r.assertion.record == record.id for r in self.read(key)):
            return None if self._value_is_correct(record) else "wrong value"
        if key.place != self._places.get(record.id):
            return _key_mismatch_cause(key.parse, record)
        if self.store.read(key.place).status is Status.EVICTED:
            return "eviction"
        # One statement stored under the wrong key can leave the record in the wrong register.
        ids_at_key = {id for id, place in self._places.items() if place == key.place}
        if ids_at_key != {statement.id for statement in history}:
            return "write key"
        return "trigger" if all(map(self._value_is_correct, history)) else "wrong value"

    def _value_is_correct(self, record: Record) -> bool:
        stored = self.journal[record.id][Tag.VALUE]
        return not record.triple or words(stored) == words(record.triple.object)


def _key_mismatch_cause(question: Parse, record: Record) -> str:
    if not record.triple:
        return "address"
    for role, gold in zip(QUESTION, (record.triple.subject, record.triple.relation), strict=True):
        if atom(question[role], role) != atom(gold, role):
            return f"query {role.name.lower()}"
    return "write key"
