"""Between transformers' caches and active states. A cache that is not understood is refused."""

from typing import Any

import transformers
from torch import Tensor
from transformers import DynamicCache

from memrig import InputError
from memrig_replay.active import Active
from memrig_replay.families import FAMILIES

_GROWING = ("keys", "values")
_ATTENTION = {*_GROWING, "is_initialized"}
_RECURRENT = {
    *("recurrent_states", "conv_states", "cumulative_length_linear", "conv_kernel_size"),
    *("is_recurrent_states_initialized", "is_conv_states_initialized", "has_previous_state"),
    *("number_of_states", "record_past"),
}
_FIELDS = {
    "DynamicLayer": _ATTENTION,
    "LinearAttentionLayer": _RECURRENT,
    "LinearAttentionAndFullAttentionLayer": _ATTENTION | _RECURRENT,
}
_PLACEMENT = {"device", "dtype"}
"""A layer's notes of where its tensors are. They are taken from the tensors."""


def refusal(config: Any, cause: str) -> InputError:
    return InputError(
        f"replay does not understand {config.model_type} in transformers "
        f"{transformers.__version__}: {cause}; it takes full attention, {', '.join(FAMILIES)}"
    )


def check(config: Any, cache: Any) -> None:
    """A field that went uncopied could keep a deleted record, or silently drop the others."""
    for layer in cache.layers:
        kind = type(layer).__name__
        if kind not in _FIELDS:
            raise refusal(config, f"its cache has a {kind}")
        if _FIELDS[kind] != _ATTENTION and config.model_type not in FAMILIES:
            raise refusal(config, "its recurrence is unknown")
        if strange := (vars(layer).keys() - _PLACEMENT) ^ _FIELDS[kind]:
            raise refusal(config, f"a {kind} differs in its field {min(strange)!r}")
        if getattr(layer, "number_of_states", 1) != 1:
            raise refusal(config, "a layer has several recurrent states")


def freeze(cache: Any) -> Active:
    """A call replaces keys and values, but overwrites the rest, which is therefore copied."""
    attention, fixed, flags = {}, {}, {}
    for index, layer in enumerate(cache.layers):
        for field in sorted(_FIELDS[type(layer).__name__]):
            held, name = getattr(layer, field), f"{index:03}.{field}"
            held = held[0] if isinstance(held, dict) else held
            if not isinstance(held, Tensor):
                flags[name] = held
            elif field in _GROWING:
                attention[name] = held
            else:
                fixed[name] = held.clone()
    return Active(attention, fixed, flags, int(cache.get_seq_length()))


def thaw(config: Any, state: Active) -> DynamicCache:
    """A cache that can be run on without changing `state`."""
    cache = DynamicCache(config=config)
    fixed = {name: array.clone() for name, array in state.fixed.items()}
    for name, held in {**state.flags, **state.attention, **fixed}.items():
        index, field = name.split(".")
        layer: Any = cache.layers[int(index)]
        setattr(layer, field, {0: held} if isinstance(getattr(layer, field), dict) else held)
        if field == "keys":
            layer.device = held.device  # type: ignore[union-attr]
        elif field == "conv_states":
            layer.device, layer.dtype = held.device, held.dtype  # type: ignore[union-attr]
    return cache
