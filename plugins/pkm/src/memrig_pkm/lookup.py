"""The best k of S² rows from 2·S scores, and the ways to mix them.

Row i·S + j scores first[i] + second[j]. If i is not among the best k of its side, then k rows with
the same j beat it. So the best k rows are among the k² pairs of each side's best k.
"""

import torch
from torch import Tensor


def best_rows(first: Tensor, second: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Scores and rows, [..., k] and best first, from each side's scores, [..., S]."""
    (left, i), (right, j) = first.topk(k), second.topk(k)
    scores, pair = (left[..., :, None] + right[..., None, :]).flatten(-2).topk(k)
    return scores, i.gather(-1, pair // k) * first.shape[-1] + j.gather(-1, pair % k)


def best_integer_rows(first: Tensor, second: Tensor, k: int) -> Tensor:
    """Integers tie often. Putting the row number in the lowest digits makes the lower row win."""
    size = first.shape[-1]
    index = torch.arange(size, device=first.device)
    return best_rows(first * size**2 - index * size, second * size**2 - index, k)[1]


def fixed_weights(mix: str, k: int) -> Tensor:
    """[k] the weight of each rank, in the mixes that need no softmax."""
    ranks = torch.arange(1, k + 1)
    weights = 1 / ranks if mix == "rank" else (ranks == 1).float()
    return weights / weights.sum()


def mixed(scores: Tensor, mix: str) -> Tensor:
    if mix == "softmax":
        return scores.softmax(-1)
    weights = fixed_weights(mix, scores.shape[-1]).to(scores).expand_as(scores)
    if not scores.requires_grad:
        return weights
    # Straight-through: fixed weights give queries and keys no gradient, so use the softmax's.
    soft = scores.softmax(-1)
    return weights + (soft - soft.detach())
