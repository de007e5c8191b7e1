"""Records as JSON Lines, which is what records.jsonl holds. A forgotten one leaves only its id."""

import json
from collections.abc import Mapping
from pathlib import Path

import attrs
import cattrs

from memrig.errors import InputError
from memrig.spec.records import Example, Record

MEMORY, RECORDS = "memory.safetensors", "records.jsonl"
"""In a run's folder, the second holds the records of the first."""

Ledger = Mapping[str, Record | None]
"""By id, in the order of writing."""

_converter = cattrs.Converter(detailed_validation=False)
_converter.register_unstructure_hook(
    Record,
    cattrs.gen.make_dict_unstructure_fn(
        Record, _converter, adds=cattrs.override(omit_if_default=True)
    ),
)
_converter.register_structure_hook_func(  # cattrs looks up a hook for each tuple that it meets
    lambda kind: kind == tuple[str, ...] | None,
    lambda key, _: None if key is None else tuple(map(str, key)),
)
_example = _converter.get_structure_hook(Example)
_converter.register_structure_hook_func(
    lambda kind: kind == tuple[Example, ...],
    lambda examples, _: tuple([_example(example, Example) for example in examples]),
)
_record = _converter.get_structure_hook(Record)


@attrs.frozen
class _Line:
    id: str
    forgotten: bool = False


def encode(ledger: Ledger) -> bytes:
    return b"".join(line_of(id, record) + b"\n" for id, record in ledger.items())


def line_of(id: str, record: Record | None) -> bytes:
    return json.dumps(_converter.unstructure(record or _Line(id, forgotten=True))).encode()


def lines_by_id(contents: bytes) -> dict[str, bytes]:
    """Of a file that `decode` accepts. A change to a large one rewrites only its own lines."""
    return {str(json.loads(line)["id"]): line for line in contents.splitlines() if line.strip()}


def decode(contents: bytes, source: Path) -> dict[str, Record | None]:
    ledger: dict[str, Record | None] = {}
    for number, text in enumerate(contents.splitlines(), start=1):
        try:
            if text.strip():
                fields = json.loads(text)
                ledger[str(fields["id"])] = (
                    None if fields.get("forgotten") else _record(fields, Record)
                )
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
            raise InputError(f"{source} is damaged at line {number}") from error
    return ledger
