"""Attention for the tuned path. The model sees one row of N tokens, masked here by prefix.

Queries are [1, H, N, d], keys and values [1, G, N, d] for G groups of heads, outputs [1, N, H, d].
"""

from typing import Any

import torch
from attrs import define
from torch import Tensor
from torch.nn import functional

from memrig.engine.tree import BLOCK, Tree
from memrig.spec.sites import ModelState

_SPARE_COLUMNS = 16
"""Columns by which a cache grows, so that it is not copied at every step."""


class TreeAttention:
    """Prefill over a tree. With `keep`, it also fills a cache to decode from.

    Every node also attends to `state`, which all rows share without a copy for each.
    """

    def __init__(self, tree: Tree, state: ModelState | None, *, keep: bool = False) -> None:
        self.tree, self._state, self._keep = tree, state, keep
        self.caches: list[_LayerCache] = []

    def __call__(self, layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
        blocks, offset = self.tree.blocks, 0
        if self._state:
            k, v, offset = _prepend_state(self._state, layer, k, v)
            first = torch.arange(offset, device=q.device)
            blocks = [
                (torch.cat([first, seen + offset]), functional.pad(mask, (offset, 0), value=True))
                for seen, mask in blocks
            ]
        if self._keep:
            trunk = self.tree.trunk
            both = torch.cat([k, v])  # [2, G, N, d]
            suffix = both[:, :, offset + self.tree.nodes[:, trunk:]].transpose(1, 2)
            self.caches.append(_LayerCache(both[:, :, : offset + trunk].clone(), _widened(suffix)))
        outputs = [
            functional.scaled_dot_product_attention(
                queries,
                k.index_select(2, seen),
                v.index_select(2, seen),
                attn_mask=mask,
                scale=scale,
                enable_gqa=True,
            ).transpose(1, 2)
            for queries, (seen, mask) in zip(q.split(BLOCK, dim=2), blocks, strict=True)
        ]
        return torch.cat(outputs, dim=1)


def _prepend_state(
    state: ModelState, layer: int, k: Tensor, v: Tensor
) -> tuple[Tensor, Tensor, int]:
    """The state's visible keys and values followed by these, and how many are the state's."""
    cached: Any = state.cache.layers[layer]
    keys, values = cached.keys, cached.values
    if state.mask:
        visible = torch.tensor(state.mask, device=k.device)
        keys, values = keys[:, :, visible], values[:, :, visible]
    return torch.cat([keys, k], dim=2), torch.cat([values, v], dim=2), keys.shape[2]


@define
class _LayerCache:
    trunk: Tensor  # [2, G, P, d] keys and values of the prefix that all rows share, held once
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

    def advance(self, kept: Tensor) -> None:
        """Keep these rows, moving only those that change place, and open the next column."""
        moved = (kept != torch.arange(len(kept), device=kept.device)).nonzero()[:, 0]
        self._masked = functional.pad(self._masked[kept], (0, 1), value=False)
        for cache in self._caches:
            if len(moved):
                cache.suffix[:, moved] = cache.suffix[:, kept[moved]]
            cache.suffix = cache.suffix[:, : len(kept)]
            if cache.suffix.shape[3] < self._masked.shape[1]:
                cache.suffix = _widened(cache.suffix)

    def __call__(self, layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
        cache, (rows, width) = self._caches[layer], self._masked.shape
        groups, trunk, size = cache.trunk.shape[1:]
        suffix = cache.suffix[:, :, :, :width]
        suffix[0, :, :, -1], suffix[1, :, :, -1] = k[0].transpose(0, 1), v[0].transpose(0, 1)
        q = (q[0].transpose(0, 1) * scale).reshape(rows, groups, -1, size)  # [B, G, H/G, d]
        scores = torch.cat(
            [
                torch.einsum("bghd,gpd->bghp", q, cache.trunk[0]),
                (q @ suffix[0].mT).masked_fill_(self._masked[:, None, None], -torch.inf),
            ],
            dim=-1,
        )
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
