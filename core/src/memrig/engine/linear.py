"""Frozen float32 projections through oneDNN.

torch sends float32 products to MKL, which repacks the weight on every call and does not use its
widest kernels on every x86 processor. A frozen weight can be packed once. These are the operators
that torch's own compiler emits for frozen CPU models.
"""

import platform
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

PACKED_BYTES = 4 * 2**30
"""A packed weight is a second copy, so larger models are left unpacked."""


def accelerate(model: Any) -> bool:
    """Route the model's projections through oneDNN. Returns False where that is unsupported."""
    if not (
        model.device.type == "cpu"
        and model.dtype == torch.float32
        and platform.machine().lower() in ("x86_64", "amd64")
        and torch.backends.mkldnn.is_available()
        and torch.backends.mkldnn.enabled
    ):
        return False
    pack = 4 * model.num_parameters() <= PACKED_BYTES
    for module in model.modules():
        if type(module) in (nn.Linear, Conv1D):
            weight = module.weight.T if isinstance(module, Conv1D) else module.weight
            module.forward = _Projection(weight, module.bias, pack)
    return True


class _Projection:
    def __init__(self, weight: Tensor, bias: Tensor | None, pack: bool) -> None:
        self.weight, self.bias, self._pack = weight, bias, pack  # [out, in], [out]

    @cached_property
    def packed(self) -> Tensor:
        if not self._pack:
            return self.weight
        packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(self.weight.contiguous(), 128)
        return packed

    def __call__(self, x: Tensor) -> Tensor:
        if x.requires_grad:
            # Reshaped out here, since a view made inside could not be changed in place afterwards.
            flat: Tensor = _Differentiable.apply(x.flatten(0, -2), self)  # type: ignore[no-untyped-call]
            return flat.view(*x.shape[:-1], -1)
        return product(x, self.packed, self.bias)


class _Differentiable(torch.autograd.Function):
    """The weight is frozen, so the input need not be kept for the backward pass."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, projection: _Projection) -> Tensor:
        ctx.weight = projection.weight
        return product(x, projection.packed, projection.bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return product(gradient, ctx.weight.T), None


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x·weightᵀ + bias."""
    output: Tensor = torch.ops.mkldnn._linear_pointwise(
        x.contiguous(), weight, bias, "none", [], ""
    )
    return output
