"""A record of every access to a memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, cast

import numpy as np
import torch
from attrs import field, frozen
from numpy.typing import NDArray
from torch import Tensor

from memrig.spec.queries import Address, Query, Reading, Status
from memrig.spec.sites import MlpSite, TokenSite, WeightsSite


@frozen(eq=False)
class Access:
    """One traced address and its reading, at one position of one row.

    Args:
        site: The site's name, such as "residual:3".
        step: 0 at the last prompt token, then 1, 2, … along the reply; -1 earlier in the prompt.
            0 at sites that are queried once.
        hop: 0, or the number of follow-up queries that led here.
        slots: [K] the slots that were read, if the address has weights.
        weights: [K] their weights.
        key: The exact key, if the address has one.
        status: The result of the lookup.
        records: The ids of the records behind the reading, where the memory knows them.
        measures: The address's `measures` at this position.
        forced: True if a reading at the logits site changed the top token.
        applied: False if the reading was empty or zero here, and so left the model alone.

    Example:
        >>> with Memory(host, "context") as memory:
        ...     memory.write([Record.of("Pell", "anthem", "Low Tide", id="a")])
        ...     (reply,) = memory.generate(["Which anthem?"], max_new_tokens=1, trace=True)
        >>> reply.accesses[0].site, reply.accesses[0].records
        ('prompt', ('a',))
    """

    site: str
    step: int
    hop: int
    slots: NDArray[np.int64] | None
    weights: NDArray[np.float32] | None
    key: Hashable | None
    status: Status
    records: tuple[str, ...]
    measures: Mapping[str, float] = field(factory=dict)
    forced: bool = False
    applied: bool = True

    @property
    def top_slot(self) -> int | None:
        if self.slots is None or self.weights is None:
            return None
        return int(self.slots[self.weights.argmax()])


class Tracer:
    """It turns tensors into `Access`es only when asked, so that tracing never waits for a GPU."""

    def __init__(self) -> None:
        self.rows: Sequence[int] = ()
        """Each row's index among the caller's questions. Mechanisms never see it."""
        self._accesses: defaultdict[int, list[Access]] = defaultdict(list)
        self._pending: list[Callable[[], None]] = []
        self._device = torch.device("cpu")

    @property
    def accesses(self) -> defaultdict[int, list[Access]]:
        if self._pending and self._device.type == "cuda":
            torch.cuda.synchronize(self._device)
        for convert in self._pending:
            convert()
        self._pending.clear()
        return self._accesses

    def record(self, query: Query, address: Address, reading: Reading, gate: float) -> None:
        site, hop, rows, self._device = str(query.site), query.hop, self.rows, query.mask.device
        keys, records = (
            None if grid is None else [[*row] for row in grid]
            for grid in (address.keys, reading.records)
        )
        status = reading.status
        status = status if isinstance(status, Status) else [[*row] for row in status]
        flags = _applied(query, reading), _forced(query, reading, gate)
        facts = _sent(torch.stack([query.step, query.mask, *flags], dim=-1))  # [B, T, 4]
        weights = None if address.weights is None else _sent(address.weights.float())
        slots = None if address.slots is None else _sent(address.slots)
        measures = {name: _sent(values) for name, values in address.measures.items()}

        def convert() -> None:
            heights = places = None
            if weights is not None:
                heights = weights.numpy()
                every = np.broadcast_to(np.arange(heights.shape[-1]), heights.shape)
                places = every if slots is None else slots.numpy()
            listed = {name: values.tolist() for name, values in measures.items()}
            for b, row in enumerate(facts.tolist()):
                for t, (step, asked, applied, forced) in enumerate(row):
                    if not asked:
                        continue
                    key = None if keys is None else keys[b][t]
                    ids: Any = () if records is None else tuple(cast(Any, records[b][t]))
                    # One status for a whole batch cannot make a hit of a miss that read no record.
                    missed = keys is not None and records is not None
                    missed = missed and key is None and not ids and status is Status.HIT
                    access = Access(
                        site=site,
                        step=step,
                        hop=hop,
                        slots=None if places is None else places[b, t],
                        weights=None if heights is None else heights[b, t],
                        key=key,
                        status=Status.NONE if missed else _at(status, b, t),
                        records=ids,
                        measures={name: values[b][t] for name, values in listed.items()},
                        forced=bool(forced),
                        applied=bool(applied),
                    )
                    self._accesses[rows[b]].append(access)

        self._pending.append(convert)


def _sent(tensor: Tensor) -> Tensor:
    """A copy on the CPU. From a GPU, it is complete only once that has been synchronised."""
    return tensor.detach().to("cpu", non_blocking=True, copy=True)


def _applied(query: Query, reading: Reading) -> Tensor:
    """[B, T] where the reading may have changed what the model computes."""
    site, value = query.site, reading.value
    if value is None:
        return torch.zeros_like(query.mask)
    if isinstance(site, WeightsSite) or (isinstance(site, MlpSite) and site.replace):
        return query.mask
    if not isinstance(site, TokenSite):
        return query.mask.new_tensor([[entry is not None] for entry in value])
    if value.is_sparse:
        b, t, _ = value._indices()
        return torch.zeros_like(query.mask).index_put_((b, t), query.mask[b, t])
    nonzero: Tensor = value.any(-1)
    return nonzero


def _forced(query: Query, reading: Reading, gate: float) -> Tensor:
    if query.scores is None or reading.value is None:
        return torch.zeros_like(query.mask)
    changed = query.scores.add(reading.value.to(query.scores.dtype), alpha=gate)
    return changed.max(-1).indices != query.scores.max(-1).indices


def _at(status: Status | Sequence[Sequence[Status]], b: int, t: int) -> Status:
    return status if isinstance(status, Status) else status[b][t]
