"""Converts between transformers' caches and active states. Unknown kinds of cache are refused."""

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
"""Fields that are not saved, since `thaw` sets them from the tensors."""


def refusal(config: Any, cause: str) -> InputError:
    return InputError(
        f"replay does not understand {config.model_type} in transformers "
        f"{transformers.__version__}: {cause}; it takes full attention, {', '.join(FAMILIES)}"
    )


def check(config: Any, cache: Any) -> None:
    """Refuse unknown fields: an uncopied one could keep a deleted record, or drop the others."""
    for layer in cache.layers:
        kind = type(layer).__name__
        if kind not in _FIELDS:
            raise refusal(config, f"its cache has a {kind}")
        if _FIELDS[kind] != _ATTENTION and config.model_type not in FAMILIES:
            raise refusal(config, "its recurrence is unknown")
        if mismatched := (vars(layer).keys() - _PLACEMENT) ^ _FIELDS[kind]:
            raise refusal(config, f"a {kind} differs in its field {min(mismatched)!r}")
        if getattr(layer, "number_of_states", 1) != 1:
            raise refusal(config, "a layer has several recurrent states")


def freeze(cache: Any) -> Active:
    """A forward pass replaces keys and values, but changes the rest in place, so that is cloned."""
    attention, fixed, flags = {}, {}, {}
    for index, layer in enumerate(cache.layers):
        for field in sorted(_FIELDS[type(layer).__name__]):
            value, name = getattr(layer, field), f"{index:03}.{field}"
            value = value[0] if isinstance(value, dict) else value
            if not isinstance(value, Tensor):
                flags[name] = value
            elif field in _GROWING:
                attention[name] = value
            else:
                fixed[name] = value.clone()
    return Active(attention, fixed, flags, int(cache.get_seq_length()))


def thaw(config: Any, state: Active) -> DynamicCache:
    """A cache that the model can continue from without changing `state`."""
    cache = DynamicCache(config=config)
    fixed = {name: array.clone() for name, array in state.fixed.items()}
    for name, value in {**state.flags, **state.attention, **fixed}.items():
        index, field = name.split(".")
        layer: Any = cache.layers[int(index)]
        setattr(layer, field, {0: value} if isinstance(getattr(layer, field), dict) else value)
        if field == "keys":
            layer.device = value.device  # type: ignore[union-attr]
        elif field == "conv_states":
            layer.device, layer.dtype = value.device, value.dtype  # type: ignore[union-attr]
    return cache
