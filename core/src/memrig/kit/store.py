"""An exact key-value store that keeps each key's current value and its recent history."""

import hashlib
from collections.abc import Hashable
from enum import StrEnum

from attrs import define, frozen

from memrig.spec.keys import same_value
from memrig.spec.queries import Status

STASH = 8
CHAIN = 8


class View(StrEnum):
    """Which of a key's values `RelationStore.read` returns.

    Example:
        >>> store = RelationStore()
        >>> _ = store.write("river", "Tull", "a"), store.write("river", "Brannock", "b")
        >>> store.read("river", View.PREVIOUS).assertion.value
        'Tull'
    """

    CURRENT = "current"
    PREVIOUS = "previous"  # the last value that differs from the current one
    PREVIOUS_ASSERTION = "previous assertion"  # the write before the last, even of the same value
    INITIAL = "initial"


@frozen
class Assertion:
    value: str
    record: str
    version: int
    """Counts the key's writes from 1, including repeats of a value."""
    conflict: bool
    """True if it changed the value without being marked as a correction."""
    beside: tuple["Assertion", ...] = ()
    """The earlier assertions that it adds to, where a key has a list of values."""

    @property
    def all(self) -> tuple["Assertion", ...]:
        return (*self.beside, self)


@frozen
class Register:
    """The result of `RelationStore.read`.

    Args:
        status: `HIT`, `ABSENT` or `EVICTED`.
        assertion: On a hit, the `value` with its `record` id and `version`.

    Example:
        >>> RelationStore().read("river") == Register(Status.ABSENT)
        True
    """

    status: Status
    assertion: Assertion | None = None


@define
class _Entry:
    key: Hashable
    chain: list[Assertion]
    """The latest assertions, oldest first."""
    previous: Assertion | None = None
    """The last different value. Kept outside the chain, so that repeats cannot push it out."""
    written: int = 0


class RelationStore:
    """An exact key-value store with a history for each key. Reading changes nothing.

    With a capacity, a key goes in one of two hashed slots or in a small overflow stash. When all
    are taken, it evicts the less recently written of the two. Whole keys are compared, so keys that
    collide are never confused.

    Args:
        capacity: The number of hashed slots. None is unbounded.
        chain: How many of a key's latest writes are kept.

    Example:
        >>> store = RelationStore()
        >>> _ = store.write(("Orvane", "river"), "Tull", record="a")
        >>> store.read(("Orvane", "river")).assertion.value
        'Tull'
    """

    def __init__(self, capacity: int | None = None, chain: int = CHAIN) -> None:
        self.capacity, self._chain = capacity, chain
        self._entries: dict[Hashable, _Entry] = {}
        self._slots: dict[int, _Entry] = {}
        self._stashed = self._writes = 0
        self.evicted: dict[Hashable, str] = {}
        """For each evicted key, the id of the record whose write evicted it."""

    def __len__(self) -> int:
        return len(self._entries)

    def write(
        self,
        key: Hashable,
        value: str,
        record: str,
        *,
        correction: bool = False,
        adds: bool = False,
    ) -> Assertion:
        entry = self._entries.get(key) or self._admit(key, record)
        last = entry.chain[-1] if entry.chain else None
        existing = last.all if last else ()
        changed = not adds and any(not same_value(old.value, value) for old in existing)
        if changed:
            entry.previous = last
        version = last.version + 1 if last else 1
        conflict = changed and not correction
        entry.chain.append(Assertion(value, record, version, conflict, existing if adds else ()))
        del entry.chain[: -self._chain]
        self._writes += 1
        entry.written = self._writes
        return entry.chain[-1]

    def read(self, key: Hashable, view: View = View.CURRENT) -> Register:
        if (entry := self._entries.get(key)) is None:
            return Register(Status.EVICTED if key in self.evicted else Status.ABSENT)
        if view is View.PREVIOUS:
            return Register(Status.HIT if entry.previous else Status.ABSENT, entry.previous)
        latest = entry.chain[-1].version
        wanted = {View.CURRENT: latest, View.PREVIOUS_ASSERTION: latest - 1, View.INITIAL: 1}[view]
        if wanted < entry.chain[0].version:
            return Register(Status.EVICTED if wanted else Status.ABSENT)
        return Register(Status.HIT, entry.chain[wanted - entry.chain[0].version])

    def candidates(self, key: Hashable) -> tuple[int, int]:
        """The key's two slots. Uses BLAKE2, since `hash` of a string varies between processes."""
        assert self.capacity is not None
        digest = hashlib.blake2b(ascii(key).encode(), digest_size=16).digest()
        return int.from_bytes(digest[:8]) % self.capacity, int.from_bytes(
            digest[8:]
        ) % self.capacity

    def _admit(self, key: Hashable, record: str) -> _Entry:
        entry = self._entries[key] = _Entry(key, [])
        self.evicted.pop(key, None)
        if self.capacity is None:
            return entry
        slots = self.candidates(key)
        slot = next((slot for slot in slots if slot not in self._slots), None)
        if slot is None and self._stashed < STASH:
            self._stashed += 1
            return entry
        if slot is None:
            slot = min(slots, key=lambda slot: self._slots[slot].written)
            del self._entries[self._slots[slot].key]
            self.evicted[self._slots[slot].key] = record
        self._slots[slot] = entry
        return entry
