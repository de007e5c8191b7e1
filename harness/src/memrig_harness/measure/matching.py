"""Which record an access reached, and whether the memory holds that record's value.

An exact memory reports this itself. Learned slots have no labels, so an address is matched to the
fact whose trained phrasings have the most similar addresses.
"""

from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import islice

import numpy as np
from attrs import evolve
from numpy.typing import NDArray

from memrig import Access, Example, Status
from memrig.panels import Bench, Probe

MIN_COSINE = 0.5
"""The lowest cosine similarity at which an address matches a phrasing's fact."""
TIE_MARGIN = 0.05
"""Facts this close to the best cosine match too, provided that they all share one answer."""
MAX_PHRASINGS, MAX_RIVALS = 512, 32


def slot_access(trace: Sequence[Access]) -> Access | None:
    """The access at the last prompt token, from the first site that has weighted slots."""
    return next((a for a in trace if a.step == 0 and a.hop == 0 and a.weights is not None), None)


def identity(access: Access) -> Hashable | None:
    """The exact key, or else the top slot. None if no address was formed."""
    return access.top_slot if access.key is None else access.key


class AddressMatcher:
    def __init__(self, bench: Bench, about: Sequence[Probe]) -> None:
        """In a large world, only the facts that the `about` probes need can be matched."""
        self._bench, self._memory, self._world = bench, bench.memory, bench.world
        if len(self._world.phrasings) > MAX_PHRASINGS:
            ids = {id for probe in about for id in probe.records}
            relevant = tuple(probe for probe in self._world.phrasings if probe.records[0] in ids)
            self._world = evolve(self._world, phrasings=relevant)

    def points_to(self, access: Access, record: str, *, unlike: str | None = None) -> bool:
        """`unlike` leaves out the phrasing with that wording, which would match itself."""
        if record in access.records:
            return True
        if access.key is not None:
            return self._memory.offers("locate") and access.key in self._keys.get(record, ())
        return record in self.nearest_records(access, unlike=unlike)

    def nearest_records(self, access: Access, *, unlike: str | None = None) -> set[str]:
        """The records that a slot address points to."""
        if access.weights is None or self._phrasing_addresses is None:
            return set()
        slots, addresses = self._phrasing_addresses
        cosines = addresses @ _unit_vector(access, slots)
        phrasings = self._world.phrasings
        cosines[[probe.question == unlike for probe in phrasings]] = 0
        cutoff = max(cosines.max() - TIE_MARGIN, MIN_COSINE)
        best = [phrasings[n] for n in np.flatnonzero(cosines >= cutoff)]
        return {p.records[0] for p in best} if len({p.answer for p in best}) == 1 else set()

    def returns(self, accesses: Sequence[Access], record: str, probe: Probe | None = None) -> bool:
        """Whether these accesses, which point to the record, gave its value."""
        if any(access.weights is not None for access in accesses):
            asked = probe or next(p for p in self._world.phrasings if record in p.records)
            return self._prefers_answer(asked)
        stored, history = self._world.history(record)
        return any(
            access.status is Status.HIT
            and record in access.records
            and not self._memory.blame(stored, history, access.key)
            for access in accesses
        )

    def _prefers_answer(self, probe: Probe) -> bool:
        """Whether the answer is likelier than every rival, since a vector cannot be decoded."""
        values = probe.answer, *islice(probe.rivals, MAX_RIVALS)
        examples = [Example(probe.question, value) for value in values]
        answer, *rivals = (scores.sum() for scores in self._bench.likelihoods(examples))
        return all(answer > rival for rival in rivals)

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
    def _phrasing_addresses(self) -> tuple[NDArray[np.int64], NDArray[np.float64]] | None:
        """The slots that trained phrasings use, and each phrasing's unit address over those."""
        traces = self._bench.accesses(self._world.phrasings)
        accesses = [access for trace in traces if (access := slot_access(trace))]
        if not accesses or len(accesses) < len(traces):
            return None
        slots = np.unique(np.concatenate([a.slots for a in accesses if a.slots is not None]))
        return slots, np.stack([_unit_vector(access, slots) for access in accesses])


def _unit_vector(access: Access, slots: NDArray[np.int64]) -> NDArray[np.float64]:
    read_slots, weights = merged(access)
    vector, shared = np.zeros(len(slots)), np.isin(read_slots, slots)
    vector[np.searchsorted(slots, read_slots[shared])] = weights[shared]
    return vector / max(float(np.linalg.norm(weights)), 1e-30)


def merged(access: Access) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The distinct slots and their summed weights, since several heads may read one slot."""
    assert access.slots is not None
    slots, places = np.unique(access.slots, return_inverse=True)
    return slots, np.bincount(places, access.weights).astype(np.float64)
