"""Decoding of one batch, on either path."""

import math
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import NamedTuple

import torch
from attrs import field, frozen
from torch import Tensor

from memrig.engine.path import Path
from memrig.engine.stream import Stream, indices
from memrig.engine.trace import Access
from memrig.errors import CheckError


@frozen
class Reply:
    """One generated reply.

    Args:
        text: The answer, without any thinking trace.
        tokens: All generated token ids.
        truncated: True if it stopped at `max_new_tokens`.
        margin: The smallest gap between the top two logits at any step, relative to the top one.
        prompt: The model's input, with the template and any text that the memory added.
        accesses: The memory accesses, if generated with `trace=True`.
        thought: The thinking trace, if any.

    Example:
        >>> with Memory(host, "none") as memory:
        ...     (reply,) = memory.generate(["Why?"], max_new_tokens=1)
        >>> len(reply.tokens), "Why?" in reply.prompt
        (1, True)
    """

    text: str
    tokens: tuple[int, ...]
    truncated: bool
    margin: float
    prompt: str = ""
    accesses: tuple[Access, ...] = field(default=(), repr=False)
    thought: str = ""


Sampler = Callable[[Tensor], Tensor]
"""Maps [B, V] logits to scores whose argmax is the next token."""


class Decoded(NamedTuple):
    tokens: list[int]
    margin: float
    ended: bool


def generate(
    path: Path,
    stream: Stream,
    ends: Callable[[int, list[int]], bool],
    limit: int,
    sampler: Sampler | None,
    stragglers: int = 0,
) -> dict[int, Decoded]:
    """Generate each row's reply, keyed by row index. Finished rows leave the batch.

    A step costs much the same for a few rows as for many. So if no more than `stragglers` are left
    in the first half of the steps, they are given up, for the caller to put in another batch.
    """
    rows = {row.index: Decoded([], math.inf, False) for row in stream.rows}
    with closing(path.decode(stream)) as steps:
        for count, scores in enumerate(steps, start=1):
            chosen, gaps = _choose(sampler(scores) if sampler else scores)
            picked = torch.stack([chosen.float(), gaps], dim=1).tolist()  # the one wait for a GPU
            for row, (token, gap) in zip(stream.rows, picked, strict=True):
                if math.isnan(gap):
                    raise CheckError(
                        "the model's logits are not finite, so its replies would mean nothing"
                    )
                tokens, margin, _ = rows[row.index]
                tokens.append(int(token))
                rows[row.index] = Decoded(tokens, min(margin, gap), ends(row.index, tokens))
            alive = [not rows[row.index].ended for row in stream.rows]
            if count == limit or not any(alive):
                break
            if sum(alive) <= stragglers and 2 * count <= limit:
                return {index: decoded for index, decoded in rows.items() if decoded.ended}
            stream.advance(_rows_to_keep(alive), chosen)
    return rows


def teacher_forced(
    path: Path, stream: Stream, replies: dict[int, tuple[int, ...]]
) -> dict[int, Tensor]:
    """Each row's logits, [R, V], when its reply is fed one token at a time."""
    logits: dict[int, list[Tensor]] = {row.index: [] for row in stream.rows}
    with closing(path.decode(stream)) as steps:
        for count, scores in enumerate(steps, start=1):
            for row, row_scores in zip(stream.rows, scores, strict=True):
                logits[row.index].append(row_scores)
            alive = [count < len(replies[row.index]) for row in stream.rows]
            if not any(alive):
                break
            tokens = [replies[row.index][count - 1] for row in stream.rows]
            stream.advance(_rows_to_keep(alive), indices(tokens, scores.device))
    return {index: torch.stack(rows) for index, rows in logits.items()}


def _choose(scores: Tensor) -> tuple[Tensor, Tensor]:
    """The top token and its margin, which is NaN unless the top score is finite.

    It overwrites `scores`, which are too large to copy.
    """
    best, chosen = scores.max(-1)  # ties go to the first, as in argmax and transformers
    second = scores.scatter_(1, chosen[:, None], -torch.inf).amax(-1)
    return chosen, (best - second).float() / best.float().abs().clamp(min=1)


def add_gumbel_noise(scores: Tensor, generator: torch.Generator) -> Tensor:
    """Add Gumbel noise, so that the argmax is a sample of the softmax. Needs a CPU generator."""
    noise = torch.empty(scores.shape).exponential_(generator=generator).clamp(min=1e-30)
    return scores.float() - noise.log().to(scores.device)


def endless_sampler(stops: Iterable[int], top_k: int, seed: int) -> Sampler:
    """Draws from the `top_k` likeliest tokens, leaving out those that would end the text."""
    generator, banned = torch.Generator().manual_seed(seed), torch.tensor([*stops])

    def sampler(scores: Tensor) -> Tensor:
        scores = scores.index_fill(-1, banned.to(scores.device), -torch.inf)
        unlikely = scores < scores.topk(top_k).values[:, -1:]
        return add_gumbel_noise(scores.masked_fill(unlikely, -torch.inf), generator)

    return sampler


def _rows_to_keep(alive: list[bool]) -> list[int]:
    """The live rows, with those from the end filling the gaps, so that few caches have to move."""
    count = sum(alive)
    spare = (index for index in range(count, len(alive)) if alive[index])
    return [index if alive[index] else next(spare) for index in range(count)]
