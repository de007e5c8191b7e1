"""The memory in a run's folder: asking it, writing to it, and forgetting from it.

memory.safetensors is always replaced last, in one step. So a kill leaves the old memory or the new,
and the new never stands beside what it forgot. What a killed command left half done shows as a
difference between records.jsonl and the memory, and the next change settles it.
"""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from memrig import CheckError, InputError, Memory, Record, Reply
from memrig.files import write_atomically
from memrig.readers import Fact
from memrig.records import next_number
from memrig.saving import difference
from memrig_harness import folder, ledger
from memrig_harness.config import RunConfig
from memrig_harness.folder import ITEMS, MEMORY, RECORDS
from memrig_harness.outputs import files_of
from memrig_harness.redaction import Redactor
from memrig_harness.results import Results, read_items
from memrig_harness.worlds import fingerprint
from memrig_harness.worlds.from_file import records_of

NOT_COVERED = (
    "replies that were given before the deletion",
    "surviving records that repeat a deleted one",
    "anything outside the run's folder: the file that the facts came from, copies and backups",
    "disk blocks and memory that were freed but not overwritten",
    "the model's weights",
)


@attrs.frozen
class SavedRun:
    path: Path
    results: Results
    config: RunConfig
    memory: Memory

    def ask(self, question: str, cap: int) -> Reply:
        if self.memory.plugin.uses_gold:
            raise InputError(f"{self.memory.name} must be told which records answer a question")
        return self.memory.generate([question], max_new_tokens=cap, trace=True)[0]

    def records(self) -> dict[str, Record | None]:
        """Of the ids in the memory, and None for each that is forgotten or is to be."""
        if (self.path / RECORDS).exists():
            found = ledger.read(self.path / RECORDS)
        else:  # the first release wrote none, and all its worlds are generated
            world = self.config.load_world()
            same = fingerprint(world) == self.results.environment["world_fingerprint"]
            found = {record.id: record for record in world.records if same}
        held = set(self.memory.records)
        if missing := held - found.keys():
            raise InputError(
                f"{self.path / RECORDS} lacks {min(missing)!r}, which the memory holds"
            )
        return {id: record for id, record in found.items() if id in held or record is None}

    def write(self, facts: Sequence[Fact]) -> tuple[list[Record], int]:
        """The new records, and how many of them update a key."""
        records = self.records()
        if pending := self.pending(records):
            raise _cut_short(pending)
        held = [record for record in records.values() if record]
        new = records_of(facts, held, first=next_number(records))
        self.memory.write(new)
        records |= {record.id: record for record in new}
        self._commit(records, {"wrote": [record.id for record in new]}, None)
        return new, _repeats([*held, *new]) - _repeats(held)

    def forget(self, name: str) -> dict[str, Any]:
        """The certificate. `name` is a record's id, or its statement."""
        if not self.memory.offers("forget"):
            raise InputError(f"{self.memory.name} cannot forget; run it again without that record")
        records = self.records()
        said = [id for id, record in records.items() if record and record.text == name.strip()]
        ids = [name] if name in self.memory.records else said
        if not ids and (ids := self.pending(records)):
            # A killed deletion has taken its statement out of the records, but not the memory.
            if json.dumps(name.strip()) not in json.dumps(self.memory.state().data):
                raise _cut_short(ids)
        elif not ids:
            raise InputError(
                f"the memory holds no record {name!r}; {self.path / RECORDS} lists them"
            )
        gone = [record for id in ids if (record := records[id])]
        records |= dict.fromkeys(ids)
        self.memory.forget(self.pending(records))
        survivors = [record for record in records.values() if record]
        certificate = self._certificate(survivors)
        if not certificate["passed"]:
            raise CheckError(
                f"{self.memory.name} does not forget exactly, so nothing was changed: "
                + json.dumps(certificate)
            )
        self._commit(records, {"forgot": ids}, Redactor(gone, survivors))
        return certificate

    def pending(self, records: ledger.Ledger) -> list[str]:
        """What is marked as forgotten, and still in the memory."""
        return [id for id in self.memory.records if records[id] is None]

    def _certificate(self, survivors: Sequence[Record]) -> dict[str, Any]:
        if self.memory.offers("certificate"):
            return self.memory.certificate()
        with self.memory.blank() as never:
            never.write(survivors)
            gap = difference(self.memory.state(), never.state())
        return {
            "passed": gap == 0,
            "reference": "a new memory, to which only the surviving records were written",
            "largest_difference": gap,
            "records": list(self.memory.records),
            "not_covered": list(NOT_COVERED),
        }

    def _commit(
        self, records: ledger.Ledger, change: dict[str, Any], redactor: Redactor | None
    ) -> None:
        results, items = self.results, list(read_items(self.path / ITEMS))
        details = {**results.details, "changes": [*results.details.get("changes", ()), change]}
        results = attrs.evolve(results, details=details)
        if redactor:
            results, items = redactor.results(results), redactor.items(items)
            for path in folder.leftovers(self.path):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        for name, contents in (
            *files_of(results, items).items(),
            (RECORDS, ledger.encode(records)),
        ):
            write_atomically(self.path / name, contents)
        self.memory.save(self.path / MEMORY)


def _cut_short(pending: Sequence[str]) -> InputError:
    return InputError(f"a deletion was cut short; run `harness forget` on {pending[0]} first")


def _repeats(records: Sequence[Record]) -> int:
    keys = [record.key for record in records if record.key]
    return len(keys) - len(set(keys))
