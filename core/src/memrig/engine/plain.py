"""The plain path: the model's own forward pass over padded rows. It is the reference."""

import copy
import inspect
from collections.abc import Generator
from typing import Any

import torch
from torch import Tensor

from memrig.engine.path import LowerStates, Path
from memrig.engine.stream import Stream, indices
from memrig.engine.wiring import wired


class Padded:
    def to_rows(self, packed: Tensor) -> Tensor:
        return packed

    def from_rows(self, rows: Tensor) -> Tensor:
        return rows


class PlainPath(Path):
    name = "plain"

    def __init__(self, model: Any) -> None:
        self.model = model
        self._accepts = set(inspect.signature(model.forward).parameters)

    def layout(self, stream: Stream) -> Padded:
        return Padded()

    def run_layers(self, stream: Stream, layout: Any, lower: LowerStates | None = None) -> object:
        return self._forward(stream, _starting_cache(stream), use_cache=False)

    def score(self, stream: Stream, lower: LowerStates | None = None) -> Tensor:
        with wired(self.model, stream, Padded):
            return self._forward(stream, _starting_cache(stream), use_cache=False)[0]

    def decode(self, stream: Stream) -> Generator[Tensor, None, None]:
        cache = _starting_cache(stream)
        with wired(self.model, stream, Padded):
            while True:
                scores, cache = self._forward(stream, cache, use_cache=True)
                yield scores
                if stream.kept is not None:
                    cache.reorder_cache(indices(stream.kept, scores.device))

    def _forward(self, stream: Stream, cache: Any, *, use_cache: bool) -> tuple[Tensor, Any]:
        mask = stream.token_mask
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -stream.new :]
        if state := stream.state:
            visible = mask.new_tensor(state.mask or [True] * len(state.tokens))
            mask = torch.cat([visible.expand(len(mask), -1), mask], dim=1)
            positions = positions + stream.state_length
        # A purely recurrent model masks only the new tokens, and those are never padding.
        recurrent = cache is not None and all(cache.is_linear)
        optional = {"position_ids": positions, "logits_to_keep": stream.reach}
        final: list[Tensor] = []
        head = self.model.get_output_embeddings()
        with head.register_forward_pre_hook(lambda module, inputs: final.append(inputs[0])):
            output = self.model(
                input_ids=stream.tokens[:, -stream.new :],
                attention_mask=None if recurrent else mask.long(),
                cache=cache,
                use_cache=use_cache or cache is not None,
                **{name: value for name, value in optional.items() if name in self._accepts},
            )
        scores, hidden = (
            x[:, -1].contiguous() if stream.reach == 1 else x[:, -stream.reach :][stream.scored]
            for x in (output.logits, final[0])
        )
        return stream.finish(scores, hidden), output.get("cache")


def _starting_cache(stream: Stream) -> Any:
    """A copy for each row, since a forward pass changes a cache in place."""
    if stream.state is None:
        return None
    held = (value for layer in stream.state.cache.layers for value in vars(layer).values())
    # deepcopy would cut these off from their gradients.
    trained = {id(t): t.clone() for t in held if isinstance(t, Tensor) and t.requires_grad}
    cache = copy.deepcopy(stream.state.cache, trained)
    cache.reorder_cache(stream.tokens.new_zeros(len(stream.rows)))  # type: ignore[arg-type]
    return cache
