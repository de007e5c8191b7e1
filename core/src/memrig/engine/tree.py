"""Packing a batch as a prefix tree, so that a shared prefix is computed once.

    rows:   a b c d      nodes, depth first:   0:a  1:b  2:c  3:d  4:e
            a b e

A node's descendants are the nodes from it up to its `end`. Node i attends to node j exactly when
j <= i < end[j].
"""

from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from memrig.engine.stream import Request
from memrig.engine.template import common_length

BLOCK = 96
"""Nodes that attend in one call. Each block sees only its own ancestors, so cost stays linear."""


class Tree:
    def __init__(
        self, rows: Sequence[Request], device: torch.device, *, by_known: bool = False
    ) -> None:
        """With `by_known`, rows with different substituted addresses share no nodes."""
        width = max(len(row.tokens) for row in rows)
        routes = {route: n for n, route in enumerate(dict.fromkeys(row.route for row in rows))}
        keyed = [_token_keys(row, by_known, routes[row.route]) for row in rows]
        grid: list[list[int]] = [[] for _ in rows]
        owners: list[int] = []
        positions: list[int] = []
        ends: list[int] = []
        previous: list[_TokenKey] = []
        branch: list[int] = []
        for b in sorted(range(len(rows)), key=keyed.__getitem__):
            keys, pad = keyed[b], width - len(keyed[b])
            shared = common_length(previous, keys)
            fresh = range(shared, len(keys))
            branch = branch[:shared] + list(range(len(owners), len(owners) + len(fresh)))
            owners += [b * width + pad + position for position in fresh]
            positions += fresh
            ends += [0] * len(fresh)
            for node in branch:
                ends[node] = len(owners)
            grid[b], previous = [0] * pad + branch, keys
        self.nodes = torch.tensor(grid, device=device)
        """[B, S] the node of each token; 0 on padding."""
        self.owners = torch.tensor(owners, device=device)
        """[N] for each node, the index of one of its tokens in the flattened rows."""
        self.positions = torch.tensor(positions, device=device)
        self.trunk = common_length(min(keyed), max(keyed))
        """How many nodes every row shares. They come first."""
        scored = (nodes[-(len(row.reply) or 1) :] for row, nodes in zip(rows, grid, strict=True))
        self.scored = torch.tensor([node for nodes in scored for node in nodes], device=device)
        """[K] the nodes that predict a token of a reply, row by row."""
        self._ends = torch.tensor(ends)

    def to_rows(self, packed: Tensor) -> Tensor:
        # On the CPU, index_select's gradient adds up in a fixed order. Indexing's may not.
        return packed.squeeze(0).index_select(0, self.nodes.flatten()).view(*self.nodes.shape, -1)

    def from_rows(self, rows: Tensor) -> Tensor:
        return rows.flatten(0, 1).index_select(0, self.owners)[None]

    @cached_property
    def blocks(self) -> list[tuple[Tensor, Tensor]]:
        return self.blocks_of(torch.arange(len(self._ends)))

    def blocks_of(self, nodes: Tensor) -> list[tuple[Tensor, Tensor]]:
        """For each BLOCK of these, ascending: the nodes that any sees, and a mask over those."""
        blocks = []
        for queries in nodes.cpu().split(BLOCK):
            keys = (self._ends[: int(queries[-1]) + 1] > queries[0]).nonzero()[:, 0]
            mask = (keys <= queries[:, None]) & (queries[:, None] < self._ends[keys])
            seen = mask.any(0)
            blocks.append((keys[seen].to(self.nodes.device), mask[:, seen].to(self.nodes.device)))
        return blocks


_TokenKey = tuple[int, bool, tuple[str, ...], int]


def _token_keys(row: Request, by_known: bool, route: int) -> list[_TokenKey]:
    """Per-token keys. Rows share a node only when their keys match."""
    known = (row.known or ()) if by_known else ()
    last_prompt = len(row.prompt) - 1
    return [
        (token, index >= last_prompt, known, route if index >= row.start else -1)
        for index, token in enumerate(row.tokens)
    ]
