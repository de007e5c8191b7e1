"""The product-key memory in floats, as it is trained, and its export to integers.

x is the MLP's input, [..., D]. H counts heads, S sub-keys, and d is half a query's width.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from memrig import integer_product, quantise
from memrig_pkm.codebooks import CODEBOOKS
from memrig_pkm.lookup import best_integer_rows, best_rows, fixed_weights, mixed
from memrig_pkm.settings import PkmSettings


class ProductKeys(nn.Module):
    keys: Tensor

    def __init__(self, hidden_size: int, settings: PkmSettings, seed: int) -> None:
        super().__init__()
        assert settings.sub_keys
        assert settings.query_size
        self.settings = settings
        generator = torch.Generator().manual_seed(seed)
        shape = settings.heads, 2, settings.sub_keys, settings.query_size // 2  # [H, 2, S, d]
        query = torch.randn(settings.heads * settings.query_size, hidden_size, generator=generator)
        self.query = nn.Parameter(query * hidden_size**-0.5)
        if settings.codebook == "learned":
            self.keys = nn.Parameter(torch.randn(shape, generator=generator) * shape[-1] ** -0.5)
        else:
            self.register_buffer("keys", CODEBOOKS[settings.codebook]().expand(shape).clone())
        self.table = nn.Parameter(torch.zeros(settings.sub_keys**2, hidden_size))

    def address(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Rows and their weights, both [..., H·k]."""
        halves = functional.linear(x.float(), self.query).unflatten(-1, (len(self.keys), 2, -1))
        sides = torch.einsum("...hcd,hcsd->...hcs", halves, self.keys)
        scores, rows = best_rows(sides[..., 0, :], sides[..., 1, :], self.settings.top_k)
        weights = mixed(scores, self.settings.mix)
        if self.settings.mix == "hard" and not weights.requires_grad:
            rows, weights = rows[..., :1], weights[..., :1]
        return rows.flatten(-2), weights.flatten(-2)

    def read(self, rows: Tensor, weights: Tensor) -> Tensor:
        table: Tensor = self.table
        if weights.requires_grad:
            # Fetching each row once keeps the gradient as small as the set of rows that were read.
            used, rows = rows.unique(return_inverse=True)
            table = functional.embedding(used, table, sparse=True)
        sums = functional.embedding_bag(
            rows.flatten(0, -2), table, mode="sum", per_sample_weights=weights.flatten(0, -2)
        )
        return sums.reshape(*rows.shape[:-1], -1)


class IntegerKeys:
    """int8 input, query map, keys, table and rank weights; int64 sums; one scaling at the end."""

    def __init__(self, floats: ProductKeys) -> None:
        settings = floats.settings
        self.k = 1 if settings.mix == "hard" else settings.top_k
        # Only the order of the scores matters, so their quantisation steps are not needed.
        self.query, self.keys = quantise(floats.query)[0], quantise(floats.keys)[0]
        weights, weight_step = quantise(fixed_weights(settings.mix, self.k))
        self.weights = weights.repeat(settings.heads).to(self.keys.device)
        self.table, table_step = quantise(floats.table)
        self.step = weight_step * table_step

    def address(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = x.float()
        rounded, _ = quantise(x / x.abs().amax(-1, keepdim=True).clamp(min=1e-9), 1 / 127)
        halves = integer_product(rounded.flatten(0, -2), self.query)
        halves = halves.unflatten(-1, (len(self.keys), 2, -1)).movedim(0, 2)  # [H, 2, N, d]
        sides = integer_product(halves, self.keys).movedim(2, 0)  # [N, H, 2, S]
        rows = best_integer_rows(sides[:, :, 0], sides[:, :, 1], self.k).reshape(*x.shape[:-1], -1)
        return rows, self.weights.expand_as(rows)

    def read(self, rows: Tensor, weights: Tensor) -> Tensor:
        sums = rows.new_zeros(*rows.shape[:-1], self.table.shape[1])
        for row, weight in zip(rows.unbind(-1), weights.unbind(-1), strict=True):
            sums += self.table[row] * weight[..., None].int()
        return sums * self.step
