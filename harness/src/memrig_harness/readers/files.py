"""Choosing the reader for a file, and collecting its facts."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from pathlib import Path

from attrs import frozen
from attrs.validators import ge

from memrig import InputError, setting
from memrig.discovery import READERS, load, providers, summary_of
from memrig.errors import brief
from memrig.readers import Fact, Reader, Row, field_name
from memrig.spec.keys import Repeats
from memrig_harness.readers import binary, parsing, prose, tables
from memrig_harness.readers.parsing import Known, Placed, PlacedError, UnknownLayoutError
from memrig_harness.readers.selection import selected

_NOTE = frozenset({"statement"})


@frozen
class FileOptions:
    """The run settings that control how a file is read."""

    reader: str | None = None
    encoding: str | None = None
    columns: dict[str, str] | None = None
    repeats: Repeats | None = None
    offset: int = setting(0, "", ge(0))
    shuffle: bool = False
    unedited: bool = False


@frozen
class Contents:
    path: Path
    name: str
    reader: Reader
    repeats: Repeats | None
    facts: Sequence[Fact]
    places: Sequence[str]
    """Each fact's location in the file, such as `row 3`."""
    notes: Sequence[str]
    """How the file was read, and what was left out."""


def read_file(
    path: Path, options: FileOptions, limit: int | None = None, seed: int = 0
) -> Contents:
    """With `limit`, nothing after that many facts is read, unless they are shuffled by `seed`."""
    installed, broken = _installed()
    name = options.reader
    readers = {name: load(READERS, name)()} if name else installed
    try:
        if not path.is_file():
            raise InputError("it is not a file" if path.exists() else "there is no such file")
        if path.stat().st_size > parsing.FILE_BYTES:
            raise InputError(f"it is over {parsing.FILE_BYTES >> 20} MiB, the limit for a file")
        # A reader chosen by name may recognise no fields, so all readers help find the header.
        header_readers = [*readers.values(), *installed.values()]
        return _read(path, readers, header_readers, options, limit, seed)
    except UnknownLayoutError as error:
        wanted = f"the reader {name} does not take" if name else "no reader recognises"
        advice = "map them with --set columns=THEIRS=subject,THEIRS=relation,THEIRS=object"
        if absent := [
            c for c in options.columns or () if field_name(c) not in str(error).casefold()
        ]:
            advice = f"columns maps {absent[0]!r}, which is not among them (give THEIRS=OURS)"
        advice = "; ".join([advice, *broken])
        raise InputError(f"{path}: {wanted} the fields {str(error)[:120]!r}; {advice}") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except InputError as error:
        joint = "," if isinstance(error, PlacedError) else ":"
        raise InputError(f"{path}{joint} {error}") from error


def _installed() -> tuple[dict[str, Reader], list[str]]:
    """The readers that load, and the error messages of those that do not."""
    readers, broken = {}, []
    for name in providers(READERS):
        try:
            readers[name] = load(READERS, name)()
        except InputError as error:
            broken.append(str(error))
    return readers, broken


def _read(
    path: Path,
    readers: Mapping[str, Reader],
    header_readers: Sequence[Reader],
    options: FileOptions,
    limit: int | None,
    seed: int,
) -> Contents:
    notes: list[str] = []
    columns = _Columns(options.columns or {})

    @cache
    def known(fields: frozenset[str]) -> bool:
        mapped = frozenset(map(columns.rename, fields))
        return fields >= columns.names.keys() and any(r.recognises(mapped) for r in header_readers)

    if by_suffix := {name: r for name, r in readers.items() if path.suffix.lower() in r.suffixes}:
        text = parsing.decoded(path, options.encoding, notes)
        rows = _parsed(next(iter(by_suffix.values())), text)
    else:
        wants_notes = all(r.recognises(_NOTE) for r in readers.values())
        rows = _rows(path, options, known, notes, wants_notes=wants_notes)
    if (first := next(rows, None)) is None:
        raise InputError("it holds no records")
    fields = frozenset(map(columns.rename, first[1]))
    names = [*by_suffix] or [
        name for name, r in readers.items() if options.reader or r.recognises(fields)
    ]
    if not names or columns.names.keys() - set(map(field_name, first[1])):
        raise UnknownLayoutError(", ".join(first[1]))
    if len(names) > 1:
        raise InputError(f"{' and '.join(names)} both read it; choose with --set reader=NAME")
    reader, counts, unread = readers[names[0]], Counter[str](), set[str]()
    mapped = columns.applied(chain([first], rows))
    located = selected(
        _facts(reader, mapped, counts, unread),
        offset=options.offset,
        seed=seed if options.shuffle else None,
        limit=limit,
        unedited=options.unedited,
    )
    if not located:
        beyond = f" past the offset of {options.offset:,}" if options.offset else ""
        raise InputError(f"it holds no records{beyond}")
    notes.insert(0, f"Read as {names[0]}. {summary_of(type(reader))}")
    notes += [f"{what}: {count:,}." for what, count in counts.items()]
    if unread:
        notes.append(f"Fields that were not used: {', '.join(sorted(unread))[:200]}.")
    places, facts = zip(*located, strict=True)
    return Contents(path, names[0], reader, options.repeats, facts, places, notes)


def _rows(
    path: Path, options: FileOptions, known: Known, notes: list[str], *, wants_notes: bool
) -> Iterator[Placed]:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        return binary.from_xlsx(path, known, notes)
    if suffix in (".parquet", ".pq"):
        return binary.from_parquet(path)
    text = parsing.decoded(path, options.encoding, notes)
    if suffix in (".md", ".markdown"):
        return prose.from_markdown(text, known, notes, tables=not wants_notes)
    if suffix in parsing.JSON_SUFFIXES or re.match(r'\s*(\[\s*)?\{\s*"', text):
        return parsing.from_json(text, known, notes)
    try:
        return tables.from_delimited(text, known, notes)
    except UnknownLayoutError:
        # A spreadsheet saves tab-separated text as .txt, and that is no list of notes.
        is_prose = suffix == ".txt" and not options.columns and not re.search(r"\S\t+\S", text)
        if not (wants_notes or is_prose):
            raise
    return prose.from_text(text)


class _Columns:
    """Renames a file's fields to the names that readers know."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self.names = {field_name(source): field_name(target) for source, target in names.items()}
        if twice := [target for target, n in Counter(self.names.values()).items() if n > 1]:
            raise InputError(f"columns maps two fields to {twice[0]!r}")

    def rename(self, column: str) -> str:
        name = field_name(column)
        displaced = name in self.names.values()
        return self.names.get(name, f"{name} (the file's own)" if displaced else name)

    def applied(self, rows: Iterable[Placed]) -> Iterable[Placed]:
        if not self.names:
            return rows
        return ((place, {self.rename(k): v for k, v in row.items()}) for place, row in rows)


def _parsed(reader: Reader, text: str) -> Iterator[Placed]:
    try:
        for number, row in enumerate(reader.parse(text), start=1):
            yield f"record {number}", row
    except Exception as error:  # each format's parser raises its own exception types
        raise InputError(brief(error)) from error


def _facts(
    reader: Reader, rows: Iterable[Placed], counts: Counter[str], unread: set[str]
) -> Iterator[tuple[str, list[Fact]]]:
    for place, fields in rows:
        try:
            row = Row(fields, counts)
            facts = list(reader.facts(row))
        except InputError as error:
            raise PlacedError(f"{place}: {error}") from error
        unread |= row.unread
        yield place, facts
