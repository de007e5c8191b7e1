"""The hooks. Addresses form at the residual site, and the logits site repeats what is spelt."""

from collections.abc import Iterable, Sequence
from functools import cache, cached_property, partial
from typing import Any, cast

import attrs
import torch
from torch import Tensor, nn

from memrig import (
    Address,
    Footprint,
    Host,
    LogitsSite,
    ModulePlugin,
    Query,
    Reading,
    Record,
    RecordPlugin,
    Register,
    ResidualSite,
    Shared,
    Site,
    Snapshot,
    Status,
    View,
    hookimpl,
)
from memrig_addressed import bounds, lessons, rehearsals
from memrig_addressed.addressing import Addresser, Key, Plan
from memrig_addressed.channel import Channel, IntegerChannel
from memrig_addressed.index import Entry, FactIndex
from memrig_addressed.reader import Reader
from memrig_addressed.settings import AddressedSettings
from memrig_addressed.turn import IDLE, Speaker, Turn, exchanges
from memrig_addressed.vectors import Vectors

FORCING_BOOST = 100
"""Added to the logit of a token that is spelt."""

Turns = Sequence[Sequence[Turn]]
"""[B][T], which is also the carry: a row goes on from its last."""


class Addressed(RecordPlugin[Entry], ModulePlugin):
    """An exact store, addressed by a subject's name and a learned relation, read in the model."""

    Settings = AddressedSettings
    settings: AddressedSettings
    bounded_by = "capacity"
    lists = "always"

    @hookimpl
    def attach(self, host: Host) -> list[Site]:
        layer = 4 * host.depth // 5 if self.settings.layer is None else self.settings.layer
        self.settings = attrs.evolve(self.settings, layer=layer)
        seed = self.settings.shared_seed
        self.host, self.site = host, ResidualSite(layer)
        # Addresses are formed on the CPU: they are a few hundred numbers.
        self.vectors, self.channel = Vectors(host), Channel(seed)
        self.reader = Reader(host, seed).to(host.device)
        self.module = nn.ModuleDict(
            {"vectors": self.vectors, "channel": self.channel, "reader": self.reader}
        )
        return [self.site, LogitsSite()] if self.settings.insist else [self.site]

    @hookimpl
    def prepare(self, shared: Shared) -> None:
        host, own, seed = self.host, self.settings, self.settings.shared_seed
        channel = shared.get(
            "channel",
            {"drills": own.drills, "seed": seed},
            lambda: lessons.train_channel(host, own.drills, seed),
        )
        reader = shared.get(
            "reader",
            {"layer": own.layer, "rehearsals": own.rehearsals, "seed": seed},
            lambda: rehearsals.train_reader(shared, self.site, own.rehearsals, seed),
        )
        self.restore(Snapshot({**channel, **reader}, []))

    def entries(self, records: Sequence[Record]) -> Iterable[Entry]:
        return map(Entry.of, records)

    def load_entry(self, data: Any) -> Entry:
        return Entry(*data)

    def clear(self) -> None:
        self.fact_index = FactIndex(self.settings.capacity, interrupted=self.settings.interrupted)
        self.vectors.clear()
        vars(self).pop("speaker", None)

    def add(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            self.fact_index.write(entry)

    @hookimpl
    def address(self, query: Query) -> Address:
        return self._address(query, None)

    @hookimpl
    def locate(self, query: Query, ids: Sequence[tuple[str, ...]]) -> Address:
        return self._address(query, [self._plan(own) for own in ids])

    @hookimpl
    def read(self, address: Address, query: Query) -> Reading:
        if query.site == LogitsSite():
            return Reading(self._boost(query), status=Status.NONE)
        turns = cast(Turns, address.carry)
        if address.keys is None:
            return Reading()
        keys = cast(Sequence[Sequence[Key | None]], address.keys)
        registers = [[self.speaker.read(key) if key else None for key in row] for row in keys]
        further = [[turn.fresh and len(turn.keys) > query.hop + 1 for turn in row] for row in turns]
        follow_up = None
        if any(map(any, further)):
            follow_up = attrs.evolve(query, carry=turns, mask=query.mask.new_tensor(further))
        return Reading(
            self._steering(query, turns),
            status=[[each.status if each else Status.NONE for each in row] for row in registers],
            records=[[_records(each) for each in row] for row in registers],
            follow_up=follow_up,
        )

    @hookimpl
    def footprint(self) -> Footprint:
        touched = sum(parameter.numel() for parameter in self.parameters())
        return Footprint(touched=touched, softmax=False, matrix_products=True, floats=True)

    @hookimpl
    def diagnostics(self) -> dict[str, Any]:
        store = self.fact_index.store
        return {"keys": len(store), "evicted_by": list(store.evicted.values())}

    @cached_property
    def speaker(self) -> Speaker:
        channel = IntegerChannel(self.channel) if self.settings.integer else self.channel
        return Speaker(
            self.host.chat, Addresser(self.fact_index, self.vectors, channel, self.settings)
        )

    @cached_property
    def _bounds(self) -> dict[bounds.Bound, dict[int, int]]:
        return bounds.signs(self.host.chat)

    def _plan(self, ids: Sequence[str]) -> Plan | None:
        keys = []
        for place, id in (
            (tuple(self.fact_index.journal[id].key), id)
            for id in ids
            if id in self.fact_index.journal
        ):
            before = self.fact_index.read(place, View.PREVIOUS)
            view = View.PREVIOUS if id in _records(before) else View.CURRENT
            keys.append(self.speaker.addresser.key(place, view))
        return Plan(tuple(dict.fromkeys(keys))) if keys else None

    def _address(self, query: Query, known: Sequence[Plan | None] | None) -> Address:
        if query.site == LogitsSite():
            return Address()
        turns = cast(Turns, query.carry) if query.hop else self._turns(query, known)
        if all(turn is IDLE for row in turns for turn in row):
            return Address(carry=turns)
        return Address(keys=[[_key(turn, query.hop) for turn in row] for row in turns], carry=turns)

    def _turns(self, query: Query, known: Sequence[Plan | None] | None) -> Turns:
        assert query.hidden is not None
        steps, speaker = query.step.tolist(), self.speaker
        replying = max(max(row[-1] for row in steps), 1)
        due = (self.reader.due(query.hidden[:, -replying:]) > 0).tolist()
        histories = cache(partial(exchanges, query))  # an idle token has no need of them
        opening = [b for b, own in enumerate(steps) if 0 in own]
        plans = [known[b] for b in opening] if known else None
        opened = iter(speaker.openings([histories()[b][0] for b in opening], plans))
        turns = []
        for b, own in enumerate(steps):
            turn, row = IDLE if query.carry is None else cast(Turns, query.carry)[b][-1], []
            for t, step in enumerate(own, start=-len(own)):
                if step == 0:
                    turn = next(opened)
                elif step > 0 and (turn is not IDLE or due[b][t]):
                    turn = speaker.following(turn, histories()[b][1][:step], due=due[b][t])
                row.append(turn)
            turns.append(row)
        return turns

    def _steering(self, query: Query, turns: Turns) -> Tensor | None:
        assert query.hidden is not None
        live = [
            (b, t, turn.waiting, turn.spelling[0] if turn.spelling else -1)
            for b, row in enumerate(turns)
            for t, turn in enumerate(row)
            if turn.waiting or turn.spelling
        ]
        if not (live and self.settings.steer):
            return None
        b, t, waiting, tokens = query.tokens.new_tensor(live).T
        with torch.no_grad():
            added: Tensor = self.reader(query.hidden[b, t], waiting, tokens)
        return added.new_zeros(query.hidden.shape).index_put_((b, t), added)

    def _boost(self, query: Query) -> Tensor | None:
        assert query.scores is not None
        width = query.scores.shape[1]
        boosts = [
            (b, t, token, sign * FORCING_BOOST)
            for b, row in enumerate(cast(Turns, query.upstream[self.site].carry))
            for t, turn in enumerate(row[-width:])
            for token, sign in self._signs(turn).items()
        ]
        if not boosts:
            return None
        table = query.tokens.new_tensor(boosts).T
        return torch.sparse_coo_tensor(
            table[:3], table[3].float(), query.scores.shape, check_invariants=True
        )

    def _signs(self, turn: Turn) -> dict[int, int]:
        """The tokens to favour (1) and to bar (-1)."""
        if turn.spelling:
            return {turn.spelling[0]: 1}
        stops = self.host.chat.stops if turn.goes_on or turn.waiting else ()
        return (self._bounds[turn.bound] if turn.bound else {}) | dict.fromkeys(stops, -1)


def _records(register: Register | None) -> tuple[str, ...]:
    held = register.assertion if register else None
    return tuple(each.record for each in held.all) if held else ()


def _key(turn: Turn, hop: int) -> Key | None:
    """Each hop is looked up once, where the address forms. After that, the last is served."""
    if turn.fresh:
        return turn.keys[hop] if hop < len(turn.keys) else None
    return turn.keys[-1] if turn.keys else None
