"""From a file's bytes to text, and from JSON to rows. No value changes type on the way."""

import json
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from bs4 import UnicodeDammit

from memrig import InputError
from memrig.readers import field_name

FILE_BYTES, NESTING = 2**27, 16
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
SAMPLE = re.compile("«[^»]*»")
"""How a note shows text from the file, so that forgetting can take it out again."""

Placed = tuple[str, Mapping[str, Any]]
"""A row, after its place in the file."""
Known = Callable[[frozenset[str]], bool]
"""Whether some reader takes rows with these fields."""

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # its warning is raised as an error here


class PlacedError(InputError):
    """Its message starts with a place in the file."""


class UnknownLayoutError(InputError):
    """Its message is the fields that were found."""


def sample(text: str) -> str:
    return f"«{text[:60].replace('»', '>>')}»"


def decoded(path: Path, encoding: str | None, notes: list[str]) -> str:
    if encoding:
        try:
            text = path.read_bytes().decode(encoding)
        except LookupError as error:
            raise InputError(f"unknown encoding {encoding!r}") from error
        except UnicodeError as error:
            raise InputError(f"it is not {encoding}: {error}") from error
    else:
        found = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"])
        text, encoding = found.unicode_markup or "", found.original_encoding or "utf-8"
        if text and found.contains_replacement_characters:
            raise InputError("it is not text in a known encoding; name one with --set encoding=")
        if not encoding.startswith("utf") and (odd := re.search(r"[^\0-\x7f]", text)):
            before = re.split(r'[,;\t|"\r\n]', text[max(odd.start() - 20, 0) : odd.start()])[-1]
            after = re.split(r'[,;\t|"\r\n]', text[odd.start() : odd.start() + 40])[0]
            notes.append(
                f"It is not UTF-8, so it was read as {encoding.title()}, which gives "
                f"{sample(before + after)}. If that is wrong, name another with --set encoding=."
            )
    if "\0" in text:
        raise InputError("it is not text in a known encoding; name one with --set encoding=")
    if not (text := text.lstrip("\ufeff")).strip():
        raise InputError("it is empty")
    return text


def from_json(text: str, known: Known, notes: list[str]) -> Iterator[Placed]:
    """A list, an object around a list, a list of either, or any of them on each line."""
    for line, value in _documents(text):
        if isinstance(value, dict) and not known(_fields(value)):
            value = _unwrapped(value, known, notes, lone=True)
        listed = isinstance(value, list)
        if listed and all(isinstance(each, str) for each in value):
            value = [{"statement": each} for each in value]
        for number, row in enumerate(value if listed else [value], start=1):
            parts = [f"line {line}"] * (line > 1 or not listed) + [f"record {number}"] * listed
            place = ", ".join(parts)
            if isinstance(row, dict) and not known(_fields(row)):  # such as a chat around its turns
                if any(own == [] and name.endswith("messages") for name, own in row.items()):
                    continue
                row = _unwrapped(row, known, notes, lone=False)
            for each in row if _are_objects(row) else [row]:
                if not isinstance(each, dict):
                    raise PlacedError(f"{place}: it must be an object with named fields")
                if _too_deep(each):
                    raise PlacedError(f"{place}: it is nested over {NESTING} deep, the limit")
                yield place, each


def _unwrapped(wrapper: dict[str, Any], known: Known, notes: list[str], *, lone: bool) -> Any:
    """Its list of known rows. For the `lone` object of a file, any one list of rows will do."""
    lists = {name: each for name, each in wrapper.items() if isinstance(each, list) and each}
    tables = [name for name, each in lists.items() if isinstance(each[0], dict)]
    inner = [name for name in tables if known(_fields(lists[name][0]))] or (tables if lone else [])
    if len(inner) > 1:
        raise InputError(f"it has the lists {inner[0]!r} and {inner[1]!r}; save each by itself")
    for name in sorted(lists.keys() - inner) if inner else ():
        if (note := f"Only the list {inner[0]!r} was read, and not {name!r}.") not in notes:
            notes.append(note)
    return lists[inner[0]] if inner else wrapper


def _fields(row: Mapping[str, Any]) -> frozenset[str]:
    return frozenset(map(field_name, row))


def _are_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(e, dict) for e in value)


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
