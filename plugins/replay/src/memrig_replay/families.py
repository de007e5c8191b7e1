"""How each recurrent family's layers are read as a `Log`.

The inputs of a recurrence exist only as arguments to a function of the family's module, so that
function is wrapped for the length of one call. Outputs are untouched.
"""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from attrs import frozen
from torch import Tensor
from torch.nn import functional

from memrig import InputError
from memrig_replay.receipts import Log


def _delta_rule(
    query: Tensor, key: Tensor, value: Tensor, g: Tensor, beta: Tensor, **_: Any
) -> Log:
    """S ← (I - β·k·kᵀ)·diag(eᵍ)·S + β·k·vᵀ. The arguments are [1, T, H, …]."""
    size = key.nbytes + g.nbytes + beta.nbytes
    key, value, g, beta = (x[0, :, None].float() for x in (key, value, g, beta[..., None]))
    key = key / (key.square().sum(-1, keepdim=True) + 1e-6).sqrt()  # the kernel normalises keys
    key = key.repeat_interleave(value.shape[2] // key.shape[2], dim=2)
    decay = (g if g.ndim == key.ndim else g[..., None]).exp()
    return Log(
        decay, key, beta * value, erase=-beta * key, probe=decay * key, transition_bytes=size
    )


def _state_space(
    module: Any, x: Tensor, b: Tensor, c: Tensor, dt: Tensor, cache: Any, **_: Any
) -> Log:
    """S ← exp(-e^A·dt)·S + B·(dt·x)ᵀ."""
    (tokens, heads), size = dt.shape[1:], dt.nbytes
    dt = functional.softplus(dt + module.dt_bias.to(dt.dtype))
    # transformers clamps dt in its scan, but not in a single-token decoding step.
    if tokens > 1 or cache.get_recurrent_state(module.layer_idx, state_idx=0) is None:
        dt = dt.clamp(*module.time_step_limit)
    dt = dt.float().reshape(tokens, 1, heads, 1)
    key = b.float().reshape(tokens, 1, module.n_groups, -1)
    return Log(
        decay=(-module.A_log.float().exp()[:, None] * dt).exp(),
        key=key.repeat_interleave(heads // module.n_groups, dim=2),
        value=dt * x.float().reshape(tokens, 1, heads, -1),
        transition_bytes=size,
    )


@frozen
class Family:
    functions: tuple[str, ...]
    read: Callable[..., Log]
    transposed: bool
    """True if the cache holds V x K."""


_KIMI = ("chunk_kimi_delta_attention", "recurrent_kimi_delta_attention")
_QWEN = ("torch_chunk_gated_delta_rule", "torch_recurrent_gated_delta_rule")
FAMILIES = {
    "kimi_linear": Family(_KIMI, _delta_rule, transposed=False),
    "qwen3_5_text": Family(_QWEN, _delta_rule, transposed=False),
    "qwen3_5_moe_text": Family(_QWEN, _delta_rule, transposed=False),
    "mamba2": Family(("mamba2_scan_forward",), _state_space, transposed=True),
    "falcon_h1": Family(("mamba2_scan_forward",), _state_space, transposed=True),
}
"""By transformers' model type."""

_PATCHING = threading.Lock()


@contextmanager
def captured(model: Any, family: Family) -> Iterator[list[Log]]:
    """Collect a `Log` for each recurrent layer that this thread runs inside the block."""
    module, owner = sys.modules[type(model).__module__], threading.get_ident()
    logs: list[Log] = []

    def watched(original: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **named: Any) -> Any:
            if threading.get_ident() == owner:
                logs.append(family.read(*arguments, **named))
            return original(*arguments, **named)

        return call

    with _PATCHING:
        if missing := [name for name in family.functions if not hasattr(module, name)]:
            raise InputError(f"this transformers has no {missing[0]}, so receipts cannot be taken")
        originals = {name: getattr(module, name) for name in family.functions}
        try:
            vars(module).update({name: watched(fn) for name, fn in originals.items()})
            yield logs
        finally:
            vars(module).update(originals)
