"""The places where a memory is read, and how a reading is applied there under the gate."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from attrs import frozen

if TYPE_CHECKING:
    from torch import Tensor
    from transformers import Cache


@frozen
class PromptSite:
    """Puts text directly before each question.

    The reading is a string or None for each row. The gate is 0 or 1.

    Example:
        >>> Memory(host, "bm25").sites
        (PromptSite(),)
    """

    def __str__(self) -> str:
        return "prompt"


@frozen
class StateSite:
    """Continues each row from a stored cache of the model.

    The reading is a `ModelState` or None for each row. The gate is 0 or 1.

    Example:
        >>> str(StateSite())
        'state'
    """

    def __str__(self) -> str:
        return "state"


@frozen
class ResidualSite:
    """Adds gate · reading to the residual stream. The reading is [B, T, D].

    Args:
        layer: The layer whose output is changed, counted from 0.

    Example:
        >>> ResidualSite(2).apply(torch.ones(1), reading=torch.tensor([4.0]), gate=0.5)
        tensor([3.])
    """

    layer: int

    def apply(self, output: Tensor, reading: Tensor, gate: float) -> Tensor:
        return output + gate * reading

    def __str__(self) -> str:
        return f"residual:{self.layer}"


@frozen
class MlpSite:
    """Adds gate · reading to the output of a layer's MLP. The reading is [B, T, D].

    Args:
        layer: Counted from 0.
        replace: Also scale the MLP's output by 1 - gate, so that the reading takes its place.

    Example:
        >>> MlpSite(2, replace=True).apply(torch.ones(1), reading=torch.tensor([4.0]), gate=1.0)
        tensor([4.])
    """

    layer: int
    replace: bool = False

    def apply(self, output: Tensor, reading: Tensor, gate: float) -> Tensor:
        return ((1 - gate) * output if self.replace else output) + gate * reading

    def __str__(self) -> str:
        return f"mlp:{self.layer}"


@frozen
class LogitsSite:
    """Adds gate · reading to the logits, only where a token of the reply is predicted.

    The reading is [B, T, V]. It may be a sparse COO tensor, which costs far less where it changes
    few tokens.

    Example:
        >>> str(LogitsSite())
        'logits'
    """

    def __str__(self) -> str:
        return "logits"


@frozen
class WeightsSite:
    """Adds gate · up · down to the weights of projections.

    The reading maps each name to its `LowRank`, for all rows.

    Args:
        modules: The projections' names. A name may also be that of a mixture's stacked expert
            weights, whose factors are stacked too.

    Example:
        >>> site = WeightsSite(("model.layers.0.self_attn.q_proj",))
        >>> host.check_sites([site])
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
    """The model's cache after one unpadded sequence. The host continues from a copy.

    Args:
        cache: A transformers cache with one row.
        tokens: The tokens that filled it.
        mask: False hides a cached token from attention, and leaves positions as they are.

    Example:
        >>> output = model(torch.tensor([[5, 6, 7]]), use_cache=True)
        >>> state = ModelState(output.past_key_values, tokens=(5, 6, 7))
    """

    cache: Cache
    tokens: tuple[int, ...]
    mask: tuple[bool, ...] | None = None


@frozen(eq=False)
class LowRank:
    """The factors of a low-rank weight update, read at a `WeightsSite`.

    Args:
        down: [rank, in], or [experts, rank, columns].
        up: [out, rank], or [experts, rows, rank].

    Example:
        >>> update = LowRank(down=torch.randn(4, 32), up=torch.zeros(64, 4))
        >>> (update.up @ update.down).shape
        torch.Size([64, 32])
    """

    down: Tensor
    up: Tensor
