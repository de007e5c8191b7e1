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
class ProjectionSite:
    """Changes the output of one of a layer's linear projections, at each token.

    A query's `hidden` is the projection's input, and its `output` what the projection gave. The
    reading is [B, T, out], and its `mask` chooses the positions that it applies at.

    Args:
        layer: Counted from 0.
        name: `mlp.up`, `mlp.gate`, `mlp.down`, `attention.query`, `attention.key`,
            `attention.value`, `attention.qkv` or `attention.output`, whatever the model calls
            it. Or the module's own path within its layer.
        replace: Give (1 - gate) · output + gate · reading, instead of output + gate · reading.

    Example:
        >>> host.projection(ProjectionSite(2, "mlp.down"))
        Projection(name='model.layers.2.mlp.down_proj', inputs=64, outputs=32)
    """

    layer: int
    name: str
    replace: bool = False

    def apply(self, output: Tensor, change: Tensor, gate: float) -> Tensor:
        return output + gate * change

    def change(self, output: Tensor, reading: Tensor, mask: Tensor | None = None) -> Tensor:
        """What the reading adds to the output at gate 1."""
        change = reading - output if self.replace else reading
        return change if mask is None else change.where(mask[..., None], 0)

    def __str__(self) -> str:
        return f"projection:{self.layer}.{self.name}"


LayerSite = ResidualSite | MlpSite | ProjectionSite
"""The sites inside the model's layers."""


@frozen
class RouterSite:
    """Forms one address from the whole prompt's bare states, before the model runs with the memory.

    A query's `hidden` and `output` cover all S tokens, and its `question_mask` marks the user's
    turn. Each row's key then reaches every token site, in `query.upstream[site].keys`. A reading
    here has no value.

    Args:
        source: The site whose states it sees. The memory need not be read there.
        from_question: Leave the tokens before the user's turn alone, so that all rows still share
            the work on the system prompt.

    Example:
        >>> host.check_sites([RouterSite(ResidualSite(1)), ResidualSite(1)])
    """

    source: LayerSite
    from_question: bool = False

    def __str__(self) -> str:
        return "router"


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
    """Adds gate · update to the weights of projections.

    The reading maps each name to its update, for all rows: a `LowRank`, or a dense [out, in] tensor
    whichever way the model stores its weights.

    Args:
        modules: The projections' names. A name may also be that of a mixture's stacked expert
            weights, whose update is stacked too.

    Example:
        >>> site = WeightsSite(("model.layers.0.self_attn.q_proj",))
        >>> host.check_sites([site])
    """

    modules: tuple[str, ...]

    def __str__(self) -> str:
        return "weights"


TokenSite = LayerSite | LogitsSite
"""The sites that are asked at each token. The others are asked once, before the model runs."""
Site = PromptSite | StateSite | RouterSite | WeightsSite | TokenSite


def router_of(sites: Iterable[Site]) -> RouterSite | None:
    return next((site for site in sites if isinstance(site, RouterSite)), None)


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
