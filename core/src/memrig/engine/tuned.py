"""The tuned path: the model's own layers, run on a prefix tree.

It works on a twin of the model, which shares the weights and has another attention function. The
caller's model is never changed, and norms, rotary embeddings and MLPs stay transformers' own.
"""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface, GPT2LMHeadModel, LlamaForCausalLM, Qwen3ForCausalLM

from memrig.engine import linear
from memrig.engine.attention import StepAttention, TreeAttention
from memrig.engine.layers import decoder_layers, unaffected_layers
from memrig.engine.path import LowerStates, Path
from memrig.engine.stream import Request, Stream
from memrig.engine.tree import Tree
from memrig.engine.twin import twin_of
from memrig.engine.wiring import Layout, wired
from memrig.spec.sites import MlpSite, ResidualSite, Site

LOWER_STATES_BYTES = 2**30
"""Above this size, the layers below a memory are recomputed at each step instead of cached."""
_LOWER_STATES_ROWS = 64


def supports(model: Any) -> bool:
    """True for full-attention models of the families that are tested against the plain path."""
    return (
        type(model) in (LlamaForCausalLM, Qwen3ForCausalLM, GPT2LMHeadModel)
        and "sliding_attention" not in (getattr(model.config, "layer_types", None) or ())
        and all(parameter.device == model.device for parameter in model.parameters())
    )


def _attend(
    module: Any, q: Tensor, k: Tensor, v: Tensor, mask: None, *, scaling: float, **kwargs: Any
) -> tuple[Tensor, None]:
    return kwargs["attend"](module.layer_idx, q, k, v, scaling), None


AttentionInterface.register("memrig", _attend)


class _StepLayout:
    """The layout of a decoding step: [1, B, D] to the model is [B, 1, D] to a memory."""

    def to_rows(self, packed: Tensor) -> Tensor:
        return packed.transpose(0, 1)

    def from_rows(self, rows: Tensor) -> Tensor:
        return rows.transpose(0, 1)


class TunedPath(Path):
    name = "tuned"
    shares_states = True

    def __init__(self, model: Any) -> None:
        self._eager = model.config._attn_implementation == "eager"
        self.model = twin_of(model)
        self.model.config._attn_implementation = "memrig"
        self.kernel = "onednn" if linear.accelerate(self.model) else "torch"

    def layout(self, stream: Stream) -> Tree:
        in_layers = any(isinstance(site, ResidualSite | MlpSite) for site in stream.sites)
        return Tree(stream.rows, self.model.device, by_known=in_layers)

    def run_layers(self, stream: Stream, layout: Tree) -> Tensor:
        return self._prefill(stream, TreeAttention(layout, stream.state))

    def lower_states(self, rows: Sequence[Request], sites: Sequence[Site]) -> LowerStates | None:
        config, device = self.model.config, self.model.device
        depth = min(
            (unaffected_layers(site, config.num_hidden_layers) for site in sites), default=0
        )
        size = sum(len(row.tokens) for row in rows) * config.hidden_size * self.model.dtype.itemsize
        if not depth or size > LOWER_STATES_BYTES:
            return None
        lower, ordered = LowerStates(depth, {}), sorted(rows, key=lambda row: row.tokens)
        for start in range(0, len(rows), _LOWER_STATES_ROWS):
            stream = Stream(ordered[start : start + _LOWER_STATES_ROWS], None, device)
            states, tree = self.run_until(stream, depth - 1)
            assert isinstance(tree, Tree)
            for row, nodes in zip(stream.rows, tree.nodes, strict=True):
                lower.rows[row.index] = states[0], nodes[-len(row.tokens) :]
        return lower

    def score(self, stream: Stream, lower: LowerStates | None = None) -> Tensor:
        tree = self.layout(stream)
        with (
            wired(self.model, stream, lambda: tree),
            self._skipping_lower_layers(lower, stream, tree),
        ):
            return self._head(stream, self.run_layers(stream, tree), tree)

    def decode(self, stream: Stream) -> Generator[Tensor, None, None]:
        first = TreeAttention(self.layout(stream), stream.state, keep=True)
        layout: Layout = first.tree
        with wired(self.model, stream, lambda: layout):
            yield self._head(stream, self._prefill(stream, first), first.tree)
            layout, attention = _StepLayout(), StepAttention(first)
            while True:
                attention.advance(stream.kept)
                positions = stream.token_mask.sum(1) - 1
                hidden = self._forward(
                    stream.tokens[:, -1], positions + stream.state_length, attention
                )[0]
                yield stream.finish(self.model.lm_head(hidden), hidden)

    def _prefill(self, stream: Stream, attention: TreeAttention) -> Tensor:
        tree = attention.tree
        tokens, positions = tree.from_rows(stream.tokens)[0], tree.positions + stream.state_length
        # Eager attention computes its weights explicitly, as a decoding step always does.
        with sdpa_kernel(SDPBackend.MATH) if self._eager else nullcontext():
            return self._forward(tokens, positions, attention)

    def _forward(
        self, tokens: Tensor, positions: Tensor, attention: TreeAttention | StepAttention
    ) -> Tensor:
        hidden: Tensor = self.model.base_model(
            inputs_embeds=self.model.get_input_embeddings()(tokens[None]),
            position_ids=positions[None],
            use_cache=False,
            attend=attention,
        ).last_hidden_state
        return hidden

    def _head(self, stream: Stream, hidden: Tensor, tree: Tree) -> Tensor:
        hidden = hidden[0].index_select(0, tree.nodes[stream.step >= 0])
        return stream.finish(self.model.lm_head(hidden), hidden)

    @contextmanager
    def _skipping_lower_layers(
        self, lower: LowerStates | None, stream: Stream, tree: Tree
    ) -> Iterator[None]:
        """Make the layers below the memory return their cached output."""
        if lower is None:
            yield
            return
        kept = [states[nodes] for states, nodes in (lower.rows[row.index] for row in stream.rows)]
        padded = torch.nn.utils.rnn.pad_sequence(kept, batch_first=True, padding_side="left")
        hidden = tree.from_rows(padded)
        skipped = list(decoder_layers(self.model))[: lower.depth]
        for layer in skipped:
            layer.forward = lambda *args, **kwargs: hidden
        try:
            yield
        finally:
            for layer in skipped:
                del layer.forward
