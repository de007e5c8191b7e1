"""The active state: everything that a model needs to continue from where it stopped."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Protocol, Self

import torch
from attrs import evolve, field, frozen
from torch import Tensor

from memrig_replay.receipts import Log

Tokens = tuple[int, ...]


@frozen(eq=False)
class Active:
    """Nothing ever changes these tensors in place, so states may share them."""

    attention: Mapping[str, Tensor] = field(factory=dict)
    """[1, G, S, d] keys and values. Later tokens only add columns."""
    fixed: Mapping[str, Tensor] = field(factory=dict)
    """Recurrent matrices, convolution windows and offsets, which each token overwrites."""
    flags: Mapping[str, bool | int | None] = field(factory=dict)
    length: int = 0

    @property
    def arrays(self) -> dict[str, Tensor]:
        return {**self.attention, **self.fixed}

    def checkpoint(self) -> Self:
        """Without the attention caches, which are a prefix of any later state's."""
        return evolve(self, attention={})

    def rewound(self, checkpoint: Self) -> Self:
        """This state as it was at an earlier checkpoint."""
        # A slice alone would keep the later columns alive in its storage.
        kept = {
            name: array[..., : checkpoint.length, :].clone(memory_format=torch.contiguous_format)
            for name, array in self.attention.items()
        }
        return evolve(checkpoint, attention=kept)


class Machine(Protocol):
    """A model, as a function from one active state to the next."""

    context: int | None
    """The context length, in tokens."""

    def advance(self, state: Active, tokens: Tokens) -> Active:
        """One unpadded call. Rounding depends on how a text is split into calls."""

    def logged(self, state: Active, tokens: Tokens) -> tuple[Active, Log]:
        """`advance`, with a log of each token's update to the recurrent matrices."""

    def matrices(self, state: Active) -> Tensor:
        """[L, H, K, V] the recurrent matrices."""

    def logits(self, state: Active, tokens: Tokens) -> Tensor:
        """[V] the next-token logits after these further tokens."""

    def rebuild(self, chunks: Sequence[Tokens], probe: Tokens) -> Iterator[Active | Tensor]:
        """The state after each chunk and then the probe's logits, with no state ever restored."""
