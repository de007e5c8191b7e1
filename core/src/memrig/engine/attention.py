"""Attention for the tuned path. The model sees one row of N tokens, masked here by prefix.

Queries are [1, H, N, d], keys and values [1, G, N, d] for G groups of heads, outputs [1, N, H, d].
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from attrs import define
from torch import Tensor
from torch.nn import functional

from memrig.engine.stream import indices
from memrig.engine.tree import BLOCK, Tree
from memrig.spec.sites import ModelState

_SPARE_COLUMNS = 16
"""Columns by which a cache grows, so that it is not copied at every step."""
Blocks = list[tuple[Tensor, Tensor]]


class Rule(NamedTuple):
    """How one layer attends."""

    scale: float
    window: int | None = None
    """How many tokens a query sees, its own included."""
    softcap: float | None = None
    """Scores s become softcap·tanh(s / softcap)."""

    def capped(self, scores: Tensor) -> Tensor:
        return scores if self.softcap is None else (scores / self.softcap).tanh() * self.softcap

    def windowed(self, blocks: Blocks, asking: Tensor, positions: Tensor) -> Blocks:
        """`asking` are the queries' positions, and `positions` the keys'."""
        if not self.window:
            return blocks
        return [
            (seen, mask & (block[:, None] - positions[seen] < self.window))
            for block, (seen, mask) in zip(asking.split(BLOCK), blocks, strict=True)
        ]


class TreeAttention:
    """Prefill over a tree. With `keep`, it also fills a cache to decode from.

    Every node also attends to `state`, which all rows share without a copy for each. With `narrow`,
    a layer that a gradient passes through attends in bfloat16.
    """

    def __init__(
        self, tree: Tree, state: ModelState | None, *, keep: bool = False, narrow: bool = False
    ) -> None:
        self.tree, self._state, self._keep, self._narrow = tree, state, keep, narrow
        self.caches: dict[int, _LayerCache] = {}

    def __call__(self, layer: int, q: Tensor, k: Tensor, v: Tensor, rule: Rule) -> Tensor:
        blocks, positions, offset = self.tree.blocks, self.tree.positions, 0
        if self._state:
            state_k, state_v, state_positions = _visible(self._state, layer)
            k, v = torch.cat([state_k, k], dim=2), torch.cat([state_v, v], dim=2)
            positions = torch.cat([state_positions, positions + len(self._state.tokens)])
            offset = len(state_positions)
            first = torch.arange(offset, device=q.device)
            blocks = [
                (torch.cat([first, seen + offset]), functional.pad(mask, (offset, 0), value=True))
                for seen, mask in blocks
            ]
        if self._keep:
            trunk = offset + self.tree.trunk
            both = torch.cat([k, v])  # [2, G, N, d]
            suffix = both[:, :, offset + self.tree.nodes[:, self.tree.trunk :]].transpose(1, 2)
            cache = _LayerCache(both[:, :, :trunk].clone(), positions[:trunk], _widened(suffix))
            self.caches[layer] = cache
        blocks = rule.windowed(blocks, positions[offset:], positions)
        return _by_blocks(q, k, v, blocks, rule, self._narrow)


class PartAttention:
    """Some of a tree's nodes. They attend to the rest through each layer's `kept` keys and values.

    Where nothing is kept, the nodes must hold all their own ancestors.
    """

    def __init__(
        self, tree: Tree, nodes: Tensor, kept: Mapping[int, Sequence[Tensor]], narrow: bool
    ) -> None:
        self._positions, self._nodes, self._kept, self._narrow = tree.positions, nodes, kept, narrow
        self._blocks = tree.blocks_of(nodes)
        needed = torch.cat([seen for seen, _ in self._blocks]).unique()
        self._others = needed[~torch.isin(needed, nodes)]
        self._order = torch.cat([nodes, self._others])
        places = torch.empty_like(tree.positions)
        places[self._order] = torch.arange(len(self._order), device=nodes.device)
        self._blocks = [(places[seen], mask) for seen, mask in self._blocks]

    def __call__(self, layer: int, q: Tensor, k: Tensor, v: Tensor, rule: Rule) -> Tensor:
        if len(self._others):
            k, v = (
                torch.cat([own, kept.index_select(2, self._others)], dim=2)
                for own, kept in zip((k, v), self._kept[layer], strict=True)
            )
        positions = self._positions[self._order]
        blocks = rule.windowed(self._blocks, positions[: len(self._nodes)], positions)
        return _by_blocks(q, k, v, blocks, rule, self._narrow)


def _by_blocks(q: Tensor, k: Tensor, v: Tensor, blocks: Blocks, rule: Rule, narrow: bool) -> Tensor:
    dtype = q.dtype
    if narrow and q.requires_grad:
        q, k, v = q.bfloat16(), k.bfloat16(), v.bfloat16()
    outputs = [
        _attention(queries, k.index_select(2, seen), v.index_select(2, seen), mask, rule)
        for queries, (seen, mask) in zip(q.split(BLOCK, dim=2), blocks, strict=True)
    ]
    return torch.cat([output.transpose(1, 2) for output in outputs], dim=1).to(dtype)


def _attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, rule: Rule) -> Tensor:
    # On a CPU, torch's fused kernel trains in bfloat16 at a third of the speed of plain products.
    slow = q.requires_grad and q.is_cpu and q.dtype == torch.bfloat16
    if rule.softcap is None and not slow:
        return functional.scaled_dot_product_attention(
            q, k, v, attn_mask=mask, scale=rule.scale, enable_gqa=True
        )
    grouped = (q * rule.scale).reshape(k.shape[1], -1, q.shape[-1])  # [G, H/G·N, d]
    scores = rule.capped(grouped @ k[0].mT).view(-1, *mask.shape)
    weights = (scores + torch.where(mask, 0, -torch.inf).to(q.dtype)).softmax(-1)
    return (weights.view(len(grouped), -1, mask.shape[1]) @ v[0]).view(*q.shape[:-1], -1)


def _visible(state: ModelState, layer: int) -> tuple[Tensor, Tensor, Tensor]:
    """The state's unmasked keys and values, and their positions. A window caches only the last."""
    cached: Any = state.cache.layers[layer]
    keys, values, length = cached.keys, cached.values, len(state.tokens)
    positions = torch.arange(length - keys.shape[2], length, device=keys.device)
    if not state.mask:
        return keys, values, positions
    visible = torch.tensor(state.mask, device=keys.device)[positions]
    return keys[:, :, visible], values[:, :, visible], positions[visible]


