"""Fixed sub-keys: two sets of unit vectors that are spread as evenly as their dimension allows."""

from collections.abc import Callable, Sequence
from itertools import combinations, permutations, product

import torch
from torch import Tensor

GOLDEN = (1 + 5**0.5) / 2


def icosians() -> Tensor:
    """[120, 4] the vertices of the 600-cell."""
    orders = [order for order in permutations(range(4)) if _is_even(order)]
    bases = (1, 0, 0, 0), (0.5, 0.5, 0.5, 0.5), (GOLDEN / 2, 0.5, 1 / (2 * GOLDEN), 0)
    vertices = {
        tuple(sign * base[index] for sign, index in zip(signs, order, strict=True))
        for base, order, signs in product(bases, orders, product((1, -1), repeat=4))
    }
    return torch.tensor(sorted(vertices))


def e8_roots() -> Tensor:
    """[240, 8] the shortest vectors of the E8 lattice."""
    whole = [
        [float({i: first, j: second}.get(axis, 0)) for axis in range(8)]
        for i, j in combinations(range(8), 2)
        for first, second in product((1, -1), repeat=2)
    ]
    halves = [list(root) for root in product((0.5, -0.5), repeat=8) if root.count(-0.5) % 2 == 0]
    return torch.tensor(whole + halves) * 2**-0.5


def _is_even(order: Sequence[int]) -> bool:
    return sum(a > b for a, b in combinations(order, 2)) % 2 == 0


CODEBOOKS: dict[str, Callable[[], Tensor]] = {"icosian": icosians, "e8": e8_roots}
