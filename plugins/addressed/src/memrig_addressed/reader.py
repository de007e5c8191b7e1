"""The vector that is added to the residual stream, scaled by the hidden state's RMS.

    while the model leads up to the value    a small MLP of the state, which keeps it on course
    while a value is forced                  a projection of its next token's embedding

`due` is a linear probe of the same state: does a value come next?
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from memrig import Host

BOTTLENECK = 32


class Reader(nn.Module):
    def __init__(self, host: Host, seed: int) -> None:
        super().__init__()
        # Not registered, since it belongs to the base model.
        self._embeddings: Tensor = host.model.get_output_embeddings().weight.detach()
        size, generator = host.hidden_size, torch.Generator().manual_seed(seed)
        self.down = nn.Parameter(torch.randn(BOTTLENECK, size, generator=generator) * size**-0.5)
        self.up = nn.Parameter(torch.zeros(size, BOTTLENECK))
        self.lead = nn.Parameter(torch.zeros(size))
        # Initialised to point at the token's embedding, with the norm of the hidden state.
        self.projection = nn.Parameter(torch.eye(size, self._embeddings.shape[1]) * size**0.5)
        self.probe = nn.Parameter(torch.zeros(size + 1))
        self.centre: Tensor
        self.register_buffer("centre", self._embeddings[::16].float().mean(0).cpu())

    def due(self, hidden: Tensor) -> Tensor:
        return normalised(hidden) @ self.probe[1:] + self.probe[0]

    def forward(self, hidden: Tensor, waiting: Tensor, tokens: Tensor) -> Tensor:
        """[N, D] from [N, D] states. `tokens` is -1 where nothing is forced."""
        embedded = functional.normalize(self._embeddings[tokens].float() - self.centre, dim=-1)
        added = (tokens >= 0)[:, None] * embedded @ self.projection.T
        if waiting.any():
            mlp = functional.gelu(normalised(hidden) @ self.down.T) @ self.up.T / 8
            added = added + waiting[:, None] * (self.lead + mlp)
        return added * hidden.float().square().mean(1, keepdim=True).sqrt()


def normalised(hidden: Tensor) -> Tensor:
    return functional.rms_norm(hidden.float(), hidden.shape[-1:])
