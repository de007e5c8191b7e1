"""records.jsonl: the records behind a run's saved memory. A forgotten one leaves only its id."""

from collections.abc import Mapping
from pathlib import Path

import attrs
import cattrs

from memrig import Record
from memrig_harness.results import as_json, json_lines

Ledger = Mapping[str, Record | None]
"""By id, in the order of writing."""


def encode(ledger: Ledger) -> bytes:
    lines = (record or {"id": id, "forgotten": True} for id, record in ledger.items())
    return "".join(as_json(line) + "\n" for line in lines).encode()


@attrs.frozen
class _Line:
    id: str
    forgotten: bool = False


def read(path: Path) -> dict[str, Record | None]:
    def entry(fields: object) -> tuple[str, Record | None]:
        line = cattrs.structure(fields, _Line)
        return line.id, None if line.forgotten else cattrs.structure(fields, Record)

    return dict(json_lines(path, entry))
