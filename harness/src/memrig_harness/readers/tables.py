"""Rows under a header, from delimited text or any other grid of cells."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from memrig.readers import TEXT_CHARACTERS, field_name
from memrig_harness.readers.parsing import Known, Placed, PlacedError, UnknownLayoutError

TITLE_LINES, DELIMITERS = 20, ",;\t|"
_STRAY_QUOTE = 'a double quote is out of place; inside a quoted value, write it as ""'


class Line(NamedTuple):
    number: int
    cells: Sequence[str]


def from_grid(
    lines: Iterable[Line], known: Known, notes: list[str], where: str
) -> Iterator[Placed]:
    """`where` prefixes a row's number in its location, as in `line 3`."""
    non_blank = (line for line in lines if any(cell.strip() for cell in line.cells))
    top = list(islice(non_blank, TITLE_LINES + 1))
    index, _ = _header([[_names(line.cells)] for line in top], known)
    if index:
        notes.append(
            f"The header is {where} {top[index].number}, and what stands above it was skipped."
        )
    return _rows_under(top[index], chain(top[index + 1 :], non_blank), known, notes, where)


def from_delimited(text: str, known: Known, notes: list[str]) -> Iterator[Placed]:
    numbered = enumerate(io.StringIO(text, newline=None), start=1)
    non_blank = ((n, line) for n, line in numbered if line.strip(f'{DELIMITERS} "\n'))
    top = list(islice(non_blank, TITLE_LINES + 1))
    index, choice = _header([[_split(line, d) for d in DELIMITERS] for _, line in top], known)
    (number, line), delimiter = top[index], DELIMITERS[choice]
    if index:
        notes.append(f"The header is row {number}, and what stands above it was skipped.")
    header = Line(number, _split(line, delimiter))
    rest = islice(io.StringIO(text, newline=None), number, None)
    advice = f"; put a value that holds {delimiter!r} in double quotes"
    return _rows_under(header, _lines(rest, header, delimiter, notes), known, notes, "row", advice)


def _header(top: Sequence[Sequence[list[str]]], known: Known) -> tuple[int, int]:
    """The header's row, and the index of its split. A one-column header must be the first row."""
    candidates = [
        (row, split, names) for row, splits in enumerate(top) for split, names in enumerate(splits)
    ]
    ranked = sorted(candidates, key=lambda c: (sum(map(bool, c[2])) < 2, c[0], -len(c[2])))
    for row, split, names in ranked:
        if sum(map(bool, names)) > min(row, 1) and known(frozenset(names) - {""}):
            return row, split
    widest: list[str] = max((names for _, _, names in candidates), key=len, default=[])
    raise UnknownLayoutError(", ".join(widest))


def _rows_under(
    header: Line,
    lines: Iterable[Line],
    known: Known,
    notes: list[str],
    where: str,
    advice: str = "",
) -> Iterator[Placed]:
    """Where tables have been joined, each header holds for the rows below it."""
    names = _columns(header, where)
    for line in lines:
        fields = frozenset(_names(line.cells)) - {""}
        if len(fields) >= min(len(names), 2) and not fields.isdisjoint(names) and known(fields):
            names = _columns(line, where)
            notes.append(f"{where.capitalize()} {line.number} is a header too.")
        elif any(cell.strip() for cell in line.cells[len(names) :]):
            raise PlacedError(
                f"{where} {line.number}: it has more cells than the header's {len(names)}{advice}"
            )
        elif fields:
            cells = chain(line.cells, [""] * len(names))
            yield f"{where} {line.number}", dict(zip(names, cells, strict=False))


def _columns(header: Line, where: str) -> list[str]:
    names = _names(header.cells)
    while not names[-1]:
        names.pop()
    if twice := [name for index, name in enumerate(names) if name and name in names[:index]]:
        raise PlacedError(f"{where} {header.number}: the header has {twice[0]!r} twice")
    return [name or f"column {number}" for number, name in enumerate(names, start=1)]


def _lines(text: Iterable[str], header: Line, delimiter: str, notes: list[str]) -> Iterator[Line]:
    number, raw, spans, comments = header.number, list[str](), False, 0

    def kept() -> Iterator[str]:
        for line in text:
            raw.append(line)
            # Each of several joined files may bring its byte-order mark.
            yield line.lstrip("\ufeff")

    try:
        for number, cells in enumerate(_cells(kept(), delimiter), start=header.number + 1):
            opening, raw[:] = raw[0].lstrip("\ufeff "), []
            filled = sum(bool(cell.strip()) for cell in cells)
            if opening.startswith("#") and filled < min(len(header.cells), 2):
                comments += 1
                continue
            if opening.startswith("#") and (
                opening.lstrip("#")[:1] == " "
                or (", " in opening.split('"')[0] and delimiter == ",")
            ):
                raise PlacedError(
                    f"row {number}: it may be a comment; delete it, or if it is data, put its "
                    "first value in double quotes"
                )
            if spanning := [cell for cell in cells if "\n" in cell.strip()]:
                if delimiter == "\t" and any("\t" in cell for cell in spanning):
                    # Tab-separated files often leave their quotes as they are.
                    raise PlacedError(f"row {number}: {_STRAY_QUOTE}")
                if not spans:
                    notes.append(f"Some quoted cells span lines, the first in row {number}.")
                    spans = True
            yield Line(number, cells)
    except csv.Error as error:
        cause = _STRAY_QUOTE
        if "limit" in str(error):
            cause = f"a cell is over {TEXT_CHARACTERS:,} characters, or a quote is never closed"
        raise PlacedError(f"row {number + 1}: {cause}") from error
    if comments:
        notes.append(f"Comment lines, skipped: {comments:,}.")


def _names(cells: Iterable[str]) -> list[str]:
    return [field_name(cell) for cell in cells]


def _split(line: str, delimiter: str) -> list[str]:
    try:
        return _names(next(_cells([line], delimiter)))
    except csv.Error:
        return []


def _cells(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
