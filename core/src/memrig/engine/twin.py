"""Sharing a model with the caller: a twin (a copy with the same weights), and one lock."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, cast
from weakref import WeakKeyDictionary

import torch
from torch import nn

S = TypeVar("S")
T = TypeVar("T")
P = ParamSpec("P")

_LOCKS: WeakKeyDictionary[nn.Module, threading.RLock] = WeakKeyDictionary()


def lock_of(model: nn.Module) -> threading.RLock:
    """Held while the model or a twin of it runs, and while a memory on one changes."""
    return _LOCKS.setdefault(model, threading.RLock())


def exclusive(method: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[S, P], T]:
    """Decorate a method to run under `self.lock`.

    It also leaves the caller's inference mode, whose tensors could never be trained or changed.
    """

    @wraps(method)
    def locked(self: S, /, *arguments: P.args, **keywords: P.kwargs) -> T:
        inference = torch.is_inference_mode_enabled()
        with cast(Any, self).lock, torch.inference_mode(False) if inference else nullcontext():
            return method(self, *arguments, **keywords)

    return locked


@torch.inference_mode(False)
def twin_of(model: Any) -> Any:
    """A copy that shares only tensors, so freezing it leaves the original unchanged."""
    shared: dict[int, Any] = {id(buffer): buffer for buffer in model.buffers()}
    for module in model.modules():
        for weight in module.parameters(recurse=False):
            if type(weight) is nn.Parameter:
                shared.setdefault(id(weight), nn.Parameter(weight.detach(), requires_grad=False))
                continue
            # A quantised layer moves its scales from its weight to its own state when it first
            # runs. With both shared, it does not matter which of the two layers does that.
            state = (value for value in vars(module).values() if not isinstance(value, dict | set))
            shared |= {id(value): value for value in (weight, *state) if not callable(value)}
    with lock_of(model):
        twin = copy.deepcopy(model, shared)
    for module in twin.modules():
        # Or bitsandbytes would round the shared four-bit weights, in place, for a faster kernel.
        if getattr(module, "support_avx512bf16_for_cpu", False):
            module.support_avx512bf16_for_cpu = False
    _LOCKS[twin] = lock_of(model)
    return twin
