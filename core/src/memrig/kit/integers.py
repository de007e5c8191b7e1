"""What the integer exports have in common."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

INT8 = 127
_FIXED_POINT_BITS = 24


def quantise(values: Tensor, step: float | None = None) -> tuple[Tensor, float]:
    """int8 multiples of `step`, and the step. By default the largest value becomes 127."""
    values = values.detach().float()
    step = step or float(values.abs().max()) / INT8 or 1.0
    return (values / step).round().clamp(-INT8, INT8).to(torch.int8), step


def integer_product(x: Tensor, weight: Tensor) -> Tensor:
    """x·weightᵀ, exactly, in int64. It runs on the CPU, since CUDA has no such kernel."""
    return (x.cpu().long() @ weight.cpu().long().mT).to(x.device)


def integer_layer(layer: nn.Module, step: float) -> Callable[[Tensor], Tensor]:
    """A linear layer with int8 weights, whose input and output are both multiples of `step`."""
    assert isinstance(layer, nn.Linear)
    weight, weight_step = quantise(layer.weight)
    bias = (layer.bias.detach() / (weight_step * step)).round().long()
    # The weights' step is undone in fixed point, rounding to the nearest.
    factor, half = round(weight_step * 2**_FIXED_POINT_BITS), 1 << (_FIXED_POINT_BITS - 1)
    return lambda x: ((integer_product(x, weight) + bias) * factor + half) >> _FIXED_POINT_BITS
