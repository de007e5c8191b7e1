"""What a file reader is given and what it returns. Readers are found in `memrig.readers`.

The harness decodes the file and splits it into rows. A reader turns each row into facts. The
harness then numbers them, finds the updates, and makes the probes.
"""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

from attrs import frozen

from memrig.errors import InputError

TEXT_CHARACTERS = 20_000
Key = tuple[str, ...]


@frozen(kw_only=True)
class Further:
    """A question that takes more than recalling one fact. It passes if any wording does."""

    questions: tuple[str, ...]
    answer: str
    aliases: tuple[str, ...] = ()
    outdated: tuple[str, ...] = ()
    set: str = "composition"
    """Or "portability" if it is not a chain of facts, or "recall" if it asks about a chat turn."""
    hops: tuple[tuple[Key, str], ...] = ()
    """The key and answer of each step, written or not. By default, the fact that it comes with."""
    kind: str = ""
    """The data's own name for this sort of question. Each is reported apart too."""


@frozen
class Neighbour:
    """A prompt whose reply a fact should leave alone, with its own answers."""

    prompt: str
    answers: tuple[str, ...] = ()


@frozen(kw_only=True)
class Fact:
    """One record, and what to ask about it. Leave empty what the data does not give."""

    statement: str
    subject: str = ""
    relation: str = ""
    answer: str = ""
    aliases: tuple[str, ...] = ()
    outdated: tuple[str, ...] = ()
    """What the answer was before. A reply that names one is wrong."""
    key: Key | None = None
    """A later fact with this key is an update."""
    kind: str = ""
    """Facts of the same kind supply each other's wrong answers (rivals)."""
    question: str = ""
    """It is trained on, and asked for recall."""
    paraphrases: tuple[str, ...] = ()
    neighbours: tuple[str | Neighbour, ...] = ()
    """Prompts whose replies the fact should leave alone."""
    further: tuple[Further, ...] = ()
    unedited: bool = False
    """True for a step of a chain that is no edit. It is written on request, and never asked."""


class Row:
    """Fields by name, in any case. Numbers arrive as they were typed, so 3.10 stays 3.10."""

    def __init__(self, fields: Mapping[str, Any], notes: Counter[str] | None = None) -> None:
        self._fields = {field_name(name): value for name, value in fields.items()}
        if len(self._fields) < len(fields):
            raise InputError("two fields have the same name but for case or spaces")
        self._notes = Counter() if notes is None else notes
        self.fields = frozenset(self._fields)
        self.unread = set(self._fields)

    def get(self, name: str) -> Any:
        """The field's raw parsed value, or None."""
        self.unread.discard(name)
        return self._fields.get(name)

    def text(self, name: str, *, needed: bool = True) -> str:
        value = self.get(name)
        if isinstance(value, list | Mapping):
            raise InputError(f"{name!r} must be one value, not a list or an object")
        if not (text := _clean(name, value)) and needed:
            raise InputError(f"{name!r} is {'empty' if name in self.fields else 'missing'}")
        return text

    def texts(self, name: str) -> tuple[str, ...]:
        """One value, a list or lists of lists, without blanks and repeats."""
        cleaned = (_clean(name, value) for value in _flat(self.get(name)))
        return tuple(dict.fromkeys(filter(None, cleaned)))

    def rows(self, name: str) -> list[Row]:
        """One object, a list of them, or none."""
        objects = [item for item in _flat(self.get(name)) if item]
        if not all(isinstance(item, Mapping) for item in objects):
            raise InputError(f"{name!r} must hold objects, not text")
        return [Row(item, self._notes) for item in objects]

    def row(self, name: str) -> Row:
        if len(rows := self.rows(name)) != 1:
            raise InputError(f"{name!r} must hold one object, not {len(rows)}")
        return rows[0]

    def beside(self, fields: Mapping[str, Any]) -> Row:
        """Another row, whose notes are counted with this one's."""
        return Row(fields, self._notes)

    def note(self, what: str) -> None:
        """Count something that was left out. The user is told how often it happened."""
        self._notes[what] += 1


class Reader:
    """The first line of a subclass's docstring tells users how their file was read."""

    suffixes: ClassVar[tuple[str, ...]] = ()
    """File types that it parses itself, such as ".yaml". JSON and delimited text need none."""
    chains: ClassVar[bool] = False
    """True asks a two-hop question wherever one fact's answer is another's subject."""
    updates: ClassVar[bool] = True
    """False if two values for a key may be a list, so that the user must say which they are."""

    def parse(self, text: str) -> Iterable[Mapping[str, Any]]:
        """The rows of a file with one of `suffixes`."""
        raise NotImplementedError

    def recognises(self, fields: frozenset[str]) -> bool:
        """Whether it reads rows with these fields. If not, users must choose it by name."""
        return False

    def facts(self, row: Row) -> Iterable[Fact]:
        """Raise an `InputError` with the cause. The harness adds the file and the row."""
        raise NotImplementedError


def field_name(typed: str) -> str:
    return typed.strip().casefold()


def _flat(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _flat(item)
    else:
        yield value


def _clean(name: str, value: Any) -> str:
    if isinstance(value, Mapping):
        raise InputError(f"{name!r} must hold text, not an object")
    if isinstance(value, bytes):  # what is not UTF-8 is refused below
        value = value.decode(errors="surrogateescape")
    text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    if len(text) > TEXT_CHARACTERS:
        raise InputError(f"{name!r} is over {TEXT_CHARACTERS:,} characters, the limit for a field")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"{name!r} holds half of a character (a lone surrogate)") from error
    return unicodedata.normalize("NFC", text).replace("\r\n", "\n").strip()
