"""What the integer exports have in common."""

import torch
from torch import Tensor

INT8 = 127


def quantise(values: Tensor, step: float | None = None) -> tuple[Tensor, float]:
    """int8 multiples of `step`, and the step. By default the largest value becomes 127."""
    values = values.detach().float()
    step = step or float(values.abs().max()) / INT8 or 1.0
    return (values / step).round().clamp(-INT8, INT8).to(torch.int8), step


def integer_product(x: Tensor, weight: Tensor) -> Tensor:
    """x·weightᵀ, exactly, in int64. It runs on the CPU, since CUDA has no such kernel."""
    return (x.cpu().long() @ weight.cpu().long().mT).to(x.device)
