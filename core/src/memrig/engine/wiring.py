"""The forward hooks that apply a memory's readings. They last for one batch."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Protocol

from torch import Tensor, nn
from torch.nn.functional import linear

from memrig.engine.layers import module_at
from memrig.engine.stream import Stream
from memrig.engine.twin import lock_of
from memrig.spec.sites import LowRank, MlpSite, ResidualSite, WeightsSite


class Layout(Protocol):
    """Converts between a path's packing of tokens and the [B, T, D] rows that queries use."""

    def to_rows(self, packed: Tensor) -> Tensor: ...

    def from_rows(self, rows: Tensor) -> Tensor: ...


def main_output(output: Any) -> Tensor:
    """Some families return the hidden state first in a tuple."""
    hidden: Tensor = output[0] if isinstance(output, tuple) else output
    return hidden


@contextmanager
def wired(model: Any, stream: Stream, layout: Callable[[], Layout]) -> Iterator[None]:
    with lock_of(model), ExitStack() as stack:
        for site in stream.sites:
            if isinstance(site, ResidualSite | MlpSite):
                hook = partial(_layer_hook, site, stream, layout)
                stack.enter_context(module_at(model, site).register_forward_hook(this_thread(hook)))
            elif isinstance(site, WeightsSite):
                for name, factors in (stream.read(site) or {}).items():
                    stack.enter_context(_low_rank_applied(model, name, factors, stream.gate))
        yield


def this_thread(hook: Callable[..., Any]) -> Callable[..., Any]:
    """Run the hook in this thread only: another may use part of the model without the lock."""
    owner = threading.get_ident()
    return lambda *arguments: hook(*arguments) if threading.get_ident() == owner else None


@contextmanager
def _low_rank_applied(model: Any, name: str, factors: LowRank, gate: float) -> Iterator[None]:
    if factors.down.ndim == 2:
        hook = this_thread(partial(_low_rank_hook, factors, gate))
        with model.get_submodule(name).register_forward_hook(hook):
            yield
        return
    # Stacked experts have no input and output of their own to hook, so an attribute with the
    # changed weights shadows the parameter. It is a full copy, so it lasts only for the layer.
    owner, _, attribute = name.rpartition(".")
    module, weight = model.get_submodule(owner), model.get_parameter(name)

    def change(*_: object) -> None:
        vars(module)[attribute] = weight.add((factors.up @ factors.down).to(weight), alpha=gate)

    def restore(*_: object) -> None:
        vars(module).pop(attribute, None)

    with (
        module.register_forward_pre_hook(this_thread(change)),
        module.register_forward_hook(this_thread(restore)),
    ):
        try:
            yield
        finally:
            restore()


def _layer_hook(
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


def _low_rank_hook(
    factors: LowRank, gate: float, module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor
) -> Tensor:
    change = linear(linear(inputs[0].to(factors.down.dtype), factors.down), factors.up)
    return output.add(change.to(output.dtype), alpha=gate)
