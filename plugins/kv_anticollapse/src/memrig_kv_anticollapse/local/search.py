"""From a question's token states to a chain of slots.

A slot uses up the tokens that its sub-keys hit. The follow-up query is the tokens that are left,
with the states of the slot's own reply. Of the chains whose every slot is under the threshold,
the one that misses least and leaves the fewest informative tokens unused is read.
"""

from collections.abc import Iterator, Sequence

import torch
from attrs import frozen
from torch import Tensor

from memrig_kv_anticollapse.local.keys import Keys

Chain = tuple[int, ...]
BEAM = 8
UNUSED_COST, HOP_COST = 0.3, 0.02
INFORMATIVE = 0.3
"""A token that is less so, such as "of", is never used up."""


@frozen(eq=False)
class Search:
    keys: Keys
    echoes: Sequence[Tensor]
    """For each slot, the [T, D] states that its reply has when a user types it."""
    threshold: float
    hops: int

    def best(self, states: Tensor) -> Chain | None:
        chains = self._chains(states @ self.keys.vectors.T, len(states), self.hops)
        return min(chains, default=(0.0, None))[1]

    def _chains(self, cosines: Tensor, asked: int, hops: int) -> Iterator[tuple[float, Chain]]:
        """Each with its cost. Of the [T, K] cosines, the first `asked` rows are the question's."""
        keys = self.keys
        hits = keys.hits(cosines)
        hit, token = hits.amax(0), cosines.argmax(0)  # [K]
        misses = keys.misses(hit)
        if asked < len(cosines):  # a further hop must need the reply before it
            misses = misses.where(keys.misses(hits[:asked].amax(0)) >= self.threshold, torch.inf)
        informative = (hits[:asked] * keys.rarities).amax(1)
        least, slots = misses.topk(min(BEAM, keys.slots), largest=False)
        for miss, slot in zip(least.tolist(), slots.tolist(), strict=True):
            if miss >= self.threshold:
                return
            unused = torch.ones_like(cosines[:, 0], dtype=torch.bool)
            unused[token[(keys.owners == slot) & (hit >= 0.5)]] = False
            yield miss + UNUSED_COST * float(informative[unused[:asked]].sum()), (slot,)
            left = cosines[:asked][unused[:asked] | (informative < INFORMATIVE)]
            if hops > 1 and len(left):
                query = torch.cat([left, self.echoes[slot] @ keys.vectors.T])
                for cost, chain in self._chains(query, len(left), hops - 1):
                    yield miss + HOP_COST + cost, (slot, *chain)
