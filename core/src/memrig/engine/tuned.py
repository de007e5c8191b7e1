"""The tuned path: the model's own layers, run on a prefix tree.

It works on a twin of the model, which shares the weights and has another attention function. The
caller's model is never changed, and norms, rotary embeddings and MLPs stay transformers' own.
"""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface
from transformers.activations import NewGELUActivation

from memrig.engine import linear
from memrig.engine.attention import Rule, StepAttention, TreeAttention
from memrig.engine.layers import decoder_layers, unaffected_layers
from memrig.engine.path import LowerStates, Path
from memrig.engine.stream import Request, Stream
from memrig.engine.tree import Tree
from memrig.engine.twin import twin_of
from memrig.engine.wiring import Layout, wired
from memrig.spec.sites import LayerSite, Site

LOWER_STATES_BYTES = 2**30
"""Above this size, the layers below a memory are recomputed at each step instead of cached."""
_LOWER_STATES_ROWS = 64
BFLOAT16_WIDTH = 256
"""Narrower models are not trained through bfloat16 unasked: their time is not in the products."""
Attend = Callable[[int, Tensor, Tensor, Tensor, Rule], Tensor]
"""From a layer's number, queries, keys and values to its attention's output."""
_WITHOUT_EFFECT = frozenset({"dropout", "position_ids", "use_cache", "output_attentions"})


def _attend(
    module: Any,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    *,
    attend: Attend,
    windows: Sequence[int | None],
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **others: Any,
) -> tuple[Tensor, None]:
    """It refuses whatever it cannot follow, so that such a model takes the plain path."""
    unknown = [name for name in others.keys() - _WITHOUT_EFFECT if others[name] is not None]
    # Some families apply a window only through a mask, which is not built for this attention.
    if mask is not None or unknown or sliding_window != windows[module.layer_idx]:
        raise NotImplementedError(f"the tuned path cannot follow {type(module).__name__}")
    rule = Rule(q.shape[-1] ** -0.5 if scaling is None else scaling, sliding_window, softcap)
    return attend(module.layer_idx, q, k, v, rule), None


def _windows(config: Any) -> list[int | None]:
    """How many tokens each layer sees, its own included. None is all."""
    kinds = getattr(config, "layer_types", None) or ["sliding_attention"] * config.num_hidden_layers
    window = getattr(config, "sliding_window", None)
    return [window if kind == "sliding_attention" else None for kind in kinds]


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

    def __init__(self, model: Any, bfloat16_training: bool | None = None) -> None:
        self._eager = model.config._attn_implementation == "eager"
        self.model = twin_of(model)
        self.model.config._attn_implementation = "memrig"
        self._config = self.model.config.get_text_config()
        self._windows = _windows(self._config)
        for module in self.model.modules():
            if type(module) is NewGELUActivation and model.dtype == torch.float32:
                # GPT-2's is eight passes over the MLP's widest tensor. This is its formula in one.
                vars(module)["forward"] = partial(functional.gelu, approximate="tanh")
        if linear.needs_widening(model):
            self.kernel = "widened"
        elif linear.is_supported(model) and model.dtype == torch.float32:
            self.kernel = "onednn"
            pays = linear.is_native(torch.bfloat16) and self._config.hidden_size >= BFLOAT16_WIDTH
            self.bfloat16_training = pays if bfloat16_training is None else bfloat16_training
        self._groups: list[linear.Group] = []
        if self.kernel != "torch":
            self._groups = linear.accelerate(self.model, bfloat16_training=self.bfloat16_training)

    def layout(self, stream: Stream) -> Tree:
        in_layers = any(isinstance(site, LayerSite) for site in stream.sites)
        return Tree(stream.rows, self.model.device, by_known=in_layers)

    def run_layers(self, stream: Stream, layout: Tree, lower: LowerStates | None = None) -> Tensor:
        attention = TreeAttention(layout, stream.state, narrow=self.bfloat16_training)
        with self._skipping_lower_layers(lower, stream, layout):
            return self._prefill(stream, attention)

    def lower_states(self, rows: Sequence[Request], sites: Sequence[Site]) -> LowerStates | None:
        config, device = self._config, self.model.device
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
        pruning = self.pruning_last_mlp(stream.sites, tree.scored)
        training = stream.progress is not None
        with wired(self.model, stream, lambda: tree), pruning if training else nullcontext():
            return self.run_layers(stream, tree, lower)

    def decode(self, stream: Stream) -> Generator[Tensor, None, None]:
        for group in self._groups:  # decoding's cache takes their room
            group.drop_training_weights()
        first = TreeAttention(self.layout(stream), stream.state, keep=True)
        layout: Layout = first.tree
        with wired(self.model, stream, lambda: layout):
            yield self._prefill(stream, first)
            layout, attention = _StepLayout(), StepAttention(first)
            while True:
                positions = stream.token_mask.sum(1) - 1 + stream.state_length
                attention.advance(stream.kept, positions)
                yield self.forward(stream, stream.tokens[:, -1], positions, attention)

    def _prefill(self, stream: Stream, attention: TreeAttention) -> Tensor:
        tree = attention.tree
        tokens, positions = tree.from_rows(stream.tokens)[0], tree.positions + stream.state_length
        # Eager attention computes its weights explicitly, as a decoding step always does.
        with sdpa_kernel(SDPBackend.MATH) if self._eager else nullcontext():
            return self.forward(stream, tokens, positions, attention, tree.scored)

    def forward(
        self,
        stream: Stream,
        tokens: Tensor,
        positions: Tensor,
        attention: Attend,
        scored: Tensor | None = None,
    ) -> Tensor:
        """[K, V] logits at the `scored` tokens, or at all.

        It goes through the model's own `forward`, since some families scale or cap their logits.
        """
        final: list[Tensor] = []

        def select(head: Any, inputs: tuple[Tensor, ...]) -> Tensor:
            hidden = inputs[0].squeeze(0)
            final.append(hidden if scored is None else hidden.index_select(0, scored))
            return final[0][None]

        with self.model.get_output_embeddings().register_forward_pre_hook(select):
            logits = self.model(
                inputs_embeds=self.model.get_input_embeddings()(tokens[None]),
                position_ids=positions[None],
                use_cache=False,
                attend=attention,
                windows=self._windows,
            ).logits
        return stream.finish(logits.squeeze(0), final[0])

    @contextmanager
    def pruning_last_mlp(self, sites: Sequence[Site], scored: Tensor) -> Iterator[None]:
        """For training: run it only at the scored tokens, since nothing else reads its output."""
        layers = decoder_layers(self.model)
        mlp, last = getattr(layers[-1], "mlp", None), len(layers) - 1
        read_there = any(getattr(site, "layer", None) == last for site in sites)
        if mlp is None or read_there:
            yield
            return
        nodes, whole = scored.unique(), mlp.forward

        def pruned(x: Tensor, *others: Any, **named: Any) -> Any:
            if others or named:
                return whole(x, *others, **named)
            return torch.zeros_like(x).index_copy(1, nodes, whole(x.index_select(1, nodes)))

        with forwards_replaced({mlp: pruned}):
            yield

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
        with forwards_replaced(dict.fromkeys(skipped, lambda *args, **kwargs: hidden)):
            yield


@contextmanager
def forwards_replaced(forwards: Mapping[Any, Callable[..., Any]]) -> Iterator[None]:
    own = {module: vars(module).get("forward") for module in forwards}
    for module, forward in forwards.items():
        vars(module)["forward"] = forward
    try:
        yield
    finally:
        for module, previous in own.items():
            del vars(module)["forward"]
            if previous:
                vars(module)["forward"] = previous
