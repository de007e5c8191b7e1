"""How the two registers, current and previous, enter the model.

A register spells its value token by token, for as long as the reply keeps to it. One that is
absent or evicted spells the abstention. At each token it adds

    to the residual stream   rms(h) · (its status's embedding + a projection of the token's)
    to the token's logit     scale · sigmoid(linear(final state))

While both registers are spelling, a learned gate divides the say between them.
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
class Spelling:
    status: Status = Status.NONE
    tokens: tuple[int, ...] = ()


Registers = tuple[Spelling, Spelling]
SILENT = Spelling(), Spelling()


class Reader(nn.Module):
    """Every parameter starts at zero."""

    def __init__(self, host: Host) -> None:
        super().__init__()
        size = host.hidden_size
        # Not registered, since it is the model's own.
        self._embeddings: Tensor = host.model.get_input_embeddings().weight.detach()
        self._mean = self._embeddings.float().mean(0)
        self.status = nn.Parameter(torch.zeros(2, len(STATUSES), size))
        self.projection = nn.Parameter(torch.zeros(2, size, size))
        self.scale = nn.Parameter(torch.zeros(2))
        self.copy_gate = nn.Parameter(torch.zeros(2, size))
        self.previous_gate = nn.Parameter(torch.zeros(2, size))  # one for each site

    def forward(self, query: Query, rows: Sequence[Registers]) -> Tensor | None:
        """The reading at the residual site or the logits site. None if no register is spelling."""
        assert query.hidden is not None
        tokens = torch.stack(
            [next_tokens(query, [row[n].tokens for row in rows]) for n in (0, 1)], -1
        )
        b, t = (tokens >= 0).any(-1).nonzero(as_tuple=True)
        if not len(b):
            return None
        statuses = tokens.new_tensor(
            [[STATUSES.index(each.status) for each in row] for row in rows]
        )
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
            places = b[:, None], t[:, None], tokens
            return boost.new_zeros(query.scores.shape).index_put_(places, boost, accumulate=True)
        embedded = functional.normalize(self._embeddings[tokens].float() - self._mean, dim=-1)
        added = torch.einsum("nrd,rde->nre", embedded, self.projection)
        added = added + torch.einsum(
            "nrs,rsd->nrd", functional.one_hot(statuses, len(STATUSES)).float(), self.status
        )
        added = (share[..., None] * added).sum(1) * hidden.square().mean(1, keepdim=True).sqrt()
        return added.new_zeros(query.hidden.shape).index_put_((b, t), added)

    def touched(self) -> int:
        """Of the status embeddings, one is read for each register."""
        unread = self.status[:, 1:].numel()
        return sum(parameter.numel() for parameter in self.parameters()) - unread


def spelling(host: Host, status: Status, value: str | None) -> Spelling:
    return Spelling(status, tuple(host.chat.reply("", value or ABSTENTION)))


def prompts(query: Query) -> list[tuple[list[int], slice]]:
    """On a first pass: each row's prompt, and the columns that it stands in."""
    width = query.tokens.shape[1]
    starts = (width - query.token_mask.sum(1)).tolist()
    columns = map(slice, starts, (width - query.step[:, -1]).tolist())
    return [(row[own], own) for row, own in zip(query.tokens.tolist(), columns, strict=True)]
