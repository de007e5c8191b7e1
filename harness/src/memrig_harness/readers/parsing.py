"""From a file to rows, each with its place. No value changes type on the way."""

import csv
import io
import json
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit

from memrig import InputError
from memrig.readers import TEXT_CHARACTERS, field_name

FILE_BYTES, NESTING, TITLE_LINES = 2**27, 16, 20
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
DELIMITERS = ",;\t|"
_ENCODINGS = ("utf-8", "windows-1252", "utf-16le", "utf-16be", "utf-32le", "utf-32be")
_STRAY_QUOTE = 'a double quote is out of place; inside a quoted value, write it as ""'
_NOT_WESTERN = re.compile(rb"[\xc2-\xc5][\x80-\xbf]|[\xe2-\xef][\x80-\xbf]{2}|[\x80-\xff]{4}")
"""Any bytes decode as Windows-1252, but these are UTF-8's, or another script's."""

Placed = tuple[str, Mapping[str, Any]]
Known = Callable[[frozenset[str]], bool]
"""Whether some reader takes rows with these fields."""

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # its warning is raised as an error here


class PlacedError(InputError):
    """Its message starts with a place in the file."""


class UnknownLayoutError(InputError):
    """Its message is the fields that were found."""


def decoded(path: Path, notes: list[str]) -> str:
    if path.stat().st_size > FILE_BYTES:
        raise InputError(f"it is over {FILE_BYTES >> 20} MiB, the limit for a file")
    contents = path.read_bytes()
    found = UnicodeDammit(contents, user_encodings=_ENCODINGS[:2])
    text, encoding = found.unicode_markup, found.original_encoding
    if not text or text.isspace():
        raise InputError("it is empty")
    if b"\0" not in contents and encoding != "utf-8":
        notes.append("It is not UTF-8, so it was read as Windows-1252.")
        if odd := _NOT_WESTERN.search(contents):
            line = contents.count(b"\n", 0, odd.start()) + 1
            raise PlacedError(f"line {line}: its encoding is mixed or unknown; save it as UTF-8")
    if encoding not in _ENCODINGS or found.contains_replacement_characters or "\0" in text:
        raise InputError("it is not text in a known encoding; save it as CSV or JSON, in UTF-8")
    return text.lstrip("\ufeff")


def rows(text: str, suffix: str, known: Known, notes: list[str]) -> Iterator[Placed]:
    is_json = suffix in JSON_SUFFIXES or re.match(r'\s*(\[\s*)?\{\s*"', text)
    return _from_json(text, known) if is_json else _from_delimited(text, known, notes)


def _from_json(text: str, known: Known) -> Iterator[Placed]:
    """A list, an object around a list, or either on each line."""
    for line, value in _documents(text):
        if isinstance(value, dict) and not known(frozenset(map(field_name, value))):
            lists = [each for each in value.values() if isinstance(each, list) and each]
            inner = [each for each in lists if isinstance(each[0], dict)]
            inner = [each for each in inner if known(frozenset(map(field_name, each[0])))] or inner
            value = inner[0] if len(inner) == 1 else value
        listed = isinstance(value, list)
        for number, row in enumerate(value if listed else [value], start=1):
            parts = [f"line {line}"] * (line > 1 or not listed) + [f"record {number}"] * listed
            place = ", ".join(parts)
            if not isinstance(row, dict):
                raise PlacedError(f"{place}: it must be an object with named fields")
            if _too_deep(row):
                raise PlacedError(f"{place}: it is nested over {NESTING} deep, the limit")
            yield place, row


def _documents(text: str) -> Iterator[tuple[int, Any]]:
    # Python and pandas write NaN for a missing value.
    decoder = json.JSONDecoder(
        parse_int=str,
        parse_float=str,
        parse_constant=lambda name: None if name == "NaN" else name,
        object_pairs_hook=_once_each,
    )
    opening, line, start, end = re.compile(r"[^\s\ufeff]"), 1, 0, 0
    while found := opening.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            place = f"line {error.lineno}, column {error.colno}"
            raise PlacedError(f"{place}: it is not JSON ({error.msg})") from error
        except RecursionError as error:
            raise PlacedError(
                f"line {line}: it is nested over {NESTING} deep, the limit"
            ) from error
        except InputError as error:
            raise PlacedError(f"from line {line}: {error}") from error
        yield line, value


def _once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise InputError(f"an object has the field {name[:40]!r} twice")
        found[name] = value
    return found


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(NESTING):
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        level = [each for own in inside for each in own if isinstance(each, dict | list)]
        if not level:
            return False
    return True


def _from_delimited(text: str, known: Known, notes: list[str]) -> Iterator[Placed]:
    lines = io.StringIO(text, newline=None)
    above, titles, delimiter, header = _header(lines, known)
    if titles:
        notes.append(f"The header is row {above}, and what stands above it was skipped.")
    names = [name or f"column {number}" for number, name in enumerate(header, start=1)]
    if len(set(names)) < len(names):
        twice = next(name for number, name in enumerate(names) if name in names[:number])
        raise PlacedError(f"row {above}: the header has {twice!r} twice")
    while not header[-1]:
        header.pop()
    number, noted = above, False
    try:
        for number, cells in enumerate(_cells(lines, delimiter), start=above + 1):
            if any(cell.strip() for cell in cells[len(header) :]):
                raise PlacedError(
                    f"row {number}: it has more cells than the header's {len(header)}; "
                    f"put a value that holds {delimiter!r} in double quotes"
                )
            if spanning := [cell for cell in cells if "\n" in cell.strip()]:
                if delimiter == "\t" and any("\t" in cell for cell in spanning):
                    # Tab-separated files often leave their quotes as they are.
                    raise PlacedError(f"row {number}: {_STRAY_QUOTE}")
                if not noted:
                    notes.append(f"Some quoted cells span lines, the first in row {number}.")
                    noted = True
            if list(map(field_name, cells[: len(header)])) == header:
                notes.append(f"Row {number} repeats the header, and was skipped.")
            elif any(cell.strip() for cell in cells):
                padded = cells + [""] * len(header)
                yield f"row {number}", dict(zip(names[: len(header)], padded, strict=False))
    except csv.Error as error:
        cause = _STRAY_QUOTE
        if "limit" in str(error):
            cause = f"a cell is over {TEXT_CHARACTERS:,} characters, or a quote is never closed"
        raise PlacedError(f"row {number + 1}: {cause}") from error


def _header(lines: io.StringIO, known: Known) -> tuple[int, int, str, list[str]]:
    """Its row, the rows with text above it, its delimiter and its names. `lines` moves past it."""
    written = ((n, line) for n, line in enumerate(lines, 1) if line.strip(f'{DELIMITERS} "\n'))
    widest: list[str] = []
    for titles, (number, line) in enumerate(islice(written, TITLE_LINES + 1)):
        splits = {each: _names(line, each) for each in DELIMITERS}
        for delimiter, names in sorted(splits.items(), key=lambda pair: -len(pair[1])):
            if any(names) and known(frozenset(names)):
                return number, titles, delimiter, names
            widest = max(widest, names, key=len)
    raise UnknownLayoutError(", ".join(widest))


def _names(line: str, delimiter: str) -> list[str]:
    try:
        return [field_name(cell) for cell in next(_cells(io.StringIO(line), delimiter))]
    except csv.Error:
        return []


def _cells(lines: io.StringIO, delimiter: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
