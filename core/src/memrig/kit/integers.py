"""int8 quantisation and exact integer arithmetic, for mechanisms with an integer form."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

INT8 = 127
_FIXED_POINT_BITS = 24


def quantise(values: Tensor, step: float | None = None) -> tuple[Tensor, float]:
    """Round to int8 multiples of a step, clamped to ±127.

    Args:
        values: A float tensor.
        step: The value of one integer unit. By default the largest magnitude becomes 127.

    Returns:
        The int8 tensor and the step.

    Example:
        >>> quantise(torch.tensor([1.0, -0.6]), step=0.25)
        (tensor([ 4, -2], dtype=torch.int8), 0.25)
    """
    values = values.detach().float()
    step = step or float(values.abs().max()) / INT8 or 1.0
    return (values / step).round().clamp(-INT8, INT8).to(torch.int8), step


def integer_product(x: Tensor, weight: Tensor) -> Tensor:
    """x·weightᵀ, exactly, in int64. It runs on the CPU, since CUDA has no such kernel.

    Args:
        x: [..., in] integers. The result is on its device.
        weight: [out, in] integers.

    Example:
        >>> integer_product(torch.tensor([[1, 2]]), torch.tensor([[3, 4]]))
        tensor([[11]])
    """
    return (x.cpu().long() @ weight.cpu().long().mT).to(x.device)


def integer_layer(layer: nn.Module, step: float) -> Callable[[Tensor], Tensor]:
    """Convert a linear layer to a function on integers, with int8 weights.

    Args:
        layer: An `nn.Linear` with a bias.
        step: The value of one integer unit, in both the input and the output.

    Example:
        >>> layer = torch.nn.Linear(2, 1)
        >>> layer.weight.data, layer.bias.data = torch.ones(1, 2), torch.tensor([0.5])
        >>> integer_layer(layer, step=0.1)(torch.tensor([[10, 20]]))  # 1.0 + 2.0 + 0.5
        tensor([[35]])
    """
    assert isinstance(layer, nn.Linear)
    weight, weight_step = quantise(layer.weight)
    bias = (layer.bias.detach() / (weight_step * step)).round().long()
    # Multiply by the weights' step in fixed point, rounding to the nearest integer.
    factor, half = round(weight_step * 2**_FIXED_POINT_BITS), 1 << (_FIXED_POINT_BITS - 1)
    return lambda x: ((integer_product(x, weight) + bias) * factor + half) >> _FIXED_POINT_BITS
