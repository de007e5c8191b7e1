"""The places where a memory is read, and how a reading r is applied there under the gate g."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from attrs import frozen

if TYPE_CHECKING:
    from torch import Tensor
    from transformers import Cache


@frozen
class PromptSite:
    """r is a string or None for each row, put directly before its question. g is 0 or 1."""

    def __str__(self) -> str:
        return "prompt"


@frozen
class StateSite:
    """r is a `ModelState` or None for each row, to continue from. g is 0 or 1."""

    def __str__(self) -> str:
        return "state"


@frozen
class ResidualSite:
    """h + g·r after a layer, counted from 0. r is [B, T, D]."""

    layer: int

    def apply(self, output: Tensor, reading: Tensor, gate: float) -> Tensor:
        return output + gate * reading

    def __str__(self) -> str:
        return f"residual:{self.layer}"


@frozen
class MlpSite:
    """mlp + g·r beside a layer's MLP, or (1 - g)·mlp + g·r in its place. r is [B, T, D]."""

    layer: int
    replace: bool = False

    def apply(self, output: Tensor, reading: Tensor, gate: float) -> Tensor:
        return ((1 - gate) * output if self.replace else output) + gate * reading

    def __str__(self) -> str:
        return f"mlp:{self.layer}"


@frozen
class LogitsSite:
    """scores + g·r, only where a token of the reply is predicted. r is [B, T, V].

    It may be a sparse COO tensor, which costs far less where it changes few tokens.
    """

    def __str__(self) -> str:
        return "logits"


@frozen
class WeightsSite:
    """W + g·up·down on the named projections. r maps each name to its `LowRank`, for all rows.

    A name may also be that of a mixture's stacked expert weights, whose factors are stacked too.
    """

    modules: tuple[str, ...]

    def __str__(self) -> str:
        return "weights"


Site = PromptSite | StateSite | ResidualSite | MlpSite | LogitsSite | WeightsSite
TokenSite = ResidualSite | MlpSite | LogitsSite
"""The sites that are asked at each token. The others are asked once, before the model runs."""


def extends_prompt(sites: Iterable[Site]) -> bool:
    """Whether a memory puts text or a cache before the question. Its gate is then 0 or 1."""
    return any(isinstance(site, PromptSite | StateSite) for site in sites)


@frozen(eq=False)
class ModelState:
    """The model's cache after one unpadded sequence. The host continues from a copy."""

    cache: Cache
    tokens: tuple[int, ...]
    mask: tuple[bool, ...] | None = None
    """False hides a cached token from attention, and leaves positions as they are."""


@frozen(eq=False)
class LowRank:
    down: Tensor  # [rank, in], or [experts, rank, columns]
    up: Tensor  # [out, rank], or [experts, rows, rank]
