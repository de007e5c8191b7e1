"""kv_local's hooks. A router forms the address, and the value enters at each step of the reply."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, cast

import attrs
import cattrs
import torch
from torch import Tensor
from torch.nn import functional

from memrig import (
    Address,
    Example,
    Footprint,
    Host,
    InputError,
    Plugin,
    Query,
    Reading,
    Record,
    ResidualSite,
    RouterSite,
    Site,
    Snapshot,
    Status,
    Trainer,
    hookimpl,
    training_examples,
)
from memrig_kv_anticollapse.local import keys
from memrig_kv_anticollapse.local.search import Chain, Search
from memrig_kv_anticollapse.local.settings import LocalSettings
from memrig_kv_anticollapse.local.space import Space

MAX_TOKENS = 32_768
"""Of all the questions. Every one is compared with every other."""
ECHO, ECHO_TOKENS = "About ", 32
"""A reply's states are taken after this word, so that it is tokenised as within a question."""
STRENGTH = 2.0
"""A new value's length, over that of the state that it is added to."""
_KEY_PARTS = ("vectors", "levels", "weights", "rarities", "owners")


@attrs.frozen
class Contents:
    """What is saved beside the tensors."""

    records: tuple[Record, ...] = ()
    replies: tuple[tuple[str, int, int], ...] = ()
    """Each distinct one, with its numbers of rows in `values` and in `echoes`."""
    gives: tuple[int, ...] = ()
    """Each slot's reply."""


