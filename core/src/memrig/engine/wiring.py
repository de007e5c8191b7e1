"""The forward hooks that apply a memory's readings. They last for one batch."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, reduce
from typing import Any, Protocol

from torch import Tensor, nn
from torch.nn.functional import linear

from memrig.engine.layers import module_at
from memrig.engine.stream import Stream
from memrig.engine.twin import lock_of
from memrig.errors import InputError, MechanismError
from memrig.spec.sites import LayerSite, LowRank, ProjectionSite, ResidualSite, WeightsSite


class Layout(Protocol):
    """Converts between a path's packing of tokens and the [B, T, D] rows that queries use."""

    def to_rows(self, packed: Tensor) -> Tensor: ...

    def from_rows(self, rows: Tensor) -> Tensor: ...


def main_output(output: Any) -> Tensor:
    """Some families return the hidden state first in a tuple."""
    hidden: Tensor = output[0] if isinstance(output, tuple) else output
    return hidden


def with_main(output: Any, hidden: Tensor) -> Any:
    return (hidden, *output[1:]) if isinstance(output, tuple) else hidden


def by_token(packed: Tensor, site: object) -> Tensor:
    """Refuses what a module has flattened or routed, as a mixture's experts do."""
    if packed.ndim != 3:
        raise InputError(f"the model does not run {site} on whole rows of tokens; choose another")
    return packed


@contextmanager
def wired(model: Any, stream: Stream, layout: Callable[[], Layout]) -> Iterator[None]:
    with lock_of(model), ExitStack() as stack:
        for site in stream.sites:
            if isinstance(site, LayerSite):
                hook = partial(_layer_hook, site, stream, layout)
                stack.enter_context(module_at(model, site).register_forward_hook(this_thread(hook)))
            elif isinstance(site, WeightsSite):
                for name, update in (stream.read(site) or {}).items():
                    stack.enter_context(_updated(model, name, update, stream.gate))
        yield


def this_thread(hook: Callable[..., Any]) -> Callable[..., Any]:
    """Run the hook in this thread only: another may use part of the model without the lock."""
    owner = threading.get_ident()
    return lambda *arguments: hook(*arguments) if threading.get_ident() == owner else None


@contextmanager
def _updated(model: Any, name: str, update: LowRank | Tensor, gate: float) -> Iterator[None]:
    factors = [update.down, update.up] if isinstance(update, LowRank) else [update]
    if factors[0].ndim == 2:
        hook = this_thread(partial(_weights_hook, name, factors, gate))
        with model.get_submodule(name).register_forward_hook(hook):
            yield
        return
    # Stacked experts have no input and output of their own to hook, so an attribute with the
    # changed weights shadows the parameter. It is a full copy, so it lasts only for the layer.
    owner, _, attribute = name.rpartition(".")
    module, weight = model.get_submodule(owner), model.get_parameter(name)

    def change(*_: object) -> None:
        whole = update.up @ update.down if isinstance(update, LowRank) else update
        if whole.shape != weight.shape:
            raise MechanismError(f"the update of {name} must be {list(weight.shape)}")
        vars(module)[attribute] = weight.add(whole.to(weight), alpha=gate)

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
    site: LayerSite,
    stream: Stream,
    layout: Callable[[], Layout],
    module: nn.Module,
    inputs: tuple[Tensor, ...],
    output: Any,
) -> Any:
    hidden, to_rows = by_token(main_output(output), site), layout().to_rows
    seen = {"output": to_rows(hidden)} if isinstance(site, ProjectionSite) else {}
    states = hidden if isinstance(site, ResidualSite) else inputs[0]
    value = stream.read(site, to_rows(states), **seen)
    if value is None:
        return output
    # Whatever was read on padding is dropped: a NaN there would pass through masked attention.
    value = value.where(stream.addressed[..., None], 0)
    hidden = site.apply(hidden, layout().from_rows(value).to(hidden.dtype), stream.gate)
    return with_main(output, hidden)


def _weights_hook(
    name: str,
    factors: list[Tensor],
    gate: float,
    module: nn.Module,
    inputs: tuple[Tensor, ...],
    output: Tensor,
) -> Tensor:
    shape = [output.shape[-1], inputs[0].shape[-1]]
    if [len(factors[-1]), factors[0].shape[1]] != shape:
        raise MechanismError(f"the update of {name} must be [out, in], which is {shape}")
    change = reduce(linear, factors, inputs[0].to(factors[0].dtype))
    return output.add(change.to(output.dtype), alpha=gate)
