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

    @property
    def top_slot(self) -> int | None:
        if self.slots is None or self.weights is None:
            return None
        return int(self.slots[self.weights.argmax()])


class Tracer:
    def __init__(self) -> None:
        self.accesses: defaultdict[int, list[Access]] = defaultdict(list)
        self.rows: Sequence[int] = ()
        """Each row's index among the caller's questions. Mechanisms never see it."""

    def record(self, query: Query, address: Address, reading: Reading, gate: float) -> None:
        slots = weights = None
        if address.weights is not None:
            weights = address.weights.detach().float().cpu().numpy().copy()
            slots = np.broadcast_to(np.arange(weights.shape[-1]), weights.shape)
            if address.slots is not None:
                slots = address.slots.cpu().numpy().copy()
        site, steps, status = str(query.site), query.step.tolist(), reading.status
        measures = {name: values.tolist() for name, values in address.measures.items()}
        forced = None
        if query.scores is not None and reading.value is not None:
            changed = query.scores.add(reading.value.to(query.scores.dtype), alpha=gate)
            forced = (changed.max(-1).indices != query.scores.max(-1).indices).tolist()
        for b, t in query.mask.nonzero().tolist():
            key = None if address.keys is None else address.keys[b][t]
            records = () if reading.records is None else tuple(reading.records[b][t])
            # One status for a whole batch cannot make a hit of a miss that read no record.
            missed = address.keys is not None and reading.records is not None
            missed = missed and key is None and not records and status is Status.HIT
            access = Access(
                site=site,
                step=steps[b][t],
                hop=query.hop,
                slots=None if slots is None else slots[b, t],
                weights=None if weights is None else weights[b, t],
                key=key,
                status=Status.NONE if missed else _at(status, b, t),
                records=records,
                measures={name: values[b][t] for name, values in measures.items()},
                forced=bool(forced and forced[b][t]),
            )
            self.accesses[self.rows[b]].append(access)


def _at(status: Status | Sequence[Sequence[Status]], b: int, t: int) -> Status:
    return status if isinstance(status, Status) else status[b][t]