class KvLocal(Plugin):
    """Learned slots, each keyed by several token states at once. It reads nothing if none fits."""

    Settings = LocalSettings
    settings: LocalSettings
    given = ("examples",)
    lists = "always"

    @hookimpl
    def attach(self, host: Host, seed: int) -> list[Site]:
        low, high = self.settings.key_layer, self.settings.layer
        low = host.depth // 5 if low is None else low
        high = 9 * host.depth // 10 if high is None else high
        self.settings = attrs.evolve(self.settings, key_layer=low, layer=high)
        self.host, self.seed, self.site = host, seed, ResidualSite(high)
        self.source = ResidualSite(low)
        self.router = RouterSite(self.source, from_question=True)
        self._hold({}, Contents())
        return [self.router, self.site]

    @hookimpl
    def write(self, records: Sequence[Record], trainer: Trainer) -> None:
        """Keys depend on each other, so all are found again. Only new replies are trained."""
        before, written = (self.tensors, self.contents), (*self.contents.records, *records)
        order = {x: n for n, record in enumerate(written) for x in record.examples}
        examples = sorted(training_examples(written), key=lambda x: order.get(x, len(written)))
        latest = {x.question.strip(): x for x in examples}
        try:
            if new := self._arrange(written, [*latest.values()], trainer):
                epochs, rate = self.settings.epochs, self.settings.learning_rate
                trainer.fit([self.tensors["values"]], new, epochs=epochs, learning_rate=rate)
        except BaseException:
            self._hold(*before)
            raise

    def _arrange(
        self, records: tuple[Record, ...], examples: Sequence[Example], trainer: Trainer
    ) -> list[Example]:
        """Builds the slots. Returns the examples that reach a value which is still untrained."""
        settings = self.settings
        size = sum(len(self.host.chat.literal(x.question)) for x in examples)
        if size > MAX_TOKENS:
            raise InputError(f"kv_local holds {MAX_TOKENS:,} tokens of questions, not {size:,}")
        known = dict(zip((r for r, _, _ in self.contents.replies), self._parts(), strict=True))
        space = self._space if self.tensors else self._new_space()
        states, texts = space.of([x.question for x in examples]), [x.reply for x in examples]
        groups = keys.grouped(states, texts) if settings.merge else [[n] for n in range(len(texts))]
        numbers = {reply: n for n, reply in enumerate(dict.fromkeys(texts))}
        gives, wanted = [numbers[texts[g[0]]] for g in groups], [numbers[text] for text in texts]
        found = keys.found([[states[n] for n in group] for group in groups], weigh=settings.weigh)
        right = (torch.tensor(wanted)[:, None] == torch.tensor(gives)).to(self.host.device)
        epochs = trainer.capped(settings.key_epochs)
        found = keys.trained(found, states, right, settings.threshold, epochs)

        new = {x.reply: x for x in examples if x.reply not in known}
        echoes = (echo[1:][:ECHO_TOKENS] for echo in space.of([ECHO + text for text in new]))
        parts = known | {r: (self._value(new[r]), e) for r, e in zip(new, echoes, strict=True)}
        tensors = {name: getattr(found, name) for name in _KEY_PARTS}
        tensors |= {"centre": space.centre, "whitener": space.whitener}
        tensors["values"], tensors["echoes"] = map(
            torch.cat, zip(*(parts[reply] for reply in numbers), strict=True)
        )
        replies = tuple((reply, len(parts[reply][0]), len(parts[reply][1])) for reply in numbers)
        self._hold(tensors, Contents(records, replies, tuple(gives)))
        return [
            example
            for example, own, number in zip(examples, states, wanted, strict=True)
            if example.reply in new and (c := self.search.best(own)) and gives[c[-1]] == number
        ]

    @hookimpl
    def address(self, query: Query) -> Address:
        if not self.contents.gives:
            return Address()
        if query.site == self.router:
            assert query.hidden is not None
            assert query.question_mask is not None
            rows = zip(self._space.placed(query.hidden), query.question_mask, strict=True)
            return Address(keys=[[self.search.best(states[mask])] for states, mask in rows])
        # The router has found the whole chain. Slot 0 is empty, and stands for a miss.
        firsts = [
            chain[query.hop] + 1 if chain[query.hop :] else 0 for chain in self._chains(query)
        ]
        slots = (query.step.new_tensor(firsts)[:, None] * (query.step >= 0))[..., None]
        return Address(weights=torch.ones_like(slots, dtype=torch.float32), slots=slots)

    @hookimpl
    def read(self, address: Address, query: Query) -> Reading:
        if address.slots is None:
            return Reading()
        assert query.hidden is not None
        start, length = self._rows[address.slots[..., 0]].unbind(-1)
        reads = (query.step >= 0) & (query.step < length)
        value = functional.embedding((start + query.step) * reads, self.tensors["values"])
        scale = query.hidden.detach().float().norm(dim=-1).where(reads, 0)
        further = reads.new_tensor([[len(chain) > query.hop + 1] for chain in self._chains(query)])
        return Reading(
            value * scale[..., None],
            status=[[Status.HIT if n else Status.NONE for n in row] for row in length.tolist()],
            follow_up=attrs.evolve(query, mask=query.mask & further & (query.step >= 0)),
        )

    @hookimpl
    def state(self) -> Snapshot:
        tensors = {name: tensor.detach() for name, tensor in self.tensors.items()}
        return Snapshot(tensors, cattrs.unstructure(self.contents))

    @hookimpl
    def restore(self, snapshot: Snapshot) -> None:
        tensors = {name: t.to(self.host.device, copy=True) for name, t in snapshot.tensors.items()}
        self._hold(tensors, cattrs.structure(snapshot.data, Contents))

    @hookimpl
    def parameters(self) -> list[Tensor]:
        return [t for name, t in self.tensors.items() if name in ("vectors", "levels", "values")]

    @hookimpl
    def footprint(self) -> Footprint:
        used = (t for name, t in self.tensors.items() if name not in ("values", "echoes"))
        touched = sum(tensor.numel() for tensor in used) + self.host.hidden_size
        return Footprint(touched=touched, softmax=False, matrix_products=True, floats=True)

    @hookimpl
    def diagnostics(self) -> dict[str, Any]:
        return {"slots": len(self.contents.gives), "sub_keys": len(self.tensors.get("owners", ()))}

    def _hold(self, tensors: dict[str, Tensor], contents: Contents) -> None:
        self.tensors, self.contents = tensors, contents
        if tensors:
            tensors["values"].requires_grad_()
        for derived in ("search", "_rows"):
            vars(self).pop(derived, None)

    @cached_property
    def search(self) -> Search:
        gives, echoes = self.contents.gives, [echo for _, echo in self._parts()]
        found = keys.Keys(**{name: self.tensors[name] for name in _KEY_PARTS}, slots=len(gives))
        return Search(
            found, [echoes[n] for n in gives], self.settings.threshold, self.settings.hops
        )

    @cached_property
    def _rows(self) -> Tensor:
        """[1 + slots, 2] where each one's value starts, and its number of steps."""
        lengths = [length for _, length, _ in self.contents.replies]
        spans = [*zip(accumulate(lengths, initial=0), lengths, strict=False)]
        rows = [(0, 0), *(spans[n] for n in self.contents.gives)]
        return torch.tensor(rows, device=self.host.device)

    def _parts(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Each reply's value and echo."""
        if self.contents.replies:
            _, steps, tokens = zip(*self.contents.replies, strict=True)
            values, echoes = self.tensors["values"].detach(), self.tensors["echoes"]
            yield from zip(values.split(steps), echoes.split(tokens), strict=True)

    def _chains(self, query: Query) -> list[Chain]:
        routes = cast(Sequence[Sequence[Chain | None]], query.upstream[self.router].keys)
        return [chain or () for (chain,) in routes]

    def _value(self, example: Example) -> Tensor:
        """[steps, D] to train from: for each token of the reply, the direction that predicts it."""
        embeddings: Tensor = self.host.model.get_output_embeddings().weight
        tokens = self.host.chat.reply(example.question, example.reply)
        directions = functional.normalize(embeddings[tokens].float() - self._mean_embedding, dim=-1)
        return STRENGTH * functional.pad(
            directions, (0, self.host.hidden_size - directions.shape[1])
        )

    @cached_property
    def _mean_embedding(self) -> Tensor:
        mean: Tensor = self.host.model.get_output_embeddings().weight.mean(0, dtype=torch.float32)
        return mean

    @property
    def _space(self) -> Space:
        return Space(self.host, self.source, self.tensors["centre"], self.tensors["whitener"])

    def _new_space(self) -> Space:
        return Space.fitted(self.host, self.source, self.seed, whiten=self.settings.whiten)
