"""The memory is the model's own state, after it has listed the records.

    user         List the facts that you know.       the opening: chunk 0
    assistant    The door code for ward … ⏎          one chunk for each record
                 The shelf mark for archive … ⏎
    user         (the question)

With one turn per record and a fixed acknowledgement, a small model only acknowledges the question.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from attrs import astuple, frozen
from attrs.validators import ge

from memrig import (
    Address,
    Footprint,
    Host,
    InputError,
    ModelState,
    Plugin,
    Query,
    Reading,
    Record,
    Site,
    Snapshot,
    StateSite,
    hookimpl,
    setting,
)
from memrig_replay import caches
from memrig_replay.active import Tokens
from memrig_replay.certificate import certify
from memrig_replay.edits import alternatives
from memrig_replay.history import History
from memrig_replay.machine import ModelMachine
from memrig_replay.snapshots import history_from, snapshot_of

OPENING, AUDIT = "List the facts that you know.", "What is on record?"


@frozen
class ReplaySettings:
    checkpoint_every: int = setting(1, "Records from one checkpoint to the next", ge(1))


@frozen
class Entry:
    id: str
    about: str | None
    """How an instruction to forget refers to the record."""


class Replay(Plugin):
    """The records in the model's own cache. Forgetting restores a checkpoint and replays."""

    Settings = ReplaySettings
    settings: ReplaySettings
    lists = "always"
    given = ("text", "triple")  # the triple only words the audit's instruction to forget
    presets = {  # noqa: RUF012
        "omission": {
            "model": "memrig:hybrid",
            "world": "admin",
            "panels": ["recall", "deletion", "transport"],
        }
    }

    @hookimpl
    def attach(self, host: Host) -> list[Site]:
        self.chat, self.machine = host.chat, ModelMachine(host)
        self.opening = tuple(host.chat.prompt(OPENING))
        self._audit = tuple(host.chat.prompt(AUDIT, follows=True))
        self._replayed: int | None = None
        self.detach()
        return [StateSite()]

    @hookimpl
    def write(self, records: Sequence[Record]) -> None:
        self._revise([*self._stored(), *map(self._entry_and_chunk, records)])

    @hookimpl
    def forget(self, ids: Sequence[str]) -> None:
        self._replace(set(ids), [])

    @hookimpl
    def amend(self, record: Record) -> None:
        self._replace({record.id}, [self._entry_and_chunk(record)])

    @hookimpl
    def address(self) -> Address:
        """Every question continues from the same state."""
        return Address()

    @hookimpl
    def read(self, query: Query) -> Reading:
        return Reading([self._served] * len(query.mask)) if self._served else Reading()

    @hookimpl
    def detach(self) -> None:
        self._set_state(History(self.machine, self.settings.checkpoint_every), [])

    @hookimpl
    def certificate(self) -> dict[str, Any]:
        ids = [entry.id for entry, _ in self._stored()]
        report, model = certify(self.history, self._audit), self.machine.model
        report["environment"] |= {
            "family": self.machine.config.model_type,
            "attention": self.machine.config._attn_implementation,
            "dtype": str(model.dtype).removeprefix("torch."),
            "device": str(model.device),
        }
        return report | {"records": ids, "tokens_replayed": self._replayed}

    @hookimpl
    def edits(self, ids: Sequence[str]) -> Mapping[str, Snapshot | None]:
        targets = {n: entry for n, (entry, _) in enumerate(self._stored(), 1) if entry.id in ids}
        about = " and ".join(entry.about or f"fact number {n}" for n, entry in targets.items())
        variants = alternatives(self.history, self.machine, self.chat, list(targets), about)
        return {name: edit and self._snapshot(*edit, edit=name) for name, edit in variants}

    @hookimpl
    def state(self) -> Snapshot:
        return self._snapshot(self.history, self._hidden, self._edit)

    @hookimpl
    def restore(self, snapshot: Snapshot) -> None:
        history, data = history_from(snapshot, self.history, self.machine.device), snapshot.data
        self._set_state(
            history, [Entry(*fields) for fields in data["entries"]], data["hidden"], data["edit"]
        )

    @hookimpl
    def footprint(self) -> Footprint:
        """The memory is read by the model's own layers."""
        attends = bool(self.history.active.attention)
        return Footprint(touched=0, softmax=attends, matrix_products=True, floats=True)

    @hookimpl
    def diagnostics(self) -> dict[str, int]:
        return {
            "tokens": self.history.active.length,
            "active_bytes": sum(array.nbytes for array in self.history.active.arrays.values()),
            "checkpoints": len(self.history.checkpoints),
            "checkpoint_bytes": self.history.checkpoint_bytes,
        }

    def chunk(self, record: Record) -> Tokens:
        """Independent of the record's position, so a survivor is replayed with the same tokens."""
        return tuple(self.chat.literal(record.text + "\n"))

    def _entry_and_chunk(self, record: Record) -> tuple[Entry, Tokens]:
        fact = record.triple
        about = f"the {fact.relation} for {fact.subject}" if fact and fact.relation else None
        return Entry(record.id, about), self.chunk(record)

    def _stored(self) -> list[tuple[Entry, Tokens]]:
        if self._edit:
            raise InputError(f"a memory under the {self._edit} edit can only be asked questions")
        return list(zip(self._entries, self.history.chunks[1:], strict=True))

    def _replace(self, gone: set[str], new: list[tuple[Entry, Tokens]]) -> None:
        stored = self._stored()
        first = next((n for n, (entry, _) in enumerate(stored) if entry.id in gone), len(stored))
        later = [pair for pair in stored[first:] if pair[0].id not in gone]
        self._revise([*stored[:first], *new, *later], kept=1 + first)
        self._replayed = self.history.replayed

    def _revise(self, stored: Sequence[tuple[Entry, Tokens]], kept: int | None = None) -> None:
        chunks = [self.opening, *(chunk for _, chunk in stored)] if stored else []
        self._set_state(
            self.history.revised(chunks, kept, len(self._audit)), [entry for entry, _ in stored]
        )

    def _set_state(
        self,
        history: History,
        entries: Sequence[Entry],
        hidden: Sequence[int] = (),
        edit: str | None = None,
    ) -> None:
        served = None
        if history.chunks:
            tokens = tuple(token for chunk in history.chunks for token in chunk)
            mask = tuple(n not in hidden for n, chunk in enumerate(history.chunks) for _ in chunk)
            cache = caches.thaw(self.machine.config, history.active)
            served = ModelState(cache, tokens, mask if hidden else None)
        # Nothing from here on can fail, so the update is atomic.
        self.history, self._entries, self._served = history, entries, served
        self._hidden, self._edit = hidden, edit

    def _snapshot(self, history: History, hidden: Sequence[int], edit: str | None) -> Snapshot:
        entries = [astuple(entry) for entry in self._entries]
        return snapshot_of(history, entries=entries, hidden=hidden, edit=edit)
