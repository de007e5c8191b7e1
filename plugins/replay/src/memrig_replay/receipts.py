"""Receipts, and carrying them through later tokens.

Every recurrent family here updates each head's K x V matrix by one rule:

    S ← A·S + k·vᵀ        A = diag(w) + b·aᵀ

A record's **receipt** R is the state just after it, minus the state that omits it. Let Δ be that
difference some tokens later, and let primes mark the run that omits the record. Then

    Δ = (ΠA)·R + G        G ← A·G + (A - A')·S' + (k·vᵀ - k'·v'ᵀ)

G is the accumulated **forcing**. Subtracting the transported receipt (ΠA)·R reaches the
never-stored state exactly when G is zero: that is the transport criterion.

T counts tokens, L recurrent layers and H heads. States are [L, H, K, V].
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from attrs import astuple, evolve, frozen
from torch import Tensor


@frozen(eq=False)
class Log:
    """What each token did to the state."""

    decay: Tensor  # w [T, L, H, K], or [T, L, H, 1] where a head decays as one
    key: Tensor  # k [T, L, H, K]
    value: Tensor  # v [T, L, H, V]
    erase: Tensor | None = None  # b [T, L, H, K]; None where A is diagonal
    probe: Tensor | None = None  # a [T, L, H, K]
    transition_bytes: int = 0
    """Size of the model's tensors that each A is made from. A full receipt has to keep them."""

    @classmethod
    def joined(cls, logs: Sequence[Self], dim: int = 0) -> Self:
        """Concatenate along time or, with `dim` 1, along layers."""
        *fields, sizes = zip(*(astuple(log, recurse=False) for log in logs), strict=True)
        tensors: list[Any] = [None if ts[0] is None else torch.cat(ts, dim) for ts in fields]
        return evolve(cls(*tensors), transition_bytes=sum(sizes))

    def __len__(self) -> int:
        return len(self.key)

    def carry(self, t: int, state: Tensor) -> Tensor:
        """A·S, in O(K·V) for each head: A is never formed."""
        carried = self.decay[t, ..., None] * state
        if self.erase is None or self.probe is None:
            return carried
        return carried.addcmul_(self.erase[t, ..., None], self.probe[t, ..., None, :] @ state)

    def step(self, t: int, state: Tensor) -> Tensor:
        return self.carry(t, state).addcmul_(self.key[t, ..., None], self.value[t, ..., None, :])

    def run(self, state: Tensor) -> Tensor:
        """Apply every step to any start state, with the inputs frozen at their logged values."""
        for t in range(len(self)):
            state = self.step(t, state)
        return state

    def rules(self) -> dict[str, Self]:
        """These same writes under each rule, from the simplest up to the model's own."""
        decaying = evolve(self, erase=None, probe=None)
        simpler = {"additive": evolve(decaying, decay=torch.ones_like(self.decay))}
        return simpler | {"decaying": decaying} | ({} if self.erase is None else {"delta": self})


def static(receipt: Tensor, log: Log) -> Tensor:
    """No transport. Exact for additive writes."""
    return receipt


def diagonal(receipt: Tensor, log: Log) -> Tensor:
    """Transport by each channel's cumulative decay. Exact for decaying writes."""
    return log.decay.prod(0)[..., None] * receipt


def full(receipt: Tensor, log: Log) -> Tensor:
    """Transport through each transition in turn. Exact for the delta rule."""
    for t in range(len(log)):
        receipt = log.carry(t, receipt)
    return receipt


RECEIPTS: dict[str, Callable[[Tensor, Log], Tensor]] = {
    transport.__name__: transport for transport in (static, diagonal, full)
}


def forced(forcing: Tensor, omitted: Tensor, present: Log, never: Log) -> tuple[Tensor, Tensor]:
    """Advance the forcing G and the omitting run's state S' over the tokens of both logs."""
    for t in range(len(present)):
        following = never.step(t, omitted)
        forcing = present.carry(t, forcing) + (present.step(t, omitted) - following)
        omitted = following
    return forcing, omitted
