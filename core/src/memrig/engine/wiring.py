"""The forward hooks that apply a memory's readings. They last for one batch."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Protocol

from torch import Tensor, nn
from torch.nn.functional import linear

from memrig.engine.layers import module_at
from memrig.engine.stream import Stream
from memrig.sites import LowRank, MlpSite, ResidualSite, WeightsSite


class Layout(Protocol):
    """How a path arranges tokens: to and from the logical rows, [B, T, D], that queries hold."""

    def to_rows(self, packed: Tensor) -> Tensor: ...

    def from_rows(self, rows: Tensor) -> Tensor: ...


def main_output(output: Any) -> Tensor:
    """Some families return the hidden state first in a tuple."""
    hidden: Tensor = output[0] if isinstance(output, tuple) else output
    return hidden


@contextmanager
def wired(model: Any, stream: Stream, layout: Callable[[], Layout]) -> Iterator[None]:
    with ExitStack() as stack:
        for site in stream.sites:
            hooks: list[tuple[nn.Module, Callable[..., Any]]] = []
            if isinstance(site, ResidualSite | MlpSite):
                hooks = [(module_at(model, site), partial(_at_layer, site, stream, layout))]
            elif isinstance(site, WeightsSite):
                hooks = [
                    (model.get_submodule(name), partial(_at_weights, factors, stream.gate))
                    for name, factors in (stream.read(site) or {}).items()
                ]
            for module, hook in hooks:
                stack.enter_context(module.register_forward_hook(hook))
        yield


def _at_layer(
    site: ResidualSite | MlpSite,
    stream: Stream,
    layout: Callable[[], Layout],
    module: nn.Module,
    inputs: tuple[Tensor, ...],
    output: Any,
) -> Any:
    hidden = main_output(output)
    value = stream.read(site, layout().to_rows(inputs[0] if isinstance(site, MlpSite) else hidden))
    if value is None:
        return output
    # Whatever was read on padding is dropped: a NaN there would pass through masked attention.
    value = value.where(stream.token_mask[:, -stream.new :, None], 0)
    hidden = site.apply(hidden, layout().from_rows(value).to(hidden.dtype), stream.gate)
    return (hidden, *output[1:]) if isinstance(output, tuple) else hidden


def _at_weights(
    factors: LowRank, gate: float, module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor
) -> Tensor:
    change = linear(linear(inputs[0].to(factors.down.dtype), factors.down), factors.up)
    return output.add(change.to(output.dtype), alpha=gate)
