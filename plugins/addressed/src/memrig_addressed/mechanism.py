"""The plugin's hooks. The residual site forms addresses, and the logits site forces tokens."""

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
    Status,
    View,
    hookimpl,
)
from memrig_addressed import boundaries, channel_training, reader_training
from memrig_addressed.addressing import Addresser, Key, Plan
from memrig_addressed.channel import Channel, IntegerChannel
from memrig_addressed.index import Entry, FactIndex
from memrig_addressed.reader import Reader
from memrig_addressed.reply import IDLE, ReplyController, ReplyState, exchanges
from memrig_addressed.settings import AddressedSettings
from memrig_addressed.vectors import Vectors

FORCING_BOOST = 100
"""Added to the logit of a forced token."""

States = Sequence[Sequence[ReplyState]]
"""[B][T]. Also the carry: each row continues from its last state."""


class Addressed(RecordPlugin[Entry], ModulePlugin):
    """An exact store, addressed by a subject's name and a learned relation, read in the model."""

    Settings = AddressedSettings
    settings: AddressedSettings
    bounded_by = "capacity"
    lists = "always"
    defers_index = True

    @property
    def fact_index(self) -> FactIndex:
        self.ensure_indexed()
        return self._index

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
        host, settings, seed = self.host, self.settings, self.settings.shared_seed
        channel = shared.get(
            "channel",
            {"drills": settings.drills, "seed": seed},
            lambda: channel_training.train_channel(host, settings.drills, seed),
        )
        reader = shared.get(
            "reader",
            {"layer": settings.layer, "rehearsals": settings.rehearsals, "seed": seed},
            lambda: reader_training.train_reader(shared, self.site, settings.rehearsals, seed),
        )
        self.module.load_state_dict({**channel, **reader})
        self.clear()

    def entries(self, records: Sequence[Record]) -> Iterable[Entry]:
        return map(Entry.of, records)

    def load_entry(self, data: Any) -> Entry:
        return Entry(*data)

    def clear(self) -> None:
        self._index = FactIndex(self.settings.capacity, interrupted=self.settings.interrupted)
        self.vectors.clear()
        vars(self).pop("controller", None)

    def add(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            self._index.write(entry)

    @hookimpl
    def address(self, query: Query) -> Address:
        return self._address(query, None)

    @hookimpl
    def locate(self, query: Query, ids: Sequence[tuple[str, ...]]) -> Address:
        return self._address(query, [self._plan(row_ids) for row_ids in ids])

    @hookimpl
    def read(self, address: Address, query: Query) -> Reading:
        if query.site == LogitsSite():
            return Reading(self._boost(query), status=Status.NONE)
        states = cast(States, address.carry)
        if address.keys is None:
            return Reading()
        keys = cast(Sequence[Sequence[Key | None]], address.keys)
        registers = [[self.controller.read(key) if key else None for key in row] for row in keys]
        further = [
            [state.fresh and len(state.keys) > query.hop + 1 for state in row] for row in states
        ]
        follow_up = None
        if any(map(any, further)):
            follow_up = attrs.evolve(query, carry=states, mask=query.mask.new_tensor(further))
        return Reading(
            self._steering(query, states),
            status=[[reg.status if reg else Status.NONE for reg in row] for row in registers],
            records=[[_records(reg) for reg in row] for row in registers],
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
    def controller(self) -> ReplyController:
        channel = IntegerChannel(self.channel) if self.settings.integer else self.channel
        return ReplyController(
            self.host.chat, Addresser(self.fact_index, self.vectors, channel, self.settings)
        )

    @cached_property
    def _boundary_signs(self) -> dict[boundaries.Boundary, dict[int, int]]:
        return boundaries.signs(self.host.chat)

    def _plan(self, ids: Sequence[str]) -> Plan | None:
        keys = []
        for place, id in (
            (tuple(self.fact_index.journal[id].key), id)
            for id in ids
            if id in self.fact_index.journal
        ):
            before = self.fact_index.read(place, View.PREVIOUS)
            view = View.PREVIOUS if id in _records(before) else View.CURRENT
            keys.append(self.controller.addresser.key(place, view))
        return Plan(tuple(dict.fromkeys(keys))) if keys else None

    def _address(self, query: Query, known: Sequence[Plan | None] | None) -> Address:
        if query.site == LogitsSite():
            return Address()
        states = cast(States, query.carry) if query.hop else self._states(query, known)
        if all(state is IDLE for row in states for state in row):
            return Address(carry=states)
        return Address(
            keys=[[_key(state, query.hop) for state in row] for row in states], carry=states
        )

    def _states(self, query: Query, known: Sequence[Plan | None] | None) -> States:
        assert query.hidden is not None
        steps, controller = query.step.tolist(), self.controller
        replying = max(max(row[-1] for row in steps), 1)
        due = (self.reader.due(query.hidden[:, -replying:]) > 0).tolist()
        histories = cache(partial(exchanges, query))  # an idle token does not need them
        starting = [b for b, row_steps in enumerate(steps) if 0 in row_steps]
        plans = [known[b] for b in starting] if known else None
        initial = iter(controller.initial_states([histories()[b][0] for b in starting], plans))
        states = []
        for b, row_steps in enumerate(steps):
            state, row = IDLE if query.carry is None else cast(States, query.carry)[b][-1], []
            for t, step in enumerate(row_steps, start=-len(row_steps)):
                if step == 0:
                    state = next(initial)
                elif step > 0 and (state is not IDLE or due[b][t]):
                    state = controller.next_state(state, histories()[b][1][:step], due=due[b][t])
                row.append(state)
            states.append(row)
        return states

    def _steering(self, query: Query, states: States) -> Tensor | None:
        assert query.hidden is not None
        active = [
            (b, t, state.waiting, state.forced[0] if state.forced else -1)
            for b, row in enumerate(states)
            for t, state in enumerate(row)
            if state.waiting or state.forced
        ]
        if not (active and self.settings.steer):
            return None
        b, t, waiting, tokens = query.tokens.new_tensor(active).T
        with torch.no_grad():
            added: Tensor = self.reader(query.hidden[b, t], waiting, tokens)
        return added.new_zeros(query.hidden.shape).index_put_((b, t), added)

    def _boost(self, query: Query) -> Tensor | None:
        assert query.scores is not None
        width = query.scores.shape[1]
        boosts = [
            (b, t, token, sign * FORCING_BOOST)
            for b, row in enumerate(cast(States, query.upstream[self.site].carry))
            for t, state in enumerate(row[-width:])
            for token, sign in self._signs(state).items()
        ]
        if not boosts:
            return None
        table = query.tokens.new_tensor(boosts).T
        return torch.sparse_coo_tensor(
            table[:3], table[3].float(), query.scores.shape, check_invariants=True
        )

    def _signs(self, state: ReplyState) -> dict[int, int]:
        """The tokens to boost (1) and to suppress (-1)."""
        if state.forced:
            return {state.forced[0]: 1}
        stops = self.host.chat.stops if state.goes_on or state.waiting else ()
        return (self._boundary_signs[state.boundary] if state.boundary else {}) | dict.fromkeys(
            stops, -1
        )


def _records(register: Register | None) -> tuple[str, ...]:
    assertion = register.assertion if register else None
    return tuple(member.record for member in assertion.all) if assertion else ()


def _key(state: ReplyState, hop: int) -> Key | None:
    """Each hop is looked up once, where the address forms. Later tokens read the last key."""
    if state.fresh:
        return state.keys[hop] if hop < len(state.keys) else None
    return state.keys[-1] if state.keys else None
