"""Product keys, which are found in the examples' token states and then trained.

A slot's key is a set of sub-keys, each one token's state. A question must have them all:

    hit(k)     a ramp from 0 to 1 on the best cosine of any of its tokens with sub-key k
    miss(s)    Σ weight(k) · (1 - hit(k)), over the slot's sub-keys

A sub-key weighs much if it recurs in the slot's phrasings and few other slots have it. So the
subject and the relation both count, and the template does not. Nothing says which is which.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from attrs import evolve, frozen
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

SAME = 0.5
"""The cosine above which two states are taken for one token in two contexts."""
FULL_HIT, RAMP = 0.85, 0.45
HEAVIEST = 0.35
"""A slot's heaviest sub-key weighs at least this, since it may be the whole subject."""
LEARNING_RATE, TEMPERATURE, BATCH = 0.008, 0.1, 256
BLOCK = 1024
"""States are compared so many at a time, to bound the memory."""


@frozen(eq=False)
class Keys:
    """K sub-keys, in the order of their slots."""

    vectors: Tensor  # [K, D], of length 1
    levels: Tensor  # [K] the cosine of a full hit
    weights: Tensor  # [K]
    rarities: Tensor  # [K] 1 if no other slot has it, and near 0 if all do
    owners: Tensor  # [K] each one's slot
    slots: int

    def hits(self, cosines: Tensor) -> Tensor:
        return (1 + (cosines - self.levels) / RAMP).clamp(0, 1)

    def misses(self, hits: Tensor) -> Tensor:
        """[..., slots] from [..., K]."""
        totals = hits.new_zeros(*hits.shape[:-1], self.slots)
        return totals.index_add(-1, self.owners, self.weights * (1 - hits))


def grouped(states: Sequence[Tensor], replies: Sequence[str]) -> list[list[int]]:
    """The examples of each slot. Two share one if they share a reply and their rarest states.

    So two phrasings of a fact meet. Two that differ in one place may be about two subjects or two
    relations with one value, and stay apart.
    """
    counts = _holders(states).split([len(own) for own in states])
    groups: dict[str, list[list[int]]] = defaultdict(list)
    for n, (own, count) in enumerate(zip(states, counts, strict=True)):
        for group in groups[replies[n]]:
            alike = [own @ states[m].T > SAME for m in group]
            shared = torch.stack([pairs.any(1) for pairs in alike]).all(0)
            if shared[count < 2 * count.min()].any() and not any(map(_one_swap, alike)):
                group.append(n)
                break
        else:
            groups[replies[n]].append([n])
    return sorted(group for alike in groups.values() for group in alike)


def found(slots: Sequence[Sequence[Tensor]], *, weigh: bool) -> Keys:
    """From the [T, D] states of each slot's examples."""
    vectors, recurrences = zip(*map(_sub_keys, slots), strict=True)
    owners = _owners(vectors)
    rarities = 1 - (_holders(vectors) - 1) / len(slots)
    weights = (rarities if weigh else 1) * torch.cat(recurrences) ** 3
    heaviest = weights.new_zeros(len(slots)).scatter_reduce(0, owners, weights, "amax")
    weights = weights * (HEAVIEST / heaviest).clamp(min=1)[owners]
    levels = torch.full_like(weights, FULL_HIT)
    return Keys(torch.cat(vectors), levels, weights, rarities, owners, len(slots))


@torch.enable_grad()
def trained(
    keys: Keys, states: Sequence[Tensor], gives: Tensor, threshold: float, epochs: int
) -> Keys:
    """Each example should reach some slot that `gives` its reply, [examples, slots], and no other.

    That is the likelihood of the replies, so no slot is named for any example.
    """
    vectors, levels = (tensor.clone().requires_grad_() for tensor in (keys.vectors, keys.levels))
    rate = LEARNING_RATE / vectors.shape[1] ** 0.5
    groups = [{"params": [vectors], "lr": rate}, {"params": [levels]}]
    optimizer = torch.optim.Adam(groups, LEARNING_RATE)
    for start in [*range(0, len(states), BATCH)] * epochs:
        batch = pad_sequence([*states[start : start + BATCH]], batch_first=True)
        cosines = (batch @ functional.normalize(vectors, dim=-1).T).amax(1)  # [examples, K]
        odds = (threshold - keys.misses(evolve(keys, levels=levels).hits(cosines))) / TEMPERATURE
        right, wrong = (
            odds.where(gives[start : start + BATCH] == side, -1e4).logsumexp(1)
            for side in (True, False)
        )
        optimizer.zero_grad()
        torch.autograd.backward((functional.softplus(-right) + functional.softplus(wrong)).mean())
        optimizer.step()
    unit = functional.normalize(vectors.detach(), dim=-1)
    return evolve(keys, vectors=unit, levels=levels.detach())


def _one_swap(alike: Tensor) -> bool:
    """Whether each of two texts has just one run of tokens that the other lacks, under half."""
    lacking = [(~alike.any(side)).float() for side in (0, 1)]
    starts = ((functional.pad(own, (1, 0)).diff() == 1).sum() for own in lacking)
    return all(count == 1 for count in starts) and all(own.mean() < 0.5 for own in lacking)


def _sub_keys(examples: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The mean of each state that the examples share or do not, and the chance that it recurs."""
    sums, counts = examples[0].clone(), examples[0].new_ones(len(examples[0]))
    for own in examples[1:]:
        cosines = own @ functional.normalize(sums, dim=-1).T
        best, nearest = cosines.max(1)
        mutual = cosines.argmax(0)[nearest] == torch.arange(len(own), device=own.device)
        met = mutual & (best > SAME)
        sums[nearest[met]] += own[met]
        counts[nearest[met]] += 1
        sums = torch.cat([sums, own[~met]])
        counts = functional.pad(counts, (0, len(sums) - len(counts)), value=1)
    return functional.normalize(sums, dim=-1), (counts - 0.5) / len(examples)


def _owners(sets: Sequence[Tensor]) -> Tensor:
    return torch.repeat_interleave(torch.tensor([len(own) for own in sets], device=sets[0].device))


def _holders(sets: Sequence[Tensor]) -> Tensor:
    """For each state of each set, how many of the sets have it. Its own always does."""
    flat, owners, counts = torch.cat([*sets]), _owners(sets), []
    for block in flat.split(BLOCK):
        alike = (block @ flat.T > SAME).float()
        held = alike.new_zeros(len(block), len(sets)).index_add(1, owners, alike)
        counts.append(held.count_nonzero(1).clamp(min=1))
    return torch.cat(counts)
