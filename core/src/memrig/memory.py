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

from memrig import saving
from memrig.access import Footprint, Snapshot
from memrig.discovery import find_mechanism
from memrig.engine.decoding import Reply
from memrig.engine.link import Link
from memrig.engine.runner import Known, Runner
from memrig.errors import InputError, MechanismError
from memrig.files import write_atomically
from memrig.host import Host
from memrig.plugin import Plugin, manager_for, offers
from memrig.records import Record
from memrig.settings import build_settings
from memrig.shared import Shared
from memrig.sites import PromptSite, Site, StateSite
from memrig.training import Epoch, Trainer


class Memory:
    """Attaches an installed mechanism, or a `Plugin` class. As a context manager, it detaches."""

    def __init__(
        self,
        host: Host,
        mechanism: str | type[Plugin],
        settings: Mapping[str, Any] | None = None,
        *,
        seed: int = 0,
    ) -> None:
        self.host, self.seed, self._mechanism = host, seed, mechanism
        self.name, cls = find_mechanism(mechanism)
        self.plugin = cls(build_settings(cls.Settings, settings or {}))
        self._manager = manager_for(self.plugin, self.name)
        self._written: list[str] = []
        self.revision = 0
        """Rises whenever the memory may have changed, so that kept replies can be dropped."""
        self.shared = Shared(host, cls)
        self._prepared = not self.offers("prepare")
        self._gate = 1.0
        self._attached = True
        self._base = host.fingerprint  # taken before a mechanism can touch the model
        try:
            sites = self._manager.hook.attach(host=host, seed=seed)
            host.check_sites(sites)
        except BaseException:
            with suppress(Exception):  # what is half attached may not detach, and is not the cause
                self.detach()
            raise
        self.sites: tuple[Site, ...] = tuple(sites)

    @classmethod
    def load(cls, host: Host, path: str | Path, mechanism: type[Plugin] | None = None) -> Self:
        """Attach a saved memory. Pass `mechanism` for a class that is not installed."""
        manifest, snapshot = saving.read(Path(path))
        if manifest.base != host.fingerprint:
            raise InputError(f"{path} was written on another model, or in another dtype")
        if manifest.chat != host.chat.fingerprint:
            raise InputError(f"{path} was written with another tokenizer or chat template")
        memory = cls(host, mechanism or manifest.mechanism, manifest.settings, seed=manifest.seed)
        return memory._restored(snapshot, manifest.records)

    def empty(self, **settings: Any) -> Self:
        """A new memory of this mechanism, with the same settings but for these."""
        return type(self)(self.host, self._mechanism, self.settings | settings, seed=self.seed)

    def blank(self) -> Self:
        """A new, empty memory with this one's shared parts, which training might not repeat.

        They are taken to be the tensors that an empty memory has, in the shapes that it has them.
        """
        if not self.offers("prepare"):
            return self.empty()
        with self.empty() as untrained:
            own, held = untrained._hook("state")(), self.state().tensors
        alike = {
            n: held[n] for n, t in own.tensors.items() if n in held and held[n].shape == t.shape
        }
        blank = self._holding(Snapshot({**own.tensors, **alike}, own.data))
        blank._written = []
        return blank

    def copy(self, **settings: Any) -> Self:
        """A second memory with these contents. Change only settings that concern reading."""
        return self._holding(self.state(), **settings)

    def edited(self, ids: Iterable[str]) -> Iterator[tuple[str, Self | None]]:
        """A second memory for each of the mechanism's inexact removals, or None where it is n/a.

        They are for auditing: each still holds the records, and is detached when the next comes.
        """
        edits = self._hook("edits")(ids=self._held(ids)) if self.offers("edits") else {}
        for name, snapshot in edits.items():
            with self._holding(snapshot) if snapshot else nullcontext() as memory:
                yield name, memory

    @property
    def settings(self) -> dict[str, Any]:
        return attrs.asdict(self.plugin.settings)

    @property
    def records(self) -> tuple[str, ...]:
        """The ids of the records that it holds, in order."""
        return tuple(self._written)

    @property
    def gate(self) -> float:
        """From 0, the bare model, to 1."""
        return self._gate

    @gate.setter
    def gate(self, gate: float) -> None:
        if not 0 <= gate <= 1:
            raise InputError(f"the gate must be between 0 and 1, not {gate}")
        if gate not in (0, 1) and {PromptSite(), StateSite()} & set(self.sites):
            raise InputError(f"the gate of a prompt or state site is 0 or 1, not {gate}")
        self._gate = float(gate)

    @property
    def runner(self) -> Runner:
        """The model with this memory, at the present gate."""
        return self._runner(self._gate)

    def offers(self, hook: str) -> bool:
        return offers(self._manager, hook)

    def prepare(self) -> None:
        """Train or fetch the mechanism's shared parts now, and not at the first write."""
        if not self._prepared:
            self._hook("prepare")(shared=self.shared)
            self._prepared = True

    def write(
        self,
        records: Iterable[Record],
        *,
        on_epoch: Callable[[Epoch], None] = lambda epoch: None,
        max_epochs: int | None = None,
        journal: Path | None = None,
    ) -> None:
        """A training that is given the `journal` of the same one, killed, goes on from there."""
        records = tuple(records)
        ids = [record.id for record in records]
        if repeated := [id for id, count in Counter(self._written + ids).items() if count > 1]:
            raise InputError(f"record id {repeated[0]!r} is used twice; an update needs its own id")

        def announce(epoch: Epoch) -> None:
            self.revision += 1
            on_epoch(epoch)

        if records:
            self.prepare()
            trainer = Trainer(
                self.host, self._runner(1.0), self.seed, announce, max_epochs, journal
            )
            before, self._written = self._written, self._written + ids  # `on_epoch` may save
            try:
                self._hook("write")(records=records, trainer=trainer)
            except BaseException:
                self._written = before
                raise
            self.revision += 1

    def generate(
        self,
        questions: Sequence[str],
        *,
        max_new_tokens: int = 48,
        known: Known | None = None,
        trace: bool = False,
    ) -> list[Reply]:
        """Greedy replies. `known` substitutes the address of each question's records."""
        return self.runner.generate(questions, max_new_tokens, known=known, trace=trace)

    def forget(self, ids: Iterable[str]) -> None:
        held = self._held(ids)
        self._hook("forget")(ids=held)
        gone = set(held)
        self._written = [id for id in self._written if id not in gone]
        self.revision += 1

    def amend(self, record: Record) -> None:
        """Replace the record that has this one's id, leaving no trace of what it said."""
        self._held([record.id])
        self._hook("amend")(record=record)
        self.revision += 1

    def certificate(self) -> dict[str, Any]:
        """The mechanism's comparison of this memory with one rebuilt from the records it holds."""
        found = self._as_json("certificate")
        if not isinstance(found.get("passed"), bool) or not isinstance(found.get("records"), list):
            raise MechanismError(f"{self.name}: a certificate needs 'passed' and a list, 'records'")
        # A mechanism that forgot nothing would agree with its own rebuild.
        right = found["records"] == self._written
        return found | {"passed": found["passed"] and right, "records_as_written": right}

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
        if not isinstance(found := self._hook("footprint")(), Footprint):
            raise MechanismError(f"{self.name}: footprint must return a Footprint, not {found!r}")
        return found

    def blame(self, record: Record, history: Sequence[Record], key: Hashable | None) -> str | None:
        if not self.offers("blame"):
            return None
        return cast(str | None, self._hook("blame")(record=record, history=history, key=key))

    def diagnostics(self) -> dict[str, Any]:
        return self._as_json("diagnostics") if self.offers("diagnostics") else {}

    def save(self, path: str | Path) -> None:
        self._hook("restore")  # a file that cannot be loaded is no save
        bases = self._base, self.host.chat.fingerprint
        manifest = saving.Manifest(self.name, self.settings, self.seed, *bases, self._written)
        write_atomically(Path(path), saving.encode(manifest, self.state()))

    def detach(self) -> None:
        if self._attached:
            self._attached = False
            self._manager.hook.detach()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.detach()

    def _held(self, ids: Iterable[str]) -> tuple[str, ...]:
        if isinstance(ids, str):
            raise InputError("give a list of record ids, not one string")
        held = tuple(dict.fromkeys(ids))
        if missing := set(held).difference(self._written):
            raise InputError(f"the memory holds no record {min(missing)!r}")
        return held

    def _as_json(self, hook: str) -> dict[str, Any]:
        found = dict(self._hook(hook)())
        try:
            json.dumps(found)
        except (TypeError, ValueError) as error:
            raise MechanismError(
                f"{self.name}: {hook} must fit JSON ({error}); use .item() or .tolist()"
            ) from error
        return found

    def _holding(self, snapshot: Snapshot, /, **settings: Any) -> Self:
        tensors = {name: tensor.detach().cpu().clone() for name, tensor in snapshot.tensors.items()}
        contents = Snapshot(tensors, json.loads(json.dumps(snapshot.data)))
        return self.empty(**settings)._restored(contents, self._written)

    def _restored(self, snapshot: Snapshot, ids: Sequence[str]) -> Self:
        try:
            self._hook("restore")(snapshot=snapshot)
        except BaseException:
            self.detach()
            raise
        self._written, self._prepared = list(ids), True
        return self

    def _runner(self, gate: float) -> Runner:
        self._hook("address")
        link = Link(self.name, self._manager, self.sites, gate) if gate else None
        return attrs.evolve(self.host.bare(), link=link)

    def _hook(self, name: str) -> Any:
        if not self._attached:
            raise InputError(f"this {self.name} memory has been detached")
        if not self.offers(name):
            raise InputError(f"{self.name} does not offer {name!r}")
        return getattr(self._manager.hook, name)
