"""Parsed statements in a store: what is written, what is read, and whose fault a miss is."""

from collections.abc import Hashable, Sequence

from attrs import field, frozen

from memrig import Record, Register, RelationStore, Status, View, words
from memrig_aerm.parse import QUESTION, STATEMENT, Parse, Tag, Trigger
from memrig_aerm.routes import Route, atom

BOTH = View.CURRENT, View.PREVIOUS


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
        """No answer comes from it. Forgetting a record can bring back one that it displaced."""
        self.conflicts: list[str] = []
        self._places: dict[str, Hashable] = {}

    def write(self, id: str, parse: Parse) -> None:
        self.journal[id] = parse
        # Any three words can be given the roles, and small talk must not overwrite a fact.
        states = parse.sure or parse.trigger in (Trigger.WRITE, Trigger.CORRECT)
        if states and len(parse.spans) == len(STATEMENT):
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
            for view in BOTH
        ]

    def blame(self, record: Record, history: Sequence[Record], key: Key | None) -> str | None:
        """The first cause wins, so a name that both sides got wrong counts against the query."""
        if key is None:
            return "query entity"
        if any(each.assertion and each.assertion.record == record.id for each in self.read(key)):
            return None if self._stored_rightly(record) else "wrong value"
        if key.place != self._places.get(record.id):
            return _misformed(key.parse, record)
        if self.store.read(key.place).status is Status.EVICTED:
            return "eviction"
        # The record is in another register than it should be if any statement went astray.
        here = {id for id, place in self._places.items() if place == key.place}
        if here != {each.id for each in history}:
            return "write key"
        return "trigger" if all(map(self._stored_rightly, history)) else "wrong value"

    def _stored_rightly(self, record: Record) -> bool:
        stored = self.journal[record.id][Tag.VALUE]
        return not record.triple or words(stored) == words(record.triple.object)


def _misformed(question: Parse, record: Record) -> str:
    if not record.triple:
        return "address"
    for role, right in zip(QUESTION, (record.triple.subject, record.triple.relation), strict=True):
        if atom(question[role], role) != atom(right, role):
            return f"query {role.name.lower()}"
    return "write key"
