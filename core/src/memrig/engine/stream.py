"""The state of a batch during forward passes, independent of how a path packs its rows."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from attrs import frozen
from torch import Tensor

from memrig.engine.link import Link
from memrig.spec.queries import Address, Query
from memrig.spec.sites import (
    LogitsSite,
    ModelState,
    PromptSite,
    Site,
    StateSite,
    TokenSite,
    router_of,
)


@frozen
class Request:
    """One tokenised question, with the readings of the prompt and state sites."""

    index: int
    """Its index among the caller's questions."""
    question: str
    prompt: tuple[int, ...]
    reply: tuple[int, ...] = ()
    """The tokens to score under teacher forcing."""
    known: tuple[str, ...] | None = None
    state: ModelState | None = None
    key: Hashable | None = None
    """The key that was formed at the prompt site."""
    route: Hashable | None = None
    """A router's key, or the number of a vector in training. From `start` on, rows share tokens
    only if their routes are equal."""
    start: int = 0
    """The first position where the memory is read."""

    @property
    def tokens(self) -> tuple[int, ...]:
        return self.prompt + self.reply[:-1]


def indices(values: Sequence[int], device: torch.device) -> Tensor:
    """Sent without waiting for a GPU to finish its work."""
    return torch.tensor(values, dtype=torch.long).to(device, non_blocking=True)


class Stream:
    """Builds a batch's queries, and updates its tensors as rows grow and finish."""

    def __init__(
        self,
        rows: Sequence[Request],
        link: Link | None,
        device: torch.device,
        progress: float | None = None,
    ) -> None:
        self.rows, self.link, self.progress = list(rows), link, progress
        self.sites = link.sites if link else ()
        self.gate = link.gate if link else 0.0
        self.state = rows[0].state
        """The cached state that all rows continue from."""
        self.state_length = len(self.state.tokens) if self.state else 0
        width = max(len(row.tokens) for row in rows)
        pads = [width - len(row.tokens) for row in rows]
        padded = [(0,) * pad + row.tokens for pad, row in zip(pads, rows, strict=True)]
        last_prompt = [[pad + len(row.prompt) - 1] for pad, row in zip(pads, rows, strict=True)]
        columns = torch.arange(width, device=device)
        self.tokens = torch.tensor(padded, device=device)  # [B, S]
        self.token_mask = columns >= torch.tensor(pads, device=device)[:, None]  # [B, S]
        self.step = (columns - torch.tensor(last_prompt, device=device)).clamp(min=-1)  # [B, T]
        starts = [[pad + row.start] for pad, row in zip(pads, rows, strict=True)]
        self.addressed = columns >= torch.tensor(starts, device=device)
        """[B, T] where the memory is read in the layers."""
        self.reach = max(len(row.reply) for row in rows) or 1
        """R, how many of the last columns predict a token of some row's reply."""
        self.kept: Sequence[int] | None = None
        """Each row's index at the previous step, if any has changed."""
        self.penalties: list[Tensor] = []
        self._carries: dict[Site, Any] = {}
        self.addresses: dict[Site, Address] = {}
        """The first hop's address at each site, in this forward pass."""

    @property
    def new(self) -> int:
        """T, the number of columns that the model has yet to see."""
        return self.step.shape[1]

    @property
    def scored(self) -> Tensor:
        """[B, R] which of the last R columns predict a token of the reply."""
        return self.step[:, -self.reach :] >= 0

    def advance(self, keep: Sequence[int], tokens: Tensor) -> None:
        """Continue with the rows in `keep`, in order. `tokens` has an entry for each old row."""
        self.tokens = torch.cat([self.tokens, tokens[:, None]], dim=1)
        self.token_mask = torch.cat([self.token_mask, self.token_mask[:, -1:]], dim=1)
        self.step, self.reach, self.addresses = self.step[:, -1:] + 1, 1, {}
        self.addressed = self.token_mask.new_ones(len(keep), 1)
        self.kept = None if list(keep) == list(range(len(self.rows))) else keep
        if self.kept is None:
            return
        kept, self.rows = indices(keep, tokens.device), [self.rows[index] for index in keep]
        self.tokens, self.token_mask = self.tokens[kept], self.token_mask[kept]
        self.step = self.step[kept]
        self._carries = {
            site: carry[indices(keep, carry.device)]
            if isinstance(carry, Tensor)
            else [carry[index] for index in keep]
            for site, carry in self._carries.items()
        }

    def read(self, site: Site, hidden: Tensor | None = None, **seen: Any) -> Any:
        """The value that the memory gives at this site, for the columns that `hidden` covers.

        `seen` are further fields of the query.
        """
        assert self.link is not None
        if hidden is not None and isinstance(site, TokenSite):
            step = self.step[:, -hidden.shape[1] :]
            mask = step >= 0 if isinstance(site, LogitsSite) else self.addressed
        else:
            step, mask = torch.zeros_like(self.step[:, -1:]), self.token_mask[:, -1:]
        # Rows share the work on a common prefix, so token sites must not see the whole question.
        asks_by_text = isinstance(site, PromptSite | StateSite)
        upstream: dict[Site, Address] = {
            s: a for s, a in self.addresses.items() if isinstance(s, TokenSite)
        }
        if isinstance(site, TokenSite) and PromptSite() in self.sites:
            upstream[PromptSite()] = Address(keys=[[row.key] for row in self.rows])
        if isinstance(site, TokenSite) and (router := router_of(self.sites)):
            upstream[router] = Address(keys=[[row.route] for row in self.rows])
        query = Query(
            site=site,
            tokens=self.tokens,
            token_mask=self.token_mask,
            mask=mask,
            step=step,
            hidden=hidden,
            questions=tuple(row.question for row in self.rows) if asks_by_text else (),
            carry=self._carries.get(site),
            upstream=upstream,
            progress=self.progress,
            **seen,
        )
        if self.link.tracer:
            self.link.tracer.rows = [row.index for row in self.rows]
        known = None if self.rows[0].known is None else [row.known or () for row in self.rows]
        value, addresses = self.link.consult(query, known)
        self.penalties += [a.penalty for a in addresses if a.penalty is not None]
        self.addresses[site] = addresses[0]
        self._carries.pop(site, None)
        if addresses[0].carry is not None:
            self._carries[site] = addresses[0].carry
        return value

    def finish(self, scores: Tensor, hidden: Tensor) -> Tensor:
        """Apply the logits site. The inputs cover the scored positions only: [K, V] and [K, D].

        It may overwrite `scores`.
        """
        if LogitsSite() not in self.sites:
            return scores
        scored = self.scored
        # True in decoding, where the logits are too large to copy.
        all_scored = scored.numel() == len(scores)

        def as_rows(flat: Tensor) -> Tensor:
            if all_scored:
                return flat.view(*scored.shape, -1)
            return flat.new_zeros(*scored.shape, flat.shape[-1]).index_put((scored,), flat)

        value: Tensor | None = self.read(LogitsSite(), as_rows(hidden), scores=as_rows(scores))
        if value is None:
            return scores
        if value.is_sparse and all_scored and not (scores.requires_grad or value.requires_grad):
            as_rows(scores).add_(value.to(scores.dtype), alpha=self.gate)
            return scores
        value = value.to_dense().to(scores.dtype)
        return scores.add(value.flatten(0, 1) if all_scored else value[scored], alpha=self.gate)
