"""A mechanism attached to a host."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, Self, cast

import attrs
from torch import Tensor

from memrig.discovery import find_mechanism
from memrig.engine.chat import Chat
from memrig.engine.decoding import Reply
from memrig.engine.host import Host
from memrig.engine.link import Link
from memrig.engine.runner import Known, Runner
from memrig.engine.twin import exclusive
from memrig.errors import InputError, MechanismError
from memrig.plugin import PARTS, Plugin, RecordPlugin
from memrig.registration import manager_for, offers
from memrig.spec.epoch import Epoch
from memrig.spec.keys import check_lists
from memrig.spec.queries import Footprint, Snapshot
from memrig.spec.records import Record
from memrig.spec.settings import build_settings
from memrig.spec.sites import Site, extends_prompt
from memrig.storage import memory_file, records_file
from memrig.storage.files import remove_drafts, write_atomically
from memrig.training.shared import Shared
from memrig.training.trainer import Trainer

NOT_COVERED = (
    "replies that were given before the deletion",
    "surviving records that repeat a deleted one",
    "the file that the facts came from, and copies and backups of the memory or its run",
    "disk blocks and memory that were freed but not overwritten",
    "the model's weights",
)


class Memory:
    """A mechanism attached to a `Host`. As a context manager, it detaches on exit.

    Args:
        host: The frozen model.
        mechanism: The name of an installed mechanism, or a `Plugin` class.
        settings: The mechanism's settings, by name.
        seed: Seeds the mechanism's initialisation and training.

    Example:
        >>> with Memory(host, "bm25") as memory:
        ...     memory.write([Record.of("Ada", "city", "Oslo", id="r1")])
        ...     [reply] = memory.generate(["What is the city of Ada?"], max_new_tokens=4)
        ...     memory.records
        ('r1',)
    """

    def __init__(
        self,
        host: Host,
        mechanism: str | type[Plugin],
        settings: Mapping[str, Any] | None = None,
        *,
        seed: int = 0,
    ) -> None:
        self.host, self.seed, self._mechanism = host, seed, mechanism
        self.lock = host.lock
        self.name, cls = find_mechanism(mechanism)
        self.plugin = cls(build_settings(cls.Settings, settings or {}))
        self.manager = manager_for(self.plugin, self.name)
        if not set(cls.given) <= PARTS.keys():
            raise MechanismError(f"{self.name}: `given` must be a tuple from {', '.join(PARTS)}")
        self._written: dict[str, Record | None] = {}
        """None where a saved file gave only the id."""
        self.revision = 0
        """Rises whenever the memory may have changed, so that cached replies can be dropped."""
        self.shared = Shared(host, cls)
        self._prepared = not self.offers("prepare")
        self._gate = 1.0
        self._attached = True
        self._base = host.fingerprint  # taken before a mechanism can touch the model
        self.sites = self._attach()

    @classmethod
    def load(cls, host: Host, path: str | Path, mechanism: type[Plugin] | None = None) -> Self:
        """Attach a saved memory.

        Args:
            host: The model that it was written on, in the same dtype.
            path: A file from `save`, or a run's memory.safetensors.
            mechanism: The memory's `Plugin` class, if it is not installed.
        """
        path = Path(path)
        manifest, snapshot, lines = memory_file.read_with_records(path)
        if manifest.base != host.fingerprint:
            loaded = str(host.dtype).removeprefix("torch.")
            if dtype := host.dtype_of(manifest.base):
                raise InputError(
                    f"{path} was written on this model in {dtype}, and it is loaded in {loaded}; "
                    f'load it with dtype="{dtype}"'
                )
            raise InputError(
                f"{path} was written on another model, or in a dtype other than {loaded}"
            )
        if manifest.chat != host.chat.fingerprint:
            if manifest.chat == Chat(host.chat.tokenizer, raw=not host.chat.raw).fingerprint:
                other = "chat" if host.chat.raw else "raw"
                raise InputError(f'{path} was written in another format; give format="{other}"')
            raise InputError(f"{path} was written with another tokenizer or chat template")
        if not lines and (beside := _run_records(path)):
            path, lines = beside, beside.read_bytes()
        records = records_file.decode(lines, path)
        kind = mechanism or manifest.mechanism
        settings, snapshot = find_mechanism(kind)[1].upgrade(manifest.settings, snapshot)
        memory = cls(host, kind, settings, seed=manifest.seed)
        memory._restored(snapshot, {id: records.get(id) for id in manifest.records})
        # A killed 0.3.0 deletion can leave a record marked as forgotten but still in the memory.
        if marked := [id for id in manifest.records if id in records and records[id] is None]:
            memory.forget(marked)
        return memory

    def empty(self, **settings: Any) -> Self:
        """A new memory of this mechanism, with these settings overriding the present ones."""
        return type(self)(self.host, self._mechanism, self.settings | settings, seed=self.seed)

    def blank(self) -> Self:
        """A new, empty memory that reuses this one's shared parts, since retraining might differ.

        The shared parts are taken to be the tensors whose names and shapes an empty memory has too.
        """
        # A restored `RecordPlugin` may put off its index, which a certificate never needs.
        deferring = isinstance(self.plugin, RecordPlugin) and self.plugin.defers_index
        if not (self.offers("prepare") or deferring):
            return self.empty()
        with self.empty() as untrained:
            fresh = untrained._hook("state")()
        state = self.state().tensors if self.offers("prepare") else {}
        shared = {
            n: state[n]
            for n, t in fresh.tensors.items()
            if n in state and state[n].shape == t.shape
        }
        blank = self._from_snapshot(Snapshot({**fresh.tensors, **shared}, fresh.data))
        blank._written = {}
        return blank

    def copy(self, **settings: Any) -> Self:
        """A second memory with these contents. Change only settings that concern reading."""
        return self._from_snapshot(self.state(), **settings)

    def edited(self, ids: Iterable[str]) -> Iterator[tuple[str, Self | None]]:
        """A second memory for each of the mechanism's inexact removals, or None where it is n/a.

        They are for auditing: each still holds the records, and is detached when the next comes.
        """
        edits = self._hook("edits")(ids=self._checked_ids(ids)) if self.offers("edits") else {}
        for name, snapshot in edits.items():
            with self._from_snapshot(snapshot) if snapshot else nullcontext() as memory:
                yield name, memory

    @property
    def settings(self) -> dict[str, Any]:
        return attrs.asdict(self.plugin.settings)

    @property
    def records(self) -> tuple[str, ...]:
        """The ids of the records that it holds, in order."""
        with self.lock:
            return tuple(self._written)

    @property
    def written(self) -> tuple[Record, ...]:
        with self.lock:
            return tuple(map(self.record, self._written))

    def record(self, id: str) -> Record:
        """A stored record. One that was missing from a saved file has only its id."""
        return self._written[id] or Record(id, "")

    @property
    def knows_its_records(self) -> bool:
        return all(self._written.values())

    @property
    def gate(self) -> float:
        """The strength of the memory, from 0 (the bare model) to 1."""
        return self._gate

    @gate.setter
    def gate(self, gate: float) -> None:
        if not 0 <= gate <= 1:
            raise InputError(f"the gate must be between 0 and 1, not {gate}")
        if gate not in (0, 1) and extends_prompt(self.sites):
            raise InputError(f"the gate of a prompt or state site is 0 or 1, not {gate}")
        with self.lock:
            self._gate = float(gate)

    @property
    def runner(self) -> Runner:
        """The model with this memory, at the present gate."""
        return self._runner(self._gate)

    def offers(self, hook: str) -> bool:
        return offers(self.manager, hook)

    @exclusive
    def prepare(self) -> None:
        """Train or fetch the mechanism's shared parts now, and not at the first write."""
        if not self._prepared:
            self._hook("prepare")(shared=self.shared)
            self._prepared = True

    @exclusive
    def write(
        self,
        records: Iterable[Record],
        *,
        on_epoch: Callable[[Epoch], None] = lambda epoch: None,
        max_epochs: int | None = None,
        journal: Path | None = None,
    ) -> None:
        """Store or learn records, in order.

        Args:
            records: Records whose ids are new to this memory.
            on_epoch: Called before training and after each epoch, if the mechanism trains.
            max_epochs: A cap on the mechanism's number of epochs.
            journal: A folder for checkpoints. A killed training resumes from the same folder.
        """
        records = tuple(records)
        counts = Counter(record.id for record in records)
        if repeated := [id for id, count in counts.items() if count > 1 or id in self._written]:
            raise InputError(f"record id {repeated[0]!r} is used twice; an update needs its own id")
        self.check_lists(records)

        def announce(epoch: Epoch) -> None:
            self.revision += 1
            on_epoch(epoch)

        if records:
            self.prepare()
            trainer = Trainer(
                self.host, self._runner(1.0), self.seed, announce, max_epochs, journal
            )
            self._written |= {record.id: record for record in records}  # `on_epoch` may save
            try:
                self._hook("write")(records=tuple(map(self._given, records)), trainer=trainer)
            except BaseException:
                self._written = {id: r for id, r in self._written.items() if id not in counts}
                raise
            self.revision += 1

    def check_lists(self, records: Sequence[Record]) -> None:
        """Refuse a second value for a key, if the mechanism would lose the first."""
        if any(record.adds for record in records):
            check_lists(self.name, self.plugin.lists, self.written, records)

    @exclusive
    def generate(
        self,
        questions: Sequence[str],
        *,
        max_new_tokens: int = 48,
        known: Known | None = None,
        trace: bool = False,
    ) -> list[Reply]:
        """Return the greedy reply to each question.

        Args:
            questions: Plain texts, which are put in the model's chat format.
            max_new_tokens: The longest reply, in tokens.
            known: The ids of each question's records, whose address replaces the memory's own.
            trace: Whether each reply lists its accesses to the memory.
        """
        return self.runner.generate(questions, max_new_tokens, known=known, trace=trace)

    @exclusive
    def forget(self, ids: Iterable[str], *, max_epochs: int | None = None) -> None:
        """Remove records, as if they had never been written.

        Args:
            ids: The ids of stored records.
            max_epochs: As for `write`, if the mechanism learns the survivors again.
        """
        forgotten = self._checked_ids(ids)
        trainer = Trainer(self.host, self._runner(1.0), self.seed, max_epochs=max_epochs)
        self._hook("forget")(ids=forgotten, trainer=trainer)
        for id in forgotten:
            del self._written[id]
        self.revision += 1

    @exclusive
    def amend(self, record: Record) -> None:
        """Replace a stored record, leaving no trace of what it said.

        Args:
            record: The replacement, with the id of the record to replace.
        """
        self._checked_ids([record.id])
        amended = [record if old.id == record.id else old for old in self.written]
        check_lists(self.name, self.plugin.lists, (), amended)
        self._hook("amend")(record=self._given(record))
        self._written[record.id] = record
        self.revision += 1

    @exclusive
    def exchange(self, other: Self) -> None:
        """Swap contents with another memory of this mechanism and these settings."""
        for name in ("plugin", "manager", "_written"):
            vars(self)[name], vars(other)[name] = vars(other)[name], vars(self)[name]
        self.revision += 1

    @exclusive
    def certificate(self) -> dict[str, Any]:
        """Compare this memory with one rebuilt from the records that it holds.

        The mechanism's `certificate` hook does this, if it has one.
        """
        if not self.offers("certificate"):
            self._hook("forget")
            return self._compare_with_rebuild()
        cert = self._as_json("certificate")
        if not isinstance(cert.get("passed"), bool) or not isinstance(cert.get("records"), list):
            raise MechanismError(f"{self.name}: a certificate needs 'passed' and a list, 'records'")
        # A mechanism that forgot nothing would agree with its own rebuild.
        as_written = cert["records"] == list(self._written)
        return cert | {
            "passed": cert["passed"] and as_written,
            "records_as_written": as_written,
        }

    @exclusive
    def state(self) -> Snapshot:
        self.prepare()
        snapshot = self._hook("state")()
        if not isinstance(snapshot, Snapshot):
            raise MechanismError(f"{self.name}: state must return a Snapshot, not {snapshot!r}")
        return snapshot

    def parameters(self) -> list[Tensor]:
        return list(self._hook("parameters")()) if self.offers("parameters") else []

    def footprint(self) -> Footprint | None:
        if not self.offers("footprint"):
            return None
        if not isinstance(result := self._hook("footprint")(), Footprint):
            raise MechanismError(f"{self.name}: footprint must return a Footprint, not {result!r}")
        return result

    def helpers(self) -> dict[str, int]:
        return self._as_json("helpers") if self.offers("helpers") else {}

    def blame(self, record: Record, history: Sequence[Record], key: Hashable | None) -> str | None:
        if not self.offers("blame"):
            return None
        return cast(str | None, self._hook("blame")(record=record, history=history, key=key))

    def diagnostics(self) -> dict[str, Any]:
        return self._as_json("diagnostics") if self.offers("diagnostics") else {}

    @exclusive
    def save(self, path: str | Path) -> None:
        """Save the memory and its records, for `load`.

        Args:
            path: The safetensors file to write or replace.
        """
        if _run_records(path := Path(path)):
            raise InputError(
                f"{path} belongs to a run, whose other files must change with it; save to another "
                "path, or use `harness write` and `harness forget`"
            )
        write_atomically(path, self.encode(with_records=True))
        remove_drafts(path)

    @exclusive
    def encode(self, *, with_records: bool = False) -> bytes:
        """The contents of a saved file."""
        self._hook("restore")  # refuse to save what could not be loaded
        bases = self._base, self.host.chat.fingerprint
        manifest = memory_file.Manifest(
            self.name, self.settings, self.seed, *bases, [*self._written]
        )
        known = {id: record for id, record in self._written.items() if record and with_records}
        return memory_file.encode(manifest, self.state(), records_file.encode(known))

    @exclusive
    def detach(self) -> None:
        if self._attached:
            self._attached = False
            self.manager.hook.detach()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.detach()

    @exclusive
    def _attach(self) -> tuple[Site, ...]:
        try:
            sites = self.manager.hook.attach(host=self.host, seed=self.seed)
            self.host.check_sites(sites)
        except BaseException:
            with suppress(Exception):  # a failure to detach must not hide the original error
                self.detach()
            raise
        return tuple(sites)

    def _compare_with_rebuild(self) -> dict[str, Any]:
        """`passed` is None if there is nothing to rebuild from."""
        gap, reference = None, "none: the memory was saved without its records"
        if self.knows_its_records:
            reference = "a new memory, to which only the surviving records were written"
            with self.blank() as rebuilt:
                rebuilt.write(self.written)
                gap = memory_file.difference(self.state(), rebuilt.state())
        return {
            "passed": None if gap is None else gap == 0,
            "reference": reference,
            "largest_difference": gap,
            "records": list(self.records),
            "not_covered": list(NOT_COVERED),
        }

    def _given(self, record: Record) -> Record:
        """Without the parts that the mechanism says it does not use, so that its word holds."""
        withheld = {part: empty for part, empty in PARTS.items() if part not in self.plugin.given}
        return attrs.evolve(record, **withheld) if withheld else record

    def _checked_ids(self, ids: Iterable[str]) -> tuple[str, ...]:
        if isinstance(ids, str):
            raise InputError("give a list of record ids, not one string")
        unique = tuple(dict.fromkeys(ids))
        if missing := set(unique).difference(self._written):
            raise InputError(f"the memory holds no record {min(missing)!r}")
        return unique

    def _as_json(self, hook: str) -> dict[str, Any]:
        result = dict(self._hook(hook)())
        try:
            json.dumps(result)
        except (TypeError, ValueError) as error:
            raise MechanismError(
                f"{self.name}: {hook} must fit JSON ({error}); use .item() or .tolist()"
            ) from error
        return result

    @exclusive
    def _from_snapshot(self, snapshot: Snapshot, /, **settings: Any) -> Self:
        tensors = {name: tensor.detach().cpu().clone() for name, tensor in snapshot.tensors.items()}
        contents = Snapshot(tensors, json.loads(json.dumps(snapshot.data)))
        return self.empty(**settings)._restored(contents, self._written)

    @exclusive
    def _restored(self, snapshot: Snapshot, records: records_file.Ledger) -> Self:
        try:
            self._hook("restore")(snapshot=snapshot)
        except BaseException:
            self.detach()
            raise
        self._written, self._prepared = dict(records), True
        return self

    def _runner(self, gate: float) -> Runner:
        self._hook("address")
        hooks = self.manager.hook
        locate = hooks.locate if self.offers("locate") else None
        link = Link(self.name, self.sites, gate, hooks.address, hooks.read, locate)
        return attrs.evolve(self.host.bare(), link=link if gate else None)

    def _hook(self, name: str) -> Any:
        if not self._attached:
            raise InputError(f"this {self.name} memory has been detached")
        if not self.offers(name):
            raise InputError(f"{self.name} does not offer {name!r}")
        return getattr(self.manager.hook, name)


def _run_records(path: Path) -> Path | None:
    """The file of its records, if this is the memory of a run."""
    beside = path.with_name(records_file.RECORDS) if path.name == records_file.MEMORY else None
    return beside if beside and beside.is_file() else None
