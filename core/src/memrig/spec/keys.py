"""When two records have one key, and whether the later one corrects the earlier or adds to it.

The rule is the same for files and for Python. Keys ignore case and spacing. But if one write gives
Apple and apple different values for the same relation, and no `repeats`, they are two subjects.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Literal, get_args

from attrs import define, evolve, field

from memrig.errors import InputError, unknown
from memrig.spec.records import Record

Key = tuple[str, ...]
Repeats = Literal["update", "keep"]
Lists = Literal["never", "in one write", "always"]
"""When a mechanism can hold several values for a key."""
CODE_LENGTH = 3
"""In a value this short, case is part of the meaning: Mg is not mg."""


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def value_key(value: str) -> str:
    return value if len(value) <= CODE_LENGTH else folded(value)


def same_value(first: str, second: str) -> bool:
    return value_key(first) == value_key(second)


@define
class Assigned:
    records: list[Record] = field(factory=list)
    """With the keys that they are written under."""
    superseded: dict[str, list[Record]] = field(factory=dict)
    """By the id of each correction, the records whose values it replaces."""
    apart: list[Record] = field(factory=list)
    """Records whose subject differs from another only in case, and was kept separate."""


class Keys:
    """The keys of a memory's records. After an error it must be built anew."""

    def __init__(self, written: Iterable[Record] = ()) -> None:
        self._standing: dict[Key, list[Record]] = {}
        self._variants: dict[Key, list[Key]] = defaultdict(list)
        self._by_question: dict[Key, Key] = {}
        for record in written:
            self._add(record)

    def assign(
        self,
        records: Sequence[Record],
        repeats: Repeats | None = None,
        *,
        updates: Container[str] = (),
        verbatim: Container[str] = (),
        place: Callable[[Record], str] = lambda record: record.id,
    ) -> Assigned:
        """Give one write's records their keys. Two values for a key in it need `repeats`.

        `updates` are the ids that are always corrections, and `verbatim` those whose keys
        are to be compared exactly. `place` says where a record came from.
        """
        if repeats not in (None, *get_args(Repeats)):
            raise unknown("repeats", repeats, get_args(Repeats))
        assigned, fresh = Assigned(), dict[Key, Record]()
        for record in records:
            if (given := record.key) is not None:
                key = given if record.id in verbatim else self._find(record, given, place)
                corrects = repeats == "update" or record.id in updates
                if key in fresh and not (repeats or corrects) and _case_clash(fresh[key], record):
                    key = given
                    assigned.apart.append(record)
                standing = self._standing.get(key, [])
                # Set on a key's first value too, or forgetting it would leave a trace in the next.
                adds = record.adds or repeats == "keep"
                if key != given or adds != record.adds:
                    record = evolve(record, key=key, adds=adds)
                if not adds and (others := [r for r in standing if not _agree(r, record)]):
                    if key in fresh and not corrects:
                        raise _ambiguous(fresh[key], record, place)
                    assigned.superseded[record.id] = others
                fresh[key] = record
                self._add(record)
            assigned.records.append(record)
        return assigned

    def _find(self, record: Record, given: Key, place: Callable[[Record], str]) -> Key:
        if given in self._standing:
            return given
        known = self._variants.get(tuple(map(folded, given)), [])
        if len(known) > 1:
            exact = [key for key in known if key[0].split() == given[0].split()]
            if not exact:
                choices = " or ".join(repr(key[0]) for key in known)
                raise InputError(f"{place(record)}: {given[0]!r} could be {choices}; spell it so")
            return exact[0]
        asked = (self._by_question.get(question) for question in _questions(record))
        return known[0] if known else next(filter(None, asked), given)

    def _add(self, record: Record) -> None:
        if (key := record.key) is None:
            return
        if key not in self._standing:
            self._variants[tuple(folded(str(part)) for part in key)].append(key)
        if record.adds:
            self._standing.setdefault(key, []).append(record)
        else:
            self._standing[key] = [record]
        self._by_question.update(dict.fromkeys(_questions(record), key))


def check_lists(
    mechanism: str, lists: Lists, written: Iterable[Record], records: Sequence[Record]
) -> None:
    """Refuse a second value for a key, if the mechanism would lose the first."""
    if lists == "always" or not any(record.adds for record in records):
        return
    keys = {record.key for record in written}
    for record in records:
        if record.adds and record.key in keys:
            cause = "holds one value" if lists == "never" else "learns all its values together"
            key = " / ".join(record.key or ())[:80]
            raise InputError(
                f"{mechanism} cannot keep another value for {key!r}, since for a key it "
                f"{cause}; choose repeats=update, or another mechanism"
            )
        if lists == "never":
            keys.add(record.key)


def _questions(record: Record) -> list[Key]:
    """Where the data names no relation, a subject's equal questions have one key."""
    if not record.triple or record.triple.relation:
        return []
    return [(folded(record.triple.subject), folded(ex.question)) for ex in record.examples]


def _value(record: Record) -> str:
    if record.triple:
        return record.triple.object
    return record.examples[0].reply if record.examples else record.text


def _agree(first: Record, second: Record) -> bool:
    return same_value(_value(first), _value(second))


def _case_clash(first: Record, second: Record) -> bool:
    a, b = first.triple, second.triple
    if not (a and b and a.relation) or a.relation != b.relation:
        return False
    one, other = (unicodedata.normalize("NFC", fact.subject).split() for fact in (a, b))
    return one != other and not _agree(first, second)


def _ambiguous(first: Record, second: Record, place: Callable[[Record], str]) -> InputError:
    key = " / ".join(first.key or ())
    return InputError(
        f"{place(first)} and {place(second)} give {key[:80]!r} two values, "
        f"{_value(first)[:40]!r} and {_value(second)[:40]!r}; choose repeats=update if the later "
        "corrects the earlier, or repeats=keep if both hold"
    )
