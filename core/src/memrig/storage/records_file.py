"""Records as JSON Lines, which is what records.jsonl holds. A forgotten one leaves only its id."""

import json
from collections.abc import Mapping
from pathlib import Path

import attrs
import cattrs

from memrig.errors import InputError
from memrig.spec.records import Record

MEMORY, RECORDS = "memory.safetensors", "records.jsonl"
"""In a run's folder, the second holds the records of the first."""

Ledger = Mapping[str, Record | None]
"""By id, in the order of writing."""

_converter = cattrs.Converter()
_converter.register_unstructure_hook(
    Record,
    cattrs.gen.make_dict_unstructure_fn(
        Record, _converter, adds=cattrs.override(omit_if_default=True)
    ),
)


@attrs.frozen
class _Line:
    id: str
    forgotten: bool = False


def encode(ledger: Ledger) -> bytes:
    lines = (
        _converter.unstructure(record or _Line(id, forgotten=True)) for id, record in ledger.items()
    )
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


def decode(contents: bytes, source: Path) -> dict[str, Record | None]:
    ledger: dict[str, Record | None] = {}
    for number, text in enumerate(contents.splitlines(), start=1):
        try:
            if text.strip():
                line = _converter.structure(fields := json.loads(text), _Line)
                ledger[line.id] = None if line.forgotten else _converter.structure(fields, Record)
        except (ValueError, TypeError, RecursionError, cattrs.BaseValidationError) as error:
            raise InputError(f"{source} is damaged at line {number}") from error
    return ledger
