"""Which record an access reached, and whether the memory holds that record's value.

An exact memory says so itself. Learned slots have no labels, so an address is taken to point to
the fact whose trained phrasings it is most like.
"""

from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import islice

import numpy as np
from attrs import evolve
from numpy.typing import NDArray

from memrig import Access, Example, Status
from memrig.panels import Bench, Probe

LIKE = 0.5
"""The least cosine at which an address points to a phrasing's fact."""
TIED = 0.05
"""Facts that are this close to the best are pointed to as well, if they all have one answer."""
MOST_PHRASINGS, MOST_RIVALS = 512, 32


def slot_access(trace: Sequence[Access]) -> Access | None:
    """At the last prompt token. With several sites, the first that has weighted slots."""
    return next((a for a in trace if a.step == 0 and a.hop == 0 and a.weights is not None), None)


def identity(access: Access) -> Hashable | None:
    """None where no address was formed."""
    return access.top_slot if access.key is None else access.key


class AddressMatcher:
    def __init__(self, bench: Bench, about: Sequence[Probe]) -> None:
        """In a large world it knows only the facts behind these probes."""
        self._bench, self._memory, self._world = bench, bench.memory, bench.world
        if len(self._world.phrasings) > MOST_PHRASINGS:
            ids = {id for probe in about for id in probe.records}
            own = tuple(probe for probe in self._world.phrasings if probe.records[0] in ids)
            self._world = evolve(self._world, phrasings=own)

    def points_to(self, access: Access, record: str, *, unlike: str | None = None) -> bool:
        """`unlike` leaves out the phrasing with that wording, which would match itself."""
        if record in access.records:
            return True
        if access.key is not None:
            return self._memory.offers("locate") and access.key in self._keys.get(record, ())
        return record in self.resembled(access, unlike=unlike)

    def resembled(self, access: Access, *, unlike: str | None = None) -> set[str]:
        """The records that a slot address points to."""
        if access.weights is None or self._phrasings is None:
            return set()
        slots, known = self._phrasings
        cosines = known @ _spread(access, slots)
        phrasings = self._world.phrasings
        cosines[[probe.question == unlike for probe in phrasings]] = 0
        best = [phrasings[n] for n in np.flatnonzero(cosines >= max(cosines.max() - TIED, LIKE))]
        return {p.records[0] for p in best} if len({p.answer for p in best}) == 1 else set()

    def returns(self, accesses: Sequence[Access], record: str, probe: Probe | None = None) -> bool:
        """Whether these accesses, which point to the record, gave its value."""
        if any(access.weights is not None for access in accesses):
            asked = probe or next(p for p in self._world.phrasings if record in p.records)
            return self._prefers(asked)
        own, history = self._world.history(record)
        return any(
            access.status is Status.HIT
            and record in access.records
            and not self._memory.blame(own, history, access.key)
            for access in accesses
        )

    def _prefers(self, probe: Probe) -> bool:
        """A vector cannot be read off, so: is the answer likelier than each of its rivals?"""
        values = probe.answer, *islice(probe.rivals, MOST_RIVALS)
        examples = [Example(probe.question, value) for value in values]
        ours, *others = (scores.sum() for scores in self._bench.likelihoods(examples))
        return all(ours > other for other in others)

    @cached_property
    def _keys(self) -> dict[str, set[Hashable | None]]:
        probes = {probe.records[0]: probe for probe in self._world.phrasings}
        single = [evolve(probe, records=(record,)) for record, probe in probes.items()]
        replies = self._bench.generate(single, max_new_tokens=1, known=True)
        return {
            record: {access.key for access in reply.accesses if access.step == access.hop == 0}
            for record, reply in zip(probes, replies, strict=True)
        }

    @cached_property
    def _phrasings(self) -> tuple[NDArray[np.int64], NDArray[np.float64]] | None:
        """The slots that trained phrasings use, and each phrasing's unit address over those."""
        traces = self._bench.accesses(self._world.phrasings)
        found = [access for trace in traces if (access := slot_access(trace))]
        if not found or len(found) < len(traces):
            return None
        slots = np.unique(np.concatenate([a.slots for a in found if a.slots is not None]))
        return slots, np.stack([_spread(access, slots) for access in found])


def _spread(access: Access, slots: NDArray[np.int64]) -> NDArray[np.float64]:
    own, weights = merged(access)
    vector, shared = np.zeros(len(slots)), np.isin(own, slots)
    vector[np.searchsorted(slots, own[shared])] = weights[shared]
    return vector / max(float(np.linalg.norm(weights)), 1e-30)


def merged(access: Access) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Each slot once, with its whole weight: several heads may read the same one."""
    assert access.slots is not None
    slots, places = np.unique(access.slots, return_inverse=True)
    return slots, np.bincount(places, access.weights).astype(np.float64)
