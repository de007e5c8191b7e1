"""The key-value memory itself.

x = LayerNorm((h - centre)·whitener)          h is the residual stream, [..., D]
a = softmax(similarity(query(x), keys) / T)   [..., slots]
r = a·values·readout                          [..., D]
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from memrig import whitener
from memrig_kv_anticollapse.settings import KvSettings

SHRINKAGE = 0.01
"""Added to each variance before whitening, as a share of the mean variance, to limit noise."""


class SlotMemory(nn.Module):
    centre: Tensor
    whitener: Tensor
    calibrated: Tensor
    temperature: Tensor

    def __init__(self, hidden_size: int, settings: KvSettings, seed: int) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)

        def normal(rows: int, columns: int, std: float) -> nn.Parameter:
            return nn.Parameter(std * torch.randn(rows, columns, generator=generator))

        self.cosine = settings.similarity == "cosine"
        self.norm = nn.LayerNorm(hidden_size)
        # The variance that nn.Linear starts with.
        self.query = normal(settings.key_size, hidden_size, (3 * hidden_size) ** -0.5)
        self.query_bias = nn.Parameter(torch.zeros(settings.key_size))
        self.keys = normal(settings.slots, settings.key_size, settings.key_std)
        self.values = normal(settings.slots, settings.value_size, settings.value_std)
        self.readout = normal(settings.value_size, hidden_size, settings.readout_std)
        self.register_buffer("centre", torch.zeros(hidden_size))
        self.register_buffer("whitener", torch.eye(hidden_size) if settings.whiten else None)
        self.register_buffer("calibrated", torch.tensor(False))
        self.register_buffer("temperature", torch.tensor(settings.initial_temperature))

    def calibrate(self, states: Tensor) -> None:
        """Fit the whitening once, to the [N, D] states of the first write.

        Questions' states differ little, and mostly by template. Whitened, the directions that
        tell one subject from another count as much as those that tell templates apart.
        """
        if self.whitener is None or self.calibrated:
            return
        states = states.cpu().double()
        covariance = torch.cov(states.T, correction=0)
        if covariance.diag().mean() > 1e-8 * states.square().mean():  # not for a lone question
            self.centre.copy_(states.mean(0))
            self.whitener.copy_(whitener(covariance, SHRINKAGE, symmetric=True))
        self.calibrated.fill_(True)

    def address(self, hidden: Tensor, temperature: float | Tensor) -> Tensor:
        return self.score(hidden, temperature)[1].softmax(-1)

    def score(self, hidden: Tensor, temperature: float | Tensor) -> tuple[Tensor, Tensor]:
        """The query, and each slot's score."""
        hidden = hidden.float()
        if self.whitener is not None:
            hidden = (hidden - self.centre) @ self.whitener
        query = functional.linear(self.norm(hidden), self.query, self.query_bias)
        if self.cosine:
            scores = functional.normalize(query, dim=-1) @ functional.normalize(self.keys, dim=-1).T
        else:
            scores = query @ self.keys.T / math.sqrt(query.shape[-1])
        return query, scores / temperature

    def read(self, weights: Tensor) -> Tensor:
        return weights @ self.values @ self.readout


def concentration(weights: Tensor, slots: int) -> Tensor:
    """max(0, log(slots) - H(mean of the addresses)), for addresses [N, all slots].

    Only the mean is constrained, and never to more slots than there are queries, so sharp
    addresses can always reach zero by choosing different slots.
    """
    mean = weights.mean(0)
    entropy = -(mean * (mean + 1e-9).log()).sum()
    return (math.log(min(slots, *weights.shape)) - entropy).relu()
