"""Rows from xlsx and Parquet files, with each value as a spreadsheet would show it."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time
from decimal import ROUND_HALF_UP, Decimal, localcontext
from pathlib import Path
from typing import Any

from memrig import InputError
from memrig.errors import brief
from memrig_harness.readers.parsing import (
    FILE_BYTES,
    Known,
    Placed,
    PlacedError,
    UnknownLayoutError,
)
from memrig_harness.readers.tables import Line, from_grid

UNPACKED_BYTES = 4 * FILE_BYTES
_NUMBER_FORMAT = re.compile(r"(#,##)?(0+)(?:\.(0+))?(%)?")


def from_xlsx(path: Path, known: Known, notes: list[str]) -> Iterator[Placed]:
    """Every visible sheet that has a known header."""
    import openpyxl

    unknown, any_read = dict[str, UnknownLayoutError](), False
    with _parsing("an xlsx workbook"), warnings.catch_warnings(action="ignore"):
        with zipfile.ZipFile(path) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()))
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    with _parsing("an xlsx workbook"), closing(book):
        for sheet in book.worksheets:
            if sheet.sheet_state != "visible":
                notes.append(f"The sheet {sheet.title!r} is hidden, and was skipped.")
                continue
            sheet.reset_dimensions()  # some programs write the wrong ones
            where = f"sheet {sheet.title!r}, row" if len(book.worksheets) > 1 else "row"
            lines = (
                Line(number, [_cell_text(cell) for cell in row])
                for number, row in enumerate(sheet.iter_rows(), start=1)
            )
            try:
                rows = from_grid(lines, known, notes, where)
            except UnknownLayoutError as error:
                if str(error):  # an empty sheet has no fields to report
                    unknown[sheet.title] = error
                continue
            any_read = True
            for place, row in rows:
                if failed := [cell for cell in row.values() if isinstance(cell, _ErrorValue)]:
                    raise PlacedError(f"{place}: a cell holds the error {failed[0]}")
                yield place, row
    if unknown and not any_read:
        raise next(iter(unknown.values()))
    notes += [f"The sheet {title!r} has no known header, and was skipped." for title in unknown]


def from_parquet(path: Path) -> Iterator[Placed]:
    import pyarrow
    from pyarrow import parquet, types

    number = size = 0
    with _parsing("a Parquet file"), parquet.ParquetFile(path) as file:
        for batch in file.iter_batches(1024):
            _check_size(size := size + batch.nbytes)
            # Arrow's cast gives the shortest text that is exact at the column's precision.
            columns = [
                map(_plain_decimal, column.cast(pyarrow.string()).to_pylist())
                if types.is_floating(column.type)
                else map(_date_if_midnight, column.to_pylist())
                for column in batch.columns
            ]
            for values in zip(*columns, strict=True):
                number += 1
                yield f"row {number}", dict(zip(batch.schema.names, values, strict=True))


@contextmanager
def _parsing(kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # zip, XML and Arrow raise different exception types
        raise InputError(f"it is not {kind} that can be read ({brief(error)})") from error


def _check_size(size: int) -> None:
    if size > UNPACKED_BYTES:
        raise InputError(f"it unpacks to over {UNPACKED_BYTES >> 20} MiB, the limit")


class _ErrorValue(str):
    """A spreadsheet error value, such as #N/A."""


def _cell_text(cell: Any) -> str:
    value = cell.value
    if cell.data_type == "e":
        return _ErrorValue(value)
    if isinstance(value, bool):
        return str(value).upper()
    if not isinstance(value, int | float):
        return "" if value is None else str(_date_if_midnight(value))
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}")
    if not (form := _NUMBER_FORMAT.fullmatch((cell.number_format or "").partition(";")[0])):
        return f"{number:f}"
    grouped, digits, decimals, percent = form.groups("")
    width = len(digits) + (len(decimals) + 1 if decimals else 0)
    with localcontext(rounding=ROUND_HALF_UP):
        return format(number, f"0{width}{',' if grouped else ''}.{len(decimals)}{percent or 'f'}")


def _plain_decimal(text: str | None) -> str | None:
    return None if text in (None, "nan") else f"{Decimal(str(text)):f}"


def _date_if_midnight(value: Any) -> Any:
    """Both formats store a plain date as a datetime at midnight."""
    return value.date() if isinstance(value, datetime) and value.time() == time() else value
