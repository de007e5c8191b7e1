"""Choosing the reader for a file, and collecting its facts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from attrs import frozen

from memrig import InputError, words
from memrig.discovery import READERS, load, providers
from memrig.errors import brief
from memrig.readers import Fact, Reader, Row, field_name
from memrig_harness.display import summary_of
from memrig_harness.readers import parsing
from memrig_harness.readers.parsing import Placed, PlacedError, UnknownLayoutError


@frozen
class Contents:
    reader: str
    facts: Sequence[Fact]
    chains: bool
    notes: Sequence[str]
    """How the file was read, and what was left out."""


def read_file(path: Path, reader: str | None = None, limit: int | None = None) -> Contents:
    """With `limit`, nothing after that many facts is read."""
    readers, broken = ({reader: load(READERS, reader)()}, []) if reader else _installed()
    try:
        if not path.is_file():
            raise InputError("it is not a file" if path.exists() else "there is no such file")
        return _read(path, readers, limit, chosen=reader is not None)
    except UnknownLayoutError as error:
        wanted = f"the reader {reader} does not take" if reader else "no reader recognises"
        advice = "; ".join(["a facts file has subject, relation and object", *broken])
        raise InputError(f"{path}: {wanted} the fields {str(error)[:120]!r}; {advice}") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except InputError as error:
        joint = "," if isinstance(error, PlacedError) else ":"
        raise InputError(f"{path}{joint} {error}") from error


def _installed() -> tuple[dict[str, Reader], list[str]]:
    """One that fails to import does not stop the others."""
    readers, broken = {}, []
    for name in providers(READERS):
        try:
            readers[name] = load(READERS, name)()
        except InputError as error:
            broken.append(str(error))
    return readers, broken


def _read(path: Path, readers: dict[str, Reader], limit: int | None, *, chosen: bool) -> Contents:
    notes: list[str] = []
    text, suffix = parsing.decoded(path, notes), path.suffix.lower()
    # A reader that was chosen by name may recognise nothing, so the others find its header.
    judges = [*readers.values(), *(_installed()[0].values() if chosen else ())]
    if own := {name: each for name, each in readers.items() if suffix in each.suffixes}:
        rows = _parsed(next(iter(own.values())), text)
    else:
        rows = parsing.rows(
            text, suffix, lambda fields: any(each.recognises(fields) for each in judges), notes
        )
    if (first := next(rows, None)) is None:
        raise InputError("it holds no records")
    fields = frozenset(map(field_name, first[1]))
    names = [*own] or [name for name, each in readers.items() if chosen or each.recognises(fields)]
    if not names:
        raise UnknownLayoutError(", ".join(first[1]))
    if len(names) > 1:
        raise InputError(f"{' and '.join(names)} both read it; choose with --set reader=NAME")
    reader, counts, unread = readers[names[0]], Counter[str](), Counter[str]()
    facts = list(islice(_facts(reader, chain([first], rows), counts, unread), limit))
    if not facts:
        raise InputError("it holds no records")
    notes.insert(0, f"Read as {names[0]}. {summary_of(type(reader))}")
    notes += [f"{what}: {count:,}." for what, count in counts.items()]
    if unread:
        notes.append(f"Fields that were not used: {', '.join(sorted(unread))[:200]}.")
    return Contents(names[0], facts, reader.chains, notes)


def _parsed(reader: Reader, text: str) -> Iterator[Placed]:
    try:
        for number, row in enumerate(reader.parse(text), start=1):
            yield f"record {number}", row
    except Exception as error:  # each format's parser has its own
        raise InputError(brief(error)) from error


def _facts(
    reader: Reader, rows: Iterator[Placed], counts: Counter[str], unread: Counter[str]
) -> Iterator[Fact]:
    for place, fields in rows:
        try:
            row = Row(fields, counts)
            facts = list(reader.facts(row))
            further = [each.answer for fact in facts for each in fact.further]
            for answer in (*(fact.answer for fact in facts), *further):
                if answer and not words(answer):
                    raise InputError(f"no reply could name {answer[:40]!r}, which has no word")
        except InputError as error:
            raise PlacedError(f"{place}: {error}") from error
        unread.update(row.unread)
        yield from facts
