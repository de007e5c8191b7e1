"""The pair cache: predicts the token that last followed the previous and the current token."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, cast

import attrs
import torch
from attrs.validators import gt, lt
from torch.nn import functional

from memrig import (
    Address,
    Footprint,
    Host,
    LogitsSite,
    Query,
    Reading,
    Record,
    RecordPlugin,
    Site,
    Status,
    hookimpl,
    setting,
)

Pair = tuple[int, int]


@attrs.frozen
class PairCacheSettings:
    weight: float = setting(0.25, "The probability given to the cached token", gt(0), lt(1))


class Entry(NamedTuple):
    id: str
    tokens: list[int]


class PairCache(RecordPlugin[Entry]):
    """Boosts the token that last followed the latest two, in this text or else in a record."""

    Settings = PairCacheSettings
    settings: PairCacheSettings
    given = ("text",)

    @hookimpl
    def attach(self, host: Host) -> list[Site]:
        self.chat = host.chat
        return [LogitsSite()]

    def entries(self, records: Sequence[Record]) -> Iterable[Entry]:
        return (Entry(record.id, self.chat.reply("", record.text)[:-1]) for record in records)

    def load_entry(self, data: Any) -> Entry:
        return Entry(*data)

    def clear(self) -> None:
        self.table: dict[Pair, tuple[int, tuple[str, ...]]] = {}

    def add(self, entries: Sequence[Entry]) -> None:
        for id, tokens in entries:
            for previous, token, successor in zip(tokens, tokens[1:], tokens[2:], strict=False):
                self.table[previous, token] = successor, (id,)

    @hookimpl
    def address(self, query: Query) -> Address:
        pairs = functional.pad(query.tokens, (1, 0), value=-1).unfold(1, 2, 1)
        latest = pairs[:, -query.mask.shape[1] :].tolist()
        return Address(keys=[[tuple(pair) for pair in row] for row in latest])

    @hookimpl
    def read(self, address: Address, query: Query) -> Reading:
        assert query.scores is not None
        keys = cast(list[list[Pair]], address.keys)
        hits = [
            [
                (token, ()) if token >= 0 else self.table.get(key, (-1, ()))
                for key, token in zip(*row, strict=True)
            ]
            for row in zip(keys, _successors_in_context(query).tolist(), strict=True)
        ]
        tokens = query.tokens.new_tensor([[[token] for token, _ in row] for row in hits])
        cached, weight = tokens.clamp(min=0), self.settings.weight
        # Raising one logit by log(1 + w / ((1 - w)·p)) turns P into (1 - w)·P + w·[cached].
        scores = query.scores.float()
        log_p = scores.gather(-1, cached) - scores.logsumexp(-1, keepdim=True)
        boost = functional.softplus(torch.tensor(weight).logit() - log_p) * (tokens >= 0)
        return Reading(
            torch.zeros_like(scores).scatter_(-1, cached, boost),
            status=[[Status.ABSENT if t < 0 else Status.HIT for t, _ in row] for row in hits],
            records=[[ids for _, ids in row] for row in hits],
        )

    @hookimpl
    def footprint(self) -> Footprint:
        return Footprint(touched=0, softmax=True, matrix_products=False, floats=True)


def _successors_in_context(query: Query) -> torch.Tensor:
    """[B, T] what followed the latest earlier occurrence of each position's pair, or -1."""
    tokens = query.tokens.where(query.token_mask, -1)
    previous = functional.pad(tokens, (1, -1), value=-1)
    columns = torch.arange(tokens.shape[1], device=tokens.device)
    asked = columns[-query.mask.shape[1] :]
    same = (tokens[:, asked, None] == tokens[:, None]) & (
        previous[:, asked, None] == previous[:, None]
    )
    latest = (columns + 1).where(same & (columns < asked[:, None]), 0).amax(-1)  # [B, T]
    return tokens.gather(1, latest).where(latest > 0, -1)
