"""How the two registers, current and previous, enter the model.

A register forces its value token by token, for as long as the reply matches it. One that is
absent or evicted forces the abstention. At each token it adds

    to the residual stream   rms(h) · (its status's embedding + a projection of the token's)
    to the token's logit     scale · sigmoid(linear(final state))

While both registers are forcing, a learned gate weights one against the other.
"""

from collections.abc import Sequence

import torch
from attrs import frozen
from torch import Tensor, nn
from torch.nn import functional

from memrig import ABSTENTION, Host, Query, Status, next_tokens

STATUSES = list(Status)
BOOST = 200.0
"""What a parameter of 1 adds to a logit. It lets one learning rate suit every parameter."""


@frozen
class ForcedTokens:
    status: Status = Status.NONE
    tokens: tuple[int, ...] = ()


Registers = tuple[ForcedTokens, ForcedTokens]
EMPTY = ForcedTokens(), ForcedTokens()


class Reader(nn.Module):
    """Every parameter starts at zero."""

    def __init__(self, host: Host) -> None:
        super().__init__()
        size = host.hidden_size
        # Not a parameter or a buffer, since it belongs to the base model.
        self._embeddings: Tensor = host.model.get_input_embeddings().weight.detach()
        self._mean = self._embeddings.float().mean(0)
        self.status = nn.Parameter(torch.zeros(2, len(STATUSES), size))
        self.projection = nn.Parameter(torch.zeros(2, size, size))
        self.scale = nn.Parameter(torch.zeros(2))
        self.copy_gate = nn.Parameter(torch.zeros(2, size))
        self.previous_gate = nn.Parameter(torch.zeros(2, size))  # one for each site

    def forward(self, query: Query, rows: Sequence[Registers]) -> Tensor | None:
        """The reading at the residual site or the logits site. None if no register is forcing."""
        assert query.hidden is not None
        tokens = torch.stack(
            [next_tokens(query, [row[n].tokens for row in rows]) for n in (0, 1)], -1
        )
        b, t = (tokens >= 0).any(-1).nonzero(as_tuple=True)
        if not len(b):
            return None
        statuses = tokens.new_tensor([[STATUSES.index(r.status) for r in row] for row in rows])
        tokens, statuses = tokens[b, t], statuses[b]  # [N, 2]
        hidden = query.hidden[b, t].float()
        state = functional.rms_norm(hidden, hidden.shape[1:])
        previous = (state @ self.previous_gate[int(query.scores is not None)]).sigmoid()
        live = tokens >= 0
        share = torch.stack([1 - previous, previous], 1).where(
            live.all(1, keepdim=True), live.float()
        )
        tokens = tokens.clamp(min=0)
        if query.scores is not None:
            boost = share * BOOST * self.scale * (state @ self.copy_gate.T).sigmoid()
            index = b[:, None], t[:, None], tokens
            return boost.new_zeros(query.scores.shape).index_put_(index, boost, accumulate=True)
        embedded = functional.normalize(self._embeddings[tokens].float() - self._mean, dim=-1)
        added = torch.einsum("nrd,rde->nre", embedded, self.projection)
        added = added + torch.einsum(
            "nrs,rsd->nrd", functional.one_hot(statuses, len(STATUSES)).float(), self.status
        )
        added = (share[..., None] * added).sum(1) * hidden.square().mean(1, keepdim=True).sqrt()
        return added.new_zeros(query.hidden.shape).index_put_((b, t), added)

    def touched(self) -> int:
        """Parameters read per token. Each register reads only one of its status embeddings."""
        unread = self.status[:, 1:].numel()
        return sum(parameter.numel() for parameter in self.parameters()) - unread


def forced_tokens(host: Host, status: Status, value: str | None) -> ForcedTokens:
    return ForcedTokens(status, tuple(host.chat.reply("", value or ABSTENTION)))


def prompts(query: Query) -> list[tuple[list[int], slice]]:
    """On the first forward pass: each row's prompt, and the columns that it occupies."""
    width = query.tokens.shape[1]
    starts = (width - query.token_mask.sum(1)).tolist()
    columns = map(slice, starts, (width - query.step[:, -1]).tolist())
    return [(row[span], span) for row, span in zip(query.tokens.tolist(), columns, strict=True)]
