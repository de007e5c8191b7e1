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
QUOTED_TEXT = re.compile("«[^»]*»")
"""Matches file text that is quoted in a note, so that it can be redacted after a `forget`."""

Placed = tuple[str, Mapping[str, Any]]
"""A row's location in the file, and its fields."""
Known = Callable[[frozenset[str]], bool]
"""Whether some reader takes rows with these fields."""

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # its warning is raised as an error here


class PlacedError(InputError):
    """Its message starts with a place in the file."""


class UnknownLayoutError(InputError):
    """No reader recognises the fields. The message lists them."""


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
        detected = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "windows-1252"])
        text, encoding = detected.unicode_markup or "", detected.original_encoding or "utf-8"
        if text and detected.contains_replacement_characters:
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
        if listed and all(isinstance(item, str) for item in value):
            value = [{"statement": item} for item in value]
        for number, row in enumerate(value if listed else [value], start=1):
            if not listed:
                place = f"line {line}"
            elif line > 1:
                place = f"line {line}, record {number}"
            else:
                place = f"record {number}"
            if isinstance(row, dict) and not known(_fields(row)):  # such as a chat around its turns
                if any(v == [] and name.endswith("messages") for name, v in row.items()):
                    continue
                row = _unwrapped(row, known, notes, lone=False)
            for item in row if _are_objects(row) else [row]:
                if not isinstance(item, dict):
                    raise PlacedError(f"{place}: it must be an object with named fields")
                if _too_deep(item):
                    raise PlacedError(f"{place}: it is nested over {NESTING} deep, the limit")
                yield place, item


def _unwrapped(wrapper: dict[str, Any], known: Known, notes: list[str], *, lone: bool) -> Any:
    """The wrapper's list of recognised rows. At the top level (`lone`), any one list will do."""
    lists = {name: value for name, value in wrapper.items() if isinstance(value, list) and value}
    tables = [name for name, items in lists.items() if isinstance(items[0], dict)]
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
    return isinstance(value, list) and bool(value) and all(isinstance(v, dict) for v in value)


def _documents(text: str) -> Iterator[tuple[int, Any]]:
    # Python and pandas write NaN for a missing value.
    decoder = json.JSONDecoder(
        parse_int=str,
        parse_float=str,
        parse_constant=lambda name: None if name == "NaN" else name,
        object_pairs_hook=_unique_fields,
    )
    opening, line, start, end = re.compile(r"[^\s\ufeff]"), 1, 0, 0
    while match := opening.search(text, end):
        line, start = line + text.count("\n", start, match.start()), match.start()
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


def _unique_fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise InputError(f"an object has the field {name[:40]!r} twice")
        fields[name] = value
    return fields


def _too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(NESTING):
        inside = (node.values() if isinstance(node, dict) else node for node in level)
        level = [
            child for children in inside for child in children if isinstance(child, dict | list)
        ]
        if not level:
            return False
    return True
