"""Decoding of one batch, on either path."""

from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import torch
from attrs import field, frozen
from torch import Tensor

from memrig.engine.path import Path
from memrig.engine.stream import Stream
from memrig.engine.trace import Access
from memrig.errors import CheckError


@frozen
class Reply:
    text: str
    """The answer, without any thinking trace."""
    tokens: tuple[int, ...]
    truncated: bool
    """True if the token cap ended it."""
    margin: float
    """The least lead of a chosen token over the runner-up, as a share of that step's top logit."""
    prompt: str = ""
    """What the model was given, with the template and any text that the memory put there."""
    accesses: tuple[Access, ...] = field(default=(), repr=False)
    thought: str = ""


Sampler = Callable[[Tensor], Tensor]
"""From [B, V] logits to scores whose best is the token to take."""


class Decoded(NamedTuple):
    tokens: list[int]
    margin: float
    ended: bool


def free(
    path: Path,
    stream: Stream,
    ends: Callable[[list[int]], bool],
    limit: int,
    sampler: Sampler | None,
) -> dict[int, Decoded]:
    """By row index. Finished rows leave the batch."""
    rows = {row.index: Decoded([], float("inf"), False) for row in stream.rows}
    with closing(path.decode(stream)) as steps:
        for count, scores in enumerate(steps, start=1):
            chosen, leads = _choose(sampler(scores) if sampler else scores)
            for row, token, lead in zip(stream.rows, chosen.tolist(), leads.tolist(), strict=True):
                tokens, margin, _ = rows[row.index]
                tokens.append(token)
                rows[row.index] = Decoded(tokens, min(margin, lead), ends(tokens))
            alive = [not rows[row.index].ended for row in stream.rows]
            if count == limit or not any(alive):
                break
            stream.advance(_survivors(alive), chosen)
    return rows


def forced(path: Path, stream: Stream, replies: dict[int, tuple[int, ...]]) -> dict[int, Tensor]:
    """Each row's logits, [R, V], when its reply is fed one token at a time."""
    logits: dict[int, list[Tensor]] = {row.index: [] for row in stream.rows}
    with closing(path.decode(stream)) as steps:
        for count, scores in enumerate(steps, start=1):
            for row, row_scores in zip(stream.rows, scores, strict=True):
                logits[row.index].append(row_scores)
            alive = [count < len(replies[row.index]) for row in stream.rows]
            if not any(alive):
                break
            given = [replies[row.index][count - 1] for row in stream.rows]
            stream.advance(_survivors(alive), stream.tokens.new_tensor(given))
    return {index: torch.stack(rows) for index, rows in logits.items()}


def _choose(scores: Tensor) -> tuple[Tensor, Tensor]:
    """The best token and its lead. It overwrites `scores`, which are too large to copy."""
    best, chosen = scores.max(-1)  # the first of equals, as argmax and `generate` take
    if not best.isfinite().all():
        raise CheckError("the model's logits are not finite, so its replies would mean nothing")
    second = scores.scatter_(1, chosen[:, None], -torch.inf).amax(-1)
    return chosen, (best - second).float() / best.float().abs().clamp(min=1)


def jittered(scores: Tensor, generator: torch.Generator) -> Tensor:
    """Gumbel noise: the best of these is a draw from the softmax. The generator is a CPU's."""
    waits = torch.empty(scores.shape).exponential_(generator=generator).clamp(min=1e-30)
    return scores.float() - waits.log().to(scores.device)


def _survivors(alive: list[bool]) -> list[int]:
    """The live rows, with those from the end filling the gaps, so that few caches have to move."""
    count = sum(alive)
    spare = (index for index in range(count, len(alive)) if alive[index])
    return [index if alive[index] else next(spare) for index in range(count)]
