"""The sieve's hooks. A clause goes into the prompt, and an abstention into the logits."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, cast

import attrs
import torch
from attrs.validators import ge, le
from torch.nn import functional

from memrig import (
    ABSTENTION,
    Address,
    Footprint,
    Host,
    LogitsSite,
    PromptSite,
    Query,
    Reading,
    Record,
    RecordPlugin,
    Site,
    Status,
    hookimpl,
    next_tokens,
    setting,
)
from memrig_sieve.log import Entry, Log

HIT_PREAMBLE = "Memory: {facts}\nAnswer by repeating the memory.\nQuestion: "
_INSTRUCTION_PHRASES = ("Answer by", " by repeating")
"""A small model may repeat the instruction along with the memory, so these are banned."""
FORCING_BOOST = 100.0
"""Added to the logit of each token of an abstention. A small model ignores a request for one."""

Key = tuple[int, ...]
"""The numbers of the clauses to read. Empty if words matched but no clause was admitted."""


@attrs.frozen
class SieveSettings:
    capacity: int | None = setting(None, "Clauses that the ring holds. Unset: no limit", ge(1))
    hops: int = setting(1, "2 follows a hit's new words to a second clause", ge(1), le(2))
    order: Literal["pairs", "recency"] = setting(
        "pairs", "What ranks clauses that share equally many words: pairs, or recency"
    )
    use_triples: bool = setting(True, "Admit a fact only if the question names what it is about")
    abstain: bool = setting(True, f'Say "{ABSTENTION}" when a fact is absent or evicted')


class Sieve(RecordPlugin[Entry]):
    """An exact log of clauses, addressed by the primes of their words and read into the prompt."""

    Settings = SieveSettings
    settings: SieveSettings
    bounded_by = "capacity"
    lists = "always"
    given = ("text", "triple")
    defers_index = True

    @property
    def log(self) -> Log:
        self.ensure_indexed()
        return self._log

    @hookimpl
    def attach(self, host: Host) -> list[Site]:
        self._abstention = host.chat.reply("", ABSTENTION)
        self._banned = {text: host.chat.continuation(text) for text in _INSTRUCTION_PHRASES}
        return [PromptSite(), LogitsSite()]

    def entries(self, records: Sequence[Record]) -> Iterable[Entry]:
        return map(Entry.of, records)

    def load_entry(self, data: Any) -> Entry:
        return Entry(*data)

    def clear(self) -> None:
        settings = self.settings
        pairs_first = settings.order == "pairs"
        self._log = Log(
            settings.capacity, pairs_first=pairs_first, use_triples=settings.use_triples
        )

    def add(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            self._log.write(entry)

    @hookimpl
    def address(self, query: Query) -> Address:
        if query.site == LogitsSite():
            return Address()
        if not query.hop:
            return Address(keys=[[self._find(question)] for question in query.questions])
        rows = zip(query.questions, cast(Sequence[Key | None], query.carry), strict=True)
        return Address(keys=[[key and self._follow(question, key)] for question, key in rows])

    @hookimpl
    def locate(self, query: Query, ids: Sequence[tuple[str, ...]]) -> Address:
        if query.site == LogitsSite():
            return Address()
        first = self.log.first_clause
        return Address(
            keys=[[tuple(first[id] for id in row if id in first) or None] for row in ids]
        )

    @hookimpl
    def read(self, address: Address, query: Query) -> Reading:
        formed = query.upstream.get(PromptSite(), address)
        keys = [key for (key,) in cast(list[list[Key | None]], formed.keys)]
        texts, statuses, records = zip(*map(self._fetch, keys), strict=True)
        if query.site == LogitsSite():
            return self._steer(query, texts, statuses)
        follow_up = None
        if query.hop + 1 < self.settings.hops:
            onward = [
                key if key and len(key) == 1 and self.log.onward(question, key[0]) else None
                for question, key in zip(query.questions, keys, strict=True)
            ]
            mask = query.mask.new_tensor([[key is not None] for key in onward])
            follow_up = attrs.evolve(query, carry=onward, mask=mask)
        return Reading(
            texts,
            status=[[status] for status in statuses],
            records=[[ids] for ids in records],
            follow_up=follow_up,
        )

    @hookimpl
    def footprint(self) -> Footprint:
        return Footprint(touched=0, softmax=False, matrix_products=False, floats=False)

    @hookimpl
    def diagnostics(self) -> dict[str, Any]:
        store, owners = self.log.store, self.log.owners
        evictions = ((id, store.evicted_by(number)) for number, id in enumerate(owners))
        return {
            "clauses": len(store),
            "primes": len(self.log.registry),
            "evicted_by": {id: owners[later] for id, later in evictions if later is not None},
        }

    def _find(self, question: str) -> Key | None:
        search = self.log.search(question)
        if not any(search.primes):
            return None
        best = self.log.store.best(search)
        return () if best is None else self.log.listed_with(best)

    def _follow(self, question: str, key: Key) -> Key:
        search = self.log.onward(question, key[0])
        best = self.log.store.best(search) if search else None
        return key if best is None else (*key, *self.log.listed_with(best))

    def _fetch(self, key: Key | None) -> tuple[str | None, Status, tuple[str, ...]]:
        if key is None:
            return None, Status.NONE, ()
        texts = [text for number in key if (text := self.log.text(number)) is not None]
        if key and len(texts) == len(key):
            ids = tuple(self.log.owners[number] for number in key)
            return HIT_PREAMBLE.format(facts=" ".join(texts)), Status.HIT, ids
        return None, Status.EVICTED if key else Status.ABSENT, ()

    def _steer(
        self, query: Query, texts: Sequence[str | None], statuses: Sequence[Status]
    ) -> Reading:
        """Force an abstention where a fact is missing. On a hit, ban repeating the instruction."""
        assert query.scores is not None
        missing = [self.settings.abstain and s in (Status.ABSENT, Status.EVICTED) for s in statuses]
        tokens = next_tokens(query, [self._abstention if miss else () for miss in missing])
        signs = (tokens >= 0).long()
        for phrase, (*opening, last) in self._banned.items():
            # The instruction has the phrase once. If the memory has it too, it is allowed.
            rows = query.mask.new_tensor([[(text or "").count(phrase) == 1] for text in texts])
            due = rows & _follows(query, opening)
            tokens, signs = tokens.masked_fill(due, last), signs.masked_fill(due, -1)
        if not (any(missing) or signs.any()):
            return Reading()
        boost = (FORCING_BOOST * signs[..., None]).to(query.scores.dtype)
        value = torch.zeros_like(query.scores).scatter_(-1, tokens[..., None].clamp(min=0), boost)
        shown = (
            status if miss else Status.NONE for status, miss in zip(statuses, missing, strict=True)
        )
        return Reading(value, status=[[status] * tokens.shape[1] for status in shown])


def _follows(query: Query, tokens: Sequence[int]) -> torch.Tensor:
    """[B, T] where the reply so far ends with these tokens."""
    width, size = query.mask.shape[1], len(tokens)
    windows = functional.pad(query.tokens, (size, 0), value=-1).unfold(1, size, 1)[:, -width:]
    return (windows == query.tokens.new_tensor(tokens)).all(-1) & (query.step >= size)
