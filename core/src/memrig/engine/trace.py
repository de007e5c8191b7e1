"""A record of every access to a memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
from attrs import field, frozen
from numpy.typing import NDArray

from memrig.spec.queries import Address, Query, Reading, Status


@frozen(eq=False)
class Access:
    """One address and its reading, at one position of one row."""

    site: str
    step: int
    """0 at the last prompt token and at sites that are asked once; -1 earlier in the prompt."""
    hop: int
    slots: NDArray[np.int64] | None
    weights: NDArray[np.float32] | None
    key: Hashable | None
    status: Status
    records: tuple[str, ...]
    measures: Mapping[str, float] = field(factory=dict)
    forced: bool = False
    """True if a reading at the logits made another token the best than the model's own."""

    @property
    def top_slot(self) -> int | None:
        if self.slots is None or self.weights is None:
            return None
        return int(self.slots[self.weights.argmax()])


class Tracer:
    def __init__(self) -> None:
        self.accesses: defaultdict[int, list[Access]] = defaultdict(list)
        self.rows: Sequence[int] = ()
        """Which of the caller's questions each row is. Mechanisms are never told."""

    def record(self, query: Query, address: Address, reading: Reading, gate: float) -> None:
        slots = weights = None
        if address.weights is not None:
            weights = address.weights.detach().float().cpu().numpy().copy()
            slots = np.broadcast_to(np.arange(weights.shape[-1]), weights.shape)
            if address.slots is not None:
                slots = address.slots.cpu().numpy().copy()
        site, steps, status = str(query.site), query.step.tolist(), reading.status
        measures = {name: each.tolist() for name, each in address.measures.items()}
        forced = None
        if query.scores is not None and reading.value is not None:
            changed = query.scores.add(reading.value.to(query.scores.dtype), alpha=gate)
            forced = (changed.max(-1).indices != query.scores.max(-1).indices).tolist()
        for b, t in query.mask.nonzero().tolist():
            access = Access(
                site=site,
                step=steps[b][t],
                hop=query.hop,
                slots=None if slots is None else slots[b, t],
                weights=None if weights is None else weights[b, t],
                key=None if address.keys is None else address.keys[b][t],
                status=status if isinstance(status, Status) else status[b][t],
                records=() if reading.records is None else tuple(reading.records[b][t]),
                measures={name: each[b][t] for name, each in measures.items()},
                forced=bool(forced and forced[b][t]),
            )
            self.accesses[self.rows[b]].append(access)