@define
class _LayerCache:
    trunk: Tensor  # [2, G, P, d] keys and values of the prefix that all rows share, held once
    positions: Tensor  # [P] of the trunk
    suffix: Tensor  # [2, B, G, S, d] the rest of each row, with spare columns


class StepAttention:
    """One new token for each row, attending to the shared trunk and to the row's suffix."""

    def __init__(self, first: TreeAttention) -> None:
        self._caches = first.caches
        tree = first.tree
        lengths = tree.positions[tree.nodes[:, -1]] + 1
        width = tree.nodes.shape[1]
        columns = torch.arange(tree.trunk, width, device=lengths.device)
        # Rows end at the same column, so a shorter one has padding or trunk before its suffix.
        self._masked = columns < (width - lengths + tree.trunk)[:, None]  # [B, S]

    def advance(self, kept: Sequence[int] | None, positions: Tensor) -> None:
        """Keep these rows or all, moving only those that change place, and open the next column.

        `positions` are those of the kept rows' new tokens.
        """
        self._positions = positions
        if kept is not None:
            sources = indices(kept, positions.device)
            moved = indices([b for b, was in enumerate(kept) if b != was], positions.device)
            self._masked, sources = self._masked[sources], sources[moved]
            for cache in self._caches.values():
                cache.suffix[:, moved] = cache.suffix[:, sources]
                cache.suffix = cache.suffix[:, : len(kept)]
        self._masked = functional.pad(self._masked, (0, 1), value=False)
        for cache in self._caches.values():
            if cache.suffix.shape[3] < self._masked.shape[1]:
                cache.suffix = _widened(cache.suffix)

    def __call__(self, layer: int, q: Tensor, k: Tensor, v: Tensor, rule: Rule) -> Tensor:
        cache, (rows, width) = self._caches[layer], self._masked.shape
        groups, trunk, size = cache.trunk.shape[1:]
        suffix = cache.suffix[:, :, :, :width]
        suffix[0, :, :, -1], suffix[1, :, :, -1] = k[0].transpose(0, 1), v[0].transpose(0, 1)
        q = (q[0].transpose(0, 1) * rule.scale).reshape(rows, groups, -1, size)  # [B, G, H/G, d]
        on_trunk = rule.capped(torch.einsum("bghd,gpd->bghp", q, cache.trunk[0]))
        on_suffix = rule.capped(q @ suffix[0].mT)
        on_suffix.masked_fill_(self._masked[:, None, None], -torch.inf)
        if rule.window:
            too_far = self._positions[:, None] - cache.positions >= rule.window
            on_trunk.masked_fill_(too_far[:, None, None], -torch.inf)
            on_suffix[..., : -rule.window] = -torch.inf
        scores = torch.cat([on_trunk, on_suffix], dim=-1)
        weights = scores.softmax(-1, dtype=torch.float32).to(q.dtype)
        output = weights[..., trunk:] @ suffix[1]
        output += torch.einsum("bghp,gpd->bghd", weights[..., :trunk], cache.trunk[1])
        return output.reshape(1, rows, -1, size)


def _widened(suffix: Tensor) -> Tensor:
    """The spare columns are left unset: each is written before it is read."""
    *outer, width, size = suffix.shape
    wider = suffix.new_empty(*outer, width + _SPARE_COLUMNS, size)
    wider[..., :width, :] = suffix
    return wider
