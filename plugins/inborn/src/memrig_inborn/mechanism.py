"""The plugin's hooks. Every address is the model's own, in writing as in reading."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, cast

import safetensors.torch
import torch
from attrs import frozen
from attrs.validators import ge
from torch import Tensor

from memrig import (
    Address,
    Footprint,
    Host,
    InputError,
    ModulePlugin,
    Query,
    Reading,
    Record,
    RecordPlugin,
    ResidualSite,
    RouterSite,
    Site,
    Status,
    hookimpl,
    setting,
    word_spans,
)
from memrig_inborn.dialogues import signals_of
from memrig_inborn.heads import FILE, Heads, Signal, read_layer, viewpoints
from memrig_inborn.store import Emitted, Key, Store


@frozen
class InbornSettings:
    capacity: int | None = setting(None, "Hashed slots, and a stash of 8. Unset: no limit", ge(1))
    nested: bool = setting(True, "A relation may have words more or fewer than the stored one")
    integer: bool = setting(False, "Run the address heads in int8")
    untrained: bool = setting(False, "Random heads, on any model: for the checks, and a control")


class Entry(NamedTuple):
    """What the model emitted for a record. It is stored only if it has all three parts."""

    id: str
    subject: str
    relation: str
    value: str


class Inborn(RecordPlugin[Entry], ModulePlugin):
    """An exact store that a small model was trained with from the start, and addresses itself."""

    Settings = InbornSettings
    settings: InbornSettings
    module: Heads
    given: ClassVar[tuple[str, ...]] = ("text",)
    bounded_by = "capacity"
    presets = {  # noqa: RUF012
        "scratch": {
            "model": "memrig:inborn",
            "world": "wide",
            "panels": ["recall", "versions", "attribution", "export", "detachability", "cost"],
        }
    }

    @hookimpl
    def attach(self, host: Host, seed: int) -> list[Site]:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.module = Heads(host.hidden_size).to(host.device)
        if not self.settings.untrained:
            if not (path := Path(host.model.name_or_path, FILE)).is_file():
                raise InputError(
                    "inborn needs the model that was trained with it; give --config scratch, "
                    "or --set untrained=true for random heads"
                )
            self.module.load_state_dict(safetensors.torch.load_file(path))
        self.host, self.site = host, ResidualSite(read_layer(host.depth))
        self.router = RouterSite(self.site, from_question=True)
        return [self.router, self.site]

    def entries(self, records: Sequence[Record]) -> Iterator[Entry]:
        """Each record is said to the model, as one turn."""
        turns = self.host.states([record.text for record in records], self.site.layer)
        for record, (prompt, states) in zip(records, turns, strict=True):
            yield Entry(record.id, *self.emitted(prompt, states)[:3])

    def load_entry(self, data: Any) -> Entry:
        return Entry(*data)

    def clear(self) -> None:
        self.store = Store(self.settings.capacity)

    def add(self, entries: Sequence[Entry]) -> None:
        for entry in filter(all, entries):
            self.store.write((entry.subject, entry.relation), entry.value, entry.id)

    @torch.no_grad()
    def emitted(self, prompt: Sequence[int], states: Tensor) -> Emitted:
        """For the prompt's last turn, from its [T, D] states."""
        text, token_at = self.host.chat.question(prompt)
        spans = word_spans(text)
        views = viewpoints([token_at[stop - 1] for _, stop in spans], len(prompt) - 1)
        places = torch.tensor(views, dtype=torch.long).view(-1, 3)
        scores = self.module.scores(states[places], integer=self.settings.integer)
        return Emitted.of(text, spans, scores.argmax(-1).tolist())

    @hookimpl
    def address(self, query: Query) -> Address:
        if query.site == self.site:
            return Address()
        assert query.hidden is not None
        keys: list[list[Key | None]] = []
        for tokens, states, mask in zip(query.tokens, query.hidden, query.token_mask, strict=True):
            subject, _, _, asked = self.emitted(tokens[mask].tolist(), states[mask])
            key = self.store.select(subject, asked) if self.settings.nested else (subject, asked)
            keys.append([key if subject and asked else None])
        return Address(keys=keys)

    @hookimpl
    def locate(self, query: Query, ids: Sequence[tuple[str, ...]]) -> Address:
        if query.site == self.site:
            return Address()
        entries = (self.records.get(row[-1]) if row else None for row in ids)
        return Address(keys=[[entry and (entry.subject, entry.relation)] for entry in entries])

    @hookimpl
    def read(self, address: Address, query: Query) -> Reading:
        routed = address if query.site == self.router else query.upstream[self.router]
        keys = [key for (key,) in cast(Sequence[Sequence[Key | None]], routed.keys)]
        registers = [key and self.store.exact.read(key) for key in keys]
        held = [register.assertion if register else None for register in registers]
        if query.site == self.router:
            status = [[register.status if register else Status.NONE] for register in registers]
            return Reading(status=status, records=[[(h.record,) if h else ()] for h in held])
        if not any(keys):
            return Reading()
        steps = []
        for key, assertion, row in zip(keys, held, query.step.tolist(), strict=True):
            value = self.host.chat.reply("", assertion.value)[:-1] if assertion else []
            signal = Signal.TOKEN if assertion else Signal.UNKNOWN if key else Signal.NONE
            script = dict(enumerate(zip(signals_of(signal, len(value)), [*value, 0], strict=True)))
            steps.append([script.get(step, (Signal.NONE, 0)) for step in row])
        signals, tokens = query.step.new_tensor(steps).unbind(-1)
        embedded = self.host.model.get_input_embeddings()(tokens)
        return Reading(self.module.reading(signals, embedded), status=Status.NONE)

    @hookimpl
    def footprint(self) -> Footprint:
        touched = sum(parameter.numel() for parameter in self.parameters()) + self.host.hidden_size
        return Footprint(touched=touched, softmax=False, matrix_products=True, floats=True)

    @hookimpl
    def diagnostics(self) -> dict[str, Any]:
        unstored = [entry.id for entry in self.records.values() if not all(entry)]
        return {"keys": len(self.store.exact), "no_fact_found_in": unstored}
