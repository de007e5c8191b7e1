"""The product-key lookup beside scoring every row: python benchmarks/product_keys.py

Both take queries and return the best rows, at the fat preset's size. It exits with 1 if their
scores disagree.
"""

import sys
import timeit
from functools import partial

import torch
from torch import Tensor

from memrig_pkm.lookup import best_rows
from memrig_pkm.settings import FAT

SIDE, WIDTH, TOP = FAT["sub_keys"], FAT["query_size"], FAT["top_k"]


def by_halves(queries: Tensor, keys: Tensor) -> Tensor:
    first, second = queries.chunk(2, dim=-1)
    return best_rows(first @ keys[0].T, second @ keys[1].T, TOP)[0]


def by_rows(queries: Tensor, rows: Tensor) -> Tensor:
    return (queries @ rows.T).topk(TOP).values


def by_sums(queries: Tensor, keys: Tensor) -> Tensor:
    """The cheapest way to score every row: add the halves' scores in all S² ways."""
    first, second = queries.chunk(2, dim=-1)
    return (
        ((first @ keys[0].T)[:, :, None] + (second @ keys[1].T)[:, None])
        .flatten(1)
        .topk(TOP)
        .values
    )


def main() -> int:
    generator = torch.Generator().manual_seed(0)
    keys = torch.randn(2, SIDE, WIDTH // 2, generator=generator)
    rows = torch.cat([keys[0].repeat_interleave(SIDE, 0), keys[1].repeat(SIDE, 1)], dim=1)
    print(f"{len(rows):,} rows, best {TOP}, {torch.get_num_threads()} threads; milliseconds")
    print(" queries  product keys  every row   ratio  every sum   ratio")
    for count in (4, 64, 1024):
        queries = torch.randn(count, WIDTH, generator=generator)
        ways = [
            partial(by_halves, queries, keys),
            partial(by_rows, queries, rows),
            partial(by_sums, queries, keys),
        ]
        if not all(torch.allclose(ways[0](), way(), atol=1e-4) for way in ways[1:]):
            return 1
        halves, full, sums = (1000 * min(timeit.repeat(way, number=1, repeat=15)) for way in ways)
        others = (f"{ms:>11.2f}{ms / halves:>8.1f}" for ms in (full, sums))
        print(f"{count:>8}{halves:>14.3f}", *others, sep="")
    return 0


if __name__ == "__main__":
    sys.exit(main())
