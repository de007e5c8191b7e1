"""The memory in a run's folder: asking it, writing to it, and forgetting from it."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs

from memrig import CheckError, InputError, Memory, Reply
from memrig.deletion import delete
from memrig.spec.keys import Assigned
from memrig.spec.records import next_number
from memrig.storage import records_file
from memrig_harness.readers.files import Contents
from memrig_harness.run.outputs import files_of
from memrig_harness.store import folder
from memrig_harness.store.commit import changing
from memrig_harness.store.folder import ITEMS, MEMORY, RECORDS, RESULTS
from memrig_harness.store.redaction import Redactor
from memrig_harness.store.results import Change, Results, read_items
from memrig_harness.worlds.from_file import records_of


@attrs.frozen
class SavedRun:
    path: Path
    results: Results
    memory: Memory

    def __attrs_post_init__(self) -> None:
        # 0.3.0 logged a deletion before it made it, and could be killed in between.
        logged = {id for change in self.results.details.changes for id in change.forgot}
        if unfinished := [id for id in self.memory.records if id in logged]:
            self.memory.forget(unfinished)

    def ask(self, question: str, cap: int) -> Reply:
        if self.memory.plugin.uses_gold:
            raise InputError(f"{self.memory.name} must be told which records answer a question")
        return self.memory.generate([question], max_new_tokens=cap, trace=True)[0]

    def write(self, contents: Contents) -> Assigned:
        before = self._ledger()
        assigned = records_of(contents, self.memory.written, first=next_number(before))
        self.memory.write(assigned.records)
        self._commit(before, Change(wrote=tuple(record.id for record in assigned.records)))
        return assigned

    def forget(self, names: Sequence[str], subject: str | None) -> dict[str, Any]:
        """The certificate. An id that is already forgotten is no error, so a retry succeeds."""
        if linked := [name for name in folder.OWNED if (self.path / name).is_symlink()]:
            raise InputError(
                f"{self.path / linked[0]} is a link, whose target would keep the record; put the "
                "file itself there"
            )
        before, stored = self._ledger(), set(self.memory.records)
        wanted = [name for name in names if name in stored or name not in before]
        try:
            certificate = delete(self.memory, wanted, subject)
        except CheckError as error:
            raise CheckError(f"nothing was changed, since {error}") from error
        for path in folder.leftovers(self.path):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        gone = tuple(certificate["forgotten"])
        self._commit(before, Change(forgot=gone) if gone else None, folder.checkpoints(self.path))
        return certificate

    def _ledger(self) -> dict[str, bytes]:
        path = self.path / RECORDS
        if not self.memory.knows_its_records:
            raise InputError(f"{path} lacks some of the records that the memory holds")
        return records_file.lines_by_id(path.read_bytes())

    def _commit(
        self, before: dict[str, bytes], change: Change | None, removed: Sequence[str] = ()
    ) -> None:
        stored = {record.id: record for record in self.memory.written}
        results, items = self.results, list(read_items(self.path / ITEMS))
        if change:
            details = attrs.evolve(results.details, changes=[*results.details.changes, change])
            results = attrs.evolve(results, details=details)
        unheld = b"\n".join(line for id, line in before.items() if id not in stored)
        dropped = records_file.decode(unheld, self.path / RECORDS)
        if gone := [record for record in dropped.values() if record]:
            redactor = Redactor(gone, [*stored.values()])
            results, items = redactor.results(results), redactor.items(items)
        files = files_of(folder.FinishedRun(results, items))
        changed = dict.fromkeys(dropped) | {id: r for id, r in stored.items() if id not in before}
        lines = before | {id: records_file.line_of(id, record) for id, record in changed.items()}
        files |= {RECORDS: b"\n".join([*lines.values(), b""]), MEMORY: self.memory.encode()}
        with changing(self.path) as staged:
            for name, contents in files.items():
                staged.stage(name, contents, like=RESULTS)
            staged.commit(removed)
