"""The plugin's hooks. The address forms at the prompt site, and the reader's sites follow it."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, cast

import attrs
from attrs import field, frozen
from torch import nn

from memrig import (
    ABSTENTION,
    Address,
    Classifier,
    Encoder,
    Footprint,
    Host,
    InputError,
    Judge,
    ModulePlugin,
    PromptSite,
    Query,
    Reading,
    Record,
    RecordPlugin,
    ResidualSite,
    Shared,
    Site,
    Snapshot,
    Status,
    View,
    as_list,
    as_sentence,
    facts_before,
    hookimpl,
    names,
    next_tokens,
)
from memrig_addressed import examples, extraction, intents
from memrig_addressed.addressing import Addresser, Key, Plan, Use
from memrig_addressed.calibration import MASK, Calibration, calibrate
from memrig_addressed.index import Entry, Index
from memrig_addressed.reader import Reader, train_reader
from memrig_addressed.scoring import Scorer
from memrig_addressed.search import Search
from memrig_addressed.settings import AddressedSettings

TRACED_HOPS = 8


@frozen
class Hop:
    """What one lookup reads. Two are equal if their keys are."""

    keys: tuple[Key, ...]
    label: str = field(eq=False)
    plan: Plan = field(eq=False)

    def __str__(self) -> str:
        return self.label


class Addressed(RecordPlugin[Entry], ModulePlugin):
    """An exact store, addressed by a subject's name and a question's meaning, read in the model."""

    Settings = AddressedSettings
    settings: AddressedSettings
    presets = {  # noqa: RUF012
        "multilingual": {
            "settings": {
                "encoder": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
                "ranker": "",
                "judge": "",
                "extract": False,
            }
        }
    }
    bounded_by = "capacity"
    lists = "always"
    defers_index = True

    @classmethod
    def upgrade(cls, settings: Mapping[str, Any], snapshot: Snapshot) -> tuple[Any, Snapshot]:
        """The records are as they were. Before 0.9.0 the shared parts were others, and before
        0.11.0 they held the intents' classifier."""
        if "intents" in settings:
            return settings, snapshot
        if "encoder" in settings:
            tensors = {k: v for k, v in snapshot.tensors.items() if k != "calibration.intents"}
            # One that had no judge, as in another language, takes no other English helper.
            english = {} if settings["judge"] else {"ranker": "", "extract": False}
            return {**settings, **english}, Snapshot(tensors, snapshot.data)
        kept = {name: settings[name] for name in ("capacity", "hops", "shared_seed")}
        rehearsals = min(settings["rehearsals"], AddressedSettings().rehearsals)
        return kept | {"rehearsals": rehearsals}, Snapshot({}, snapshot.data)

    @hookimpl
    def attach(self, host: Host) -> list[Site]:
        settings, device = self.settings, str(host.device)
        if host.depth < 2:
            raise InputError("addressed needs a model with two layers or more")
        layer = settings.layer or 9 * host.depth // 10
        self.settings = attrs.evolve(settings, layer=layer)
        self.host, self.site = host, ResidualSite(layer)
        self.probed = ResidualSite(min(host.depth // 2, layer - 1))
        self.encoder = Encoder(settings.encoder, device)
        self.ranker = Judge(settings.ranker, device) if settings.ranker else None
        self.judge = Judge(settings.judge, device) if settings.judge else None
        named = str(intents.ADAPTER) if settings.intents == Judge.BUILT_IN else settings.intents
        self.intents = Classifier(named, device, len(intents.Intent))
        extracts = settings.extract and settings.steer
        self.extractor = Classifier(str(extraction.ADAPTER), device, 2) if extracts else None
        self.calibration = Calibration(self.encoder.encode([MASK]).shape[1], host.chat)
        self.reader = Reader(host).to(host.device)
        self.module = nn.ModuleDict({"calibration": self.calibration, "reader": self.reader})
        return [PromptSite(), self.probed, self.site] if settings.steer else [PromptSite()]

    @hookimpl
    def prepare(self, shared: Shared) -> None:
        size, seed = self.settings.rehearsals, self.settings.shared_seed
        recipe = {"size": size, "seed": seed, "examples": examples.digest()}
        calibration = shared.get(
            "calibration",
            recipe | {"encoder": self.encoder.encode([MASK])[0, :8].round(3).tolist()},
            lambda: calibrate(self.encoder, self.host.chat, size, seed),
        )
        reader = shared.get(
            "reader",
            recipe | {"layer": self.site.layer},
            lambda: train_reader(shared, self.site, self.probed, size, seed),
        )
        self.module.load_state_dict({**calibration, **reader})

    @hookimpl
    def restore(self, snapshot: Snapshot) -> None:
        if not snapshot.tensors:  # `upgrade` has dropped them
            self.prepare(Shared(self.host, type(self)))
        super().restore(Snapshot(snapshot.tensors or self.module.state_dict(), snapshot.data))

    def entries(self, records: Sequence[Record]) -> Iterable[Entry]:
        return map(Entry.of, records)

    def load_entry(self, data: Any) -> Entry:
        return Entry(*data)

    def clear(self) -> None:
        self._index = Index(self.settings.capacity)
        self.encoder.kept.clear()
        vars(self).pop("addresser", None)

    def add(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            self._index.write(entry)
        vars(self).pop("addresser", None)

    @hookimpl
    def write(self, records: Sequence[Record]) -> None:
        """Notes are encoded now, and one fact of each relation. The rest wait for a question."""
        samples = {(r.triple and r.triple.relation) or (r.id,): r for r in records}
        entries = [*map(Entry.of, samples.values())]
        self.encoder.keep(entry.statement for entry in entries if not entry.subject)
        self.encoder.keep(text for entry in entries if entry.relation for text in entry.wordings)
        super().write(records)  # last, so that text which the encoder refuses is not stored

    @hookimpl
    def forget(self, ids: Sequence[str]) -> None:
        vectors = dict(self.encoder.kept)
        super().forget(ids)
        surviving = vectors.keys() & {entry.statement for entry in self.records.values()}
        self.encoder.kept.update((text, vectors[text]) for text in surviving)

    @property
    def index(self) -> Index:
        self.ensure_indexed()
        return self._index

    @cached_property
    def addresser(self) -> Addresser:
        search = Search(self.index, self.encoder, self.calibration, self.settings.hops)
        scorer = Scorer(self.index, self.ranker, self.judge, self.settings.threshold)
        return Addresser(
            search, scorer, self.intents, self.extractor, abstain=self.settings.abstain
        )

    @hookimpl
    def address(self, query: Query) -> Address:
        if query.site != PromptSite():
            return self._in_the_model(query)
        if query.hop:
            return self._hop(query, cast(Sequence[Plan | None], query.carry))
        return self._hop(query, [self.addresser.plan(question) for question in query.questions])

    @hookimpl
    def locate(self, query: Query, ids: Sequence[tuple[str, ...]]) -> Address:
        if query.site != PromptSite():
            return self._in_the_model(query)
        return self._hop(query, [self._plan_for(row) for row in ids])

    @hookimpl
    def read(self, address: Address, query: Query) -> Reading:
        if query.site == PromptSite():
            return self._lookup(address, query)
        if query.site == self.probed or address.carry is None:
            return Reading()
        assert query.hidden is not None
        tokens = next_tokens(query, cast(Sequence[list[int]], address.carry))
        b, t = (tokens >= 0).nonzero().T
        if not len(b):
            return Reading()
        added = self.reader(query.hidden[b, t], tokens[b, t]).detach()
        value = added.new_zeros(query.hidden.shape).index_put_((b, t), added)
        return Reading(value, status=Status.NONE)

    @hookimpl
    def helpers(self) -> dict[str, int]:
        used = filter(None, (self.encoder, self.intents, self.ranker, self.judge, self.extractor))
        return {name: size for helper in used for name, size in helper.size.items()}

    @hookimpl
    def footprint(self) -> Footprint:
        touched = sum(self.helpers().values()) + sum(p.numel() for p in self.parameters())
        return Footprint(touched=touched, softmax=True, matrix_products=True, floats=True)

    @hookimpl
    def diagnostics(self) -> dict[str, Any]:
        store = self.index.store
        return {"keys": len(store), "evicted_by": list(store.evicted.values())}

    def _plan_for(self, ids: Sequence[str]) -> Plan | None:
        index, keys = self.index, dict[Key, None]()
        for entry in (index.entries[id] for id in ids if id in index.entries):
            place = tuple(entry.key)
            previous = entry in index.held(place, View.PREVIOUS)
            keys[Key(place, View.PREVIOUS if previous else View.CURRENT)] = None
        has_value = bool(keys) and bool(index.latest[[*keys][-1].place].value)
        return Plan((tuple(keys),), Use.VALUES if has_value else Use.RECORDS) if keys else None

    def _hop(self, query: Query, plans: Sequence[Plan | None]) -> Address:
        """Each key is a hop of its own in the trace, and the last hop has all that are left."""
        hops: list[list[Hop | None]] = []
        for plan in plans:
            stop = None if query.hop + 1 == TRACED_HOPS else query.hop + 1
            keys = tuple(_keys(plan)[query.hop : stop])
            label = "; ".join(map(self._label, keys)) or "nothing stored"
            hops.append([Hop(keys, label, plan) if plan and (keys or not query.hop) else None])
        return Address(keys=hops, carry=plans)

    def _label(self, key: Key) -> str:
        label = self.index.label(key.place)
        return label if key.view is View.CURRENT else f"{label} ({key.view})"

    def _lookup(self, address: Address, query: Query) -> Reading:
        texts, statuses, records = [], [], []
        for (hop,) in cast(Sequence[Sequence[Hop | None]], address.keys):
            keys, in_prompt = hop.keys if hop else (), hop and self._use(hop.plan) is not Use.VALUES
            texts.append(self._records_text(hop.plan) if hop and in_prompt else None)
            missing = Status.ABSENT if hop else Status.NONE
            statuses.append(
                [self.index.read(keys[0].place, keys[0].view).status if keys else missing]
            )
            records.append(
                [tuple(entry.id for key in keys for entry in self.index.held(key.place, key.view))]
            )
        plans = cast(Sequence[Plan | None], address.carry)
        further = [[query.hop + 1 < min(len(_keys(plan)), TRACED_HOPS)] for plan in plans]
        follow_up = attrs.evolve(query, carry=plans, mask=query.mask.new_tensor(further))
        return Reading(texts, status=statuses, records=records, follow_up=follow_up)

    def _use(self, plan: Plan) -> Use:
        return plan.use if self.settings.steer else Use.RECORDS

    def _records_text(self, plan: Plan) -> str | None:
        lines = []
        for key in dict.fromkeys(_keys(plan)):
            for entry in self.index.held(key.place, key.view):
                line = entry.statement
                if entry.subject and not names(line, entry.value):
                    line = as_sentence(f"{self.index.label(key.place)}: {entry.value}")
                lines.append(line if key.view is View.CURRENT else f"Formerly: {line}")
        return facts_before(lines, raw=self.host.chat.raw) if lines else None

    def _in_the_model(self, query: Query) -> Address:
        """The carry is the probe's verdict at one site, and the reader's tokens at the other."""
        if query.carry is not None:
            return Address(carry=query.carry)
        hops = cast(Sequence[Sequence[Hop | None]], query.upstream[PromptSite()].keys)
        if not any(hop for (hop,) in hops):
            return Address()
        assert query.hidden is not None
        carry: list[Any] = [[]] * len(hops)
        for b, ((hop,), replied) in enumerate(zip(hops, query.step[:, -1].tolist(), strict=True)):
            mask, end = query.token_mask[b], -replied or None
            prompt = query.tokens[b, mask][:end].tolist() if hop else []
            if hop and query.site == self.site:
                verdicts = cast(Sequence[str], query.upstream[self.probed].carry)
                carry[b] = self._tokens(hop.plan, verdicts[b], prompt)
            elif hop and hop.plan.claim:
                states = query.hidden[b, mask][
                    self.host.chat.span(prompt, hop.plan.claim).start : end
                ]
                carry[b] = "No" if self.reader.objection(states) > 0 else "Yes"
        return Address(carry=carry)

    def _tokens(self, plan: Plan, verdict: str, prompt: list[int]) -> list[int]:
        """What the reader steers the reply's opening to."""
        chat = self.host.chat
        turn = chat.last_turn(prompt)
        at_start = turn.reply_start == len(prompt)
        held = [
            [key.part or entry.value for entry in self.index.held(key.place, key.view)]
            for *_, key in plan.chains
        ]
        if plan.use is not Use.VALUES and any(held):
            opens = plan.use is Use.VERDICT and at_start and not turn.lead
            return chat.reply("", verdict)[:-1] if opens else []
        lists = [as_list(values) for values in held]
        text = " ".join(as_sentence(values or ABSTENTION) for values in lists or [""])
        text = text if chat.templated else " ".join(text.split())  # a blank line would end it
        begun = prompt[turn.reply_start or len(prompt) :]
        reply = [*turn.lead, *chat.reply("", text)]
        if turn.reply_start and reply[: len(begun)] == begun:
            return reply[len(begun) :]
        if names(chat.decode(begun), text):
            return []
        spaced = chat.tokenizer.decode(prompt[-1:])[-1:].isspace()  # a running text goes on
        return chat.continuation(text if spaced else f" {text}")


def _keys(plan: Plan | None) -> list[Key]:
    return [key for chain in plan.chains for key in chain] if plan else []
