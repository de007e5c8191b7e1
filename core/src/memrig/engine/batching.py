"""Dividing rows into batches that fit in memory and share their prefixes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import psutil
import torch

from memrig.engine.stream import Request
from memrig.engine.template import common_length
from memrig.spec.sites import ModelState

LEAST_BYTES = 2**29
"""What a batch may take on a CPU, however small the model."""
ACTIVATIONS = 4
"""A token's share of one layer's activations, in hidden sizes."""


def batch_tokens(model: Any) -> int:
    """The most tokens that one batch may hold.

    It goes by the device's whole memory and not by what is free, so that a run can be repeated.
    """
    config, weights = model.config.get_text_config(), model.get_memory_footprint()
    if model.device.type == "cuda":
        budget = (torch.cuda.get_device_properties(model.device).total_memory - weights) // 2
    else:  # larger batches are no faster here
        budget = min(max(weights, LEAST_BYTES), (psutil.virtual_memory().total - weights) // 2)
    heads = getattr(config, "num_attention_heads", None) or 1
    groups = getattr(config, "num_key_value_heads", None) or heads
    width = groups * (getattr(config, "head_dim", None) or config.hidden_size // heads)
    values = 2 * config.num_hidden_layers * width + ACTIVATIONS * config.hidden_size
    return max(int(budget // (values * model.dtype.itemsize)), 1)


def batches(
    rows: Sequence[Request], *, size: int, tokens: int, room: int, shared: bool
) -> Iterator[list[Request]]:
    """Batches of at most `size` rows and `tokens` tokens, with `room` more for each row's reply.

    `shared`: the path holds a state and a common prefix once, and not for each row.
    """
    groups: dict[tuple[ModelState | None, int], list[Request]] = {}
    for row in rows:
        groups.setdefault(state_group(row, shared), []).append(row)
    for group in groups.values():
        in_order = list(consecutive(group, size, tokens, room, shared))
        if len(in_order) == 1:
            yield from in_order
        else:
            alike = sorted(group, key=lambda row: (len(row.tokens).bit_length(), row.tokens))
            yield from consecutive(alike, size, tokens, room, shared)


def state_group(row: Request, shared: bool) -> tuple[ModelState | None, int]:
    """What a batch's rows must agree in. Padding after a state would enter recurrent layers."""
    return row.state, len(row.tokens) if row.state and not shared else 0


def consecutive(
    rows: Iterable[Request], size: int, tokens: int, room: int, shared: bool
) -> Iterator[list[Request]]:
    """As `batches`, in the order given. A row that is over the limit is a batch of its own."""
    batch: list[Request] = []
    width = common = 0
    for row in rows:
        own, state = row.tokens, len(row.state.tokens) if row.state else 0
        if batch:
            width, common = max(width, len(own)), common_length(batch[0].tokens[:common], own)
            if row.route != batch[0].route:
                common = min(common, row.start)
            each = width + room + (-common if shared else state)
            if len(batch) == size or (len(batch) + 1) * each > tokens:
                yield batch
                batch = []
        if not batch:
            width = common = len(own)
        batch.append(row)
    if batch:
        yield batch
