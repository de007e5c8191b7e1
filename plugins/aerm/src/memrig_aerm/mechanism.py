"""The hooks of `aerm` and `prime_route`.

The heads form a key at the tag layer, once the prompt is complete. The store is read with that key
after the read layer and at the logits.
"""

from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple, cast

import attrs
from torch import nn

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
    RelationStore,
    ResidualSite,
    Shared,
    Site,
    Status,
    View,
    hookimpl,
)
from memrig_aerm import training
from memrig_aerm.heads import Heads, IntegerHeads, Words, parsed
from memrig_aerm.ledger import BOTH_VIEWS, Key, Ledger
from memrig_aerm.parse import QUESTION, STATEMENT, Parse, Tag, Trigger
from memrig_aerm.reader import EMPTY, ForcedTokens, Reader, Registers, forced_tokens, prompts
from memrig_aerm.routes import Route, SemiprimeRoute
from memrig_aerm.settings import AermSettings, PrimeRouteSettings, StoreSettings, layers

_VIEWS = {Trigger.READ_CURRENT: (View.CURRENT,), Trigger.READ_PREVIOUS: (View.PREVIOUS,)}
_PARSE_BATCH = 256


class Entry(NamedTuple):
    id: str
    parse: Parse


class _TagHeadMemory(RecordPlugin[Entry], ModulePlugin):
    settings: StoreSettings
    given = ("text",)

    def new_ledger(self) -> Ledger:
        raise NotImplementedError

    @hookimpl
    def attach(self, host: Host) -> list[Site]:
        tag, read = layers(self.settings, host.depth)
        self.settings = attrs.evolve(self.settings, tag_layer=tag, read_layer=read)
        self.host, self.tag_site, self.read_site = host, ResidualSite(tag), ResidualSite(read)
        self.heads, self.reader = self._new_heads(), Reader(host).to(host.device)
        self.module = nn.ModuleDict({"heads": self.heads, "reader": self.reader})
        return [self.tag_site, self.read_site, LogitsSite()]

    @hookimpl
    def prepare(self, shared: Shared) -> None:
        host, settings, seed = self.host, self.settings, self.settings.shared_seed

        def heads() -> Any:
            examples = training.head_examples(
                host, self.tag_site.layer, settings.corpus, settings.prose, seed
            )
            return training.train_heads(self._new_heads(), examples, settings.head_epochs, seed)

        def recipe(*names: str) -> dict[str, Any]:
            return {name: getattr(settings, name) for name in (*names, "shared_seed")}

        reader = partial(
            training.train_reader, shared, self.read_site.layer, settings.rehearsals, seed
        )
        for_heads = recipe("tag_layer", "head_width", "prose", "corpus", "head_epochs")
        self.heads.load_state_dict(shared.get("heads", for_heads, heads))
        self.reader.load_state_dict(
            shared.get("reader", recipe("read_layer", "rehearsals"), reader)
        )

    def entries(self, records: Sequence[Record]) -> Iterable[Entry]:
        parses: list[Parse] = []
        for start in range(0, len(records), _PARSE_BATCH):
            texts = [record.text for record in records[start : start + _PARSE_BATCH]]
            states = self.host.states(texts, self.tag_site.layer)
            parses += self._parse([Words.of(self.host, *encoded) for encoded in states], STATEMENT)
        return (Entry(record.id, parse) for record, parse in zip(records, parses, strict=True))

    def dump_entry(self, entry: Entry) -> Any:
        return [entry.id, entry.parse.as_data()]

    def load_entry(self, data: Any) -> Entry:
        return Entry(data[0], Parse.from_data(data[1]))

    def clear(self) -> None:
        self.ledger = self.new_ledger()
        self._forced_tokens = lru_cache(4096)(partial(forced_tokens, self.host))

    def add(self, entries: Sequence[Entry]) -> None:
        for id, parse in entries:
            self.ledger.write(id, parse)

    @hookimpl
    def address(self, query: Query) -> Address:
        keys = query.carry if query.site == self.tag_site else query.upstream[self.tag_site].carry
        return _address_from_last_prompt_token(
            query, self._keys(query) if keys is None else list(keys)
        )

    @hookimpl
    def locate(self, query: Query, ids: Sequence[tuple[str, ...]]) -> Address:
        keys = [self.ledger.locate(row[0]) if row else None for row in ids]
        if self.settings.read == "always":
            keys = [key and attrs.evolve(key, views=BOTH_VIEWS) for key in keys]
        return _address_from_last_prompt_token(query, keys)

    @hookimpl
    def read(self, address: Address, query: Query) -> Reading:
        if query.site == self.tag_site:
            return Reading()
        keys = cast(list[Key | None], address.carry)
        value = self.reader(query, [self._registers(key) for key in keys])
        statuses, records = [], []
        for key, steps in zip(keys, query.step.tolist(), strict=True):
            registers = [r for r in self.ledger.read(key) if r.status is not Status.NONE]
            status = registers[0].status if registers else Status.NONE
            ids = tuple(r.assertion.record for r in registers if r.assertion)
            statuses.append([status if step >= 0 else Status.NONE for step in steps])
            records.append([ids if step >= 0 else () for step in steps])
        return Reading(value, status=statuses, records=records)

    @hookimpl
    def blame(self, record: Record, history: Sequence[Record], key: Hashable | None) -> str | None:
        return self.ledger.blame(record, history, cast(Key | None, key))

    @hookimpl
    def footprint(self) -> Footprint:
        heads = sum(parameter.numel() for parameter in self.heads.parameters())
        touched = heads + self.reader.touched()
        return Footprint(touched=touched, softmax=False, matrix_products=True, floats=True)

    @hookimpl
    def diagnostics(self) -> dict[str, Any]:
        ledger = self.ledger
        return {
            "keys": len(ledger.store),
            "evicted_by": list(ledger.store.evicted.values()),
            "conflicts": ledger.conflicts,
            "unstored": ledger.unstored(),
            "doubtful": [id for id, parse in ledger.journal.items() if not parse.sure],
        }

    def _new_heads(self) -> Heads:
        size, settings = self.host.hidden_size, self.settings
        return Heads(size, settings.head_width, settings.shared_seed).to(self.host.device)

    def _parse(self, texts: Sequence[Words], roles: Sequence[Tag]) -> list[Parse]:
        return parsed(
            IntegerHeads(self.heads) if self.settings.integer else self.heads, texts, roles
        )

    def _keys(self, query: Query) -> list[Key | None]:
        assert query.hidden is not None
        rows = zip(prompts(query), query.hidden, strict=True)
        texts = [Words.of(self.host, tokens, states[columns]) for (tokens, columns), states in rows]
        return [self._key(parse) for parse in self._parse(texts, QUESTION)]

    def _key(self, parse: Parse) -> Key | None:
        if len(parse.spans) < len(QUESTION):
            return None
        views: tuple[View, ...] = _VIEWS.get(parse.trigger, ())
        if self.settings.read == "always":
            views = BOTH_VIEWS if parse.sure else ()
        return Key(self.ledger.route.find(parse), views, parse)

    def _registers(self, key: Key | None) -> Registers:
        # If neither the entity nor the relation was ever written, the model answers by itself.
        always_abstain = self.settings.abstain == "always"
        if key is None or not (always_abstain or self.ledger.route.is_familiar(key.parse)):
            return EMPTY
        current, previous = (
            ForcedTokens()
            if register.status is Status.NONE
            else self._forced_tokens(
                register.status, register.assertion and register.assertion.value
            )
            for register in self.ledger.read(key)
        )
        return current, previous


class Aerm(_TagHeadMemory):
    """An exact versioned store of (entity, relation) keys, which learned tag heads address."""

    Settings = AermSettings
    settings: AermSettings
    bounded_by = "capacity"

    def new_ledger(self) -> Ledger:
        return Ledger(Route(), RelationStore(self.settings.capacity))


class PrimeRoute(_TagHeadMemory):
    """aerm's heads and reader, with keys that are products of two primes."""

    Settings = PrimeRouteSettings
    settings: PrimeRouteSettings

    def new_ledger(self) -> Ledger:
        return Ledger(SemiprimeRoute(rescue=self.settings.policy == "sieve"), RelationStore())


def _address_from_last_prompt_token(query: Query, keys: Sequence[Key | None]) -> Address:
    rows = zip(keys, query.step.tolist(), strict=True)
    return Address(
        keys=[[key if s >= 0 else None for s in steps] for key, steps in rows], carry=keys
    )
