"""Products with frozen weights on x86 processors, where torch's default kernels are slow.

float32 weights     Packed once for oneDNN. torch's default, MKL, repacks them on every call and
                    does not use its widest kernels everywhere. These are the operators that
                    torch's own compiler emits for frozen CPU models.
half precision      Without instructions for it, widened to float32 a block at a time. That
                    rounds as the hardware would, and is several times as fast as torch.
"""

import platform
from collections.abc import Sequence
from functools import cache, cached_property, partial, reduce
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.pytorch_utils import Conv1D

PACKED_BYTES = 4 * 2**30
"""A packed weight is a second copy, so larger models are left unpacked."""
WIDENED_VALUES = 2**21
"""The size of a widened block, which should stay in the processor's cache."""
ROUND_ROWS = 16
"""oneDNN compiles a kernel for each number of rows, and each training step has another."""
_ONE_INPUT = (("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj"))
"""A guess by name. Where it is wrong, each projection still gets its own input's product."""


def is_supported(model: Any) -> bool:
    return bool(
        model.device.type == "cpu"
        and platform.machine().lower() in ("x86_64", "amd64")
        and torch.backends.mkldnn.is_available()
        and torch.backends.mkldnn.enabled
    )


@cache
def is_native(dtype: torch.dtype) -> bool:
    """Whether the processor has instructions that multiply this type."""
    if dtype == torch.bfloat16:
        return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
    return dtype != torch.float16 or bool(torch.ops.mkldnn._is_mkldnn_fp16_supported())


def needs_widening(model: Any) -> bool:
    return is_supported(model) and not is_native(model.dtype)


def accelerate(model: Any, *, bfloat16_training: bool = False) -> list["Group"]:
    """Replace the `forward` of the model's projections."""
    pack = model.dtype == torch.float32 and 4 * model.num_parameters() <= PACKED_BYTES
    groups = []
    for parent in model.modules():
        children = {n: m for n, m in parent.named_children() if type(m) in (nn.Linear, Conv1D)}
        joined = [
            [children.pop(name) for name in names]
            for names in _ONE_INPUT
            if pack and _can_join([children.get(name) for name in names])
        ]
        for modules in (*joined, *([module] for module in children.values())):
            groups.append(Group(modules, pack, bfloat16_training))
            for index, module in enumerate(modules):
                module.forward = partial(groups[-1].output, index)
    return groups


def _can_join(modules: Sequence[Any]) -> bool:
    return all(modules) and len({(_weight(m).shape[1], m.bias is None) for m in modules}) == 1


def _weight(module: Any) -> Tensor:
    """[out, in]"""
    weight: Tensor = module.weight
    return weight.T if isinstance(module, Conv1D) else weight


class Group:
    """Projections that take the same input, computed as one product."""

    def __init__(self, modules: Sequence[Any], pack: bool, narrow: bool) -> None:
        self.weights, self.narrow, self._pack = [_weight(m) for m in modules], narrow, pack
        self.sizes = [len(weight) for weight in self.weights]
        self.bias = None if modules[0].bias is None else _joined([m.bias for m in modules])
        self._input: Tensor | None = None
        self._outputs: dict[int, Tensor] = {}

    @cached_property
    def whole(self) -> Tensor:
        return self._packed(_joined(self.weights))

    @cached_property
    def narrowed(self) -> tuple[Tensor, Tensor]:
        """In bfloat16, for the forward pass and for the backward pass."""
        vars(self).pop("whole", None)  # they take its room, until it is wanted again
        weight = _joined(self.weights).bfloat16()
        return self._packed(weight), self._packed(weight.T)

    def drop_training_weights(self) -> None:
        vars(self).pop("narrowed", None)

    def output(self, index: int, x: Tensor) -> Tensor:
        if len(self.weights) == 1:
            return self._all(x)[0]
        if x is not self._input or index not in self._outputs:
            self._input, self._outputs = x, dict(enumerate(self._all(x)))
        if len(self._outputs) == 1:
            self._input = None
        return self._outputs.pop(index)

    def _all(self, x: Tensor) -> Sequence[Tensor]:
        if x.requires_grad:
            return tuple(cast(Any, _Differentiable).apply(x, self))
        output = product(x, self.whole, self.bias).to(x.dtype)
        return output.split_with_sizes(self.sizes, -1) if len(self.sizes) > 1 else [output]

    def _packed(self, weight: Tensor) -> Tensor:
        if not (self._pack and is_native(weight.dtype)):
            return weight
        packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 128)
        return packed


class _Differentiable(torch.autograd.Function):
    """The weights are frozen, so only the input has a gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, group: Group) -> tuple[Tensor, ...]:
        ctx.group = group
        output = product(x, group.narrowed[0] if group.narrow else group.whole, group.bias)
        # Copied, since a view made in here could not be changed in place afterwards.
        return tuple(part.to(x.dtype, copy=True) for part in output.split(group.sizes, -1))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        group: Group = ctx.group
        if group.narrow:
            joined = _joined([gradient.bfloat16() for gradient in gradients], dim=-1)
            return product(joined, group.narrowed[1]).float(), None
        parts = map(product, gradients, (weight.T for weight in group.weights))
        return reduce(torch.add, parts), None


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x·weightᵀ + bias, in the weight's precision."""
    x, bias = x.to(weight.dtype), None if bias is None else bias.to(weight.dtype)
    if is_native(weight.dtype):
        rows = x.shape[-2] if x.ndim > 1 and weight.dtype != torch.float32 else 0
        x = functional.pad(x, (0, 0, 0, spare)) if (spare := -rows % ROUND_ROWS) else x.contiguous()
        output: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
        return output[..., :rows, :] if spare else output
    wide, blocks = x.float(), weight.split(max(WIDENED_VALUES // weight.shape[1], 256))
    output = torch.cat([functional.linear(wide, block.float()) for block in blocks], dim=-1)
    return (output if bias is None else output.add_(bias)).to(weight.dtype)


def _joined(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.cat([*tensors], dim)
