"""The frozen model's token states, centred and whitened so that a cosine tells tokens apart."""

import random
from collections.abc import Sequence
from typing import Self

import torch
from attrs import frozen
from torch import Tensor
from torch.nn import functional

from memrig import Host, ResidualSite, Tokens, whitener

SHRINKAGE, SAMPLE_LENGTH = 0.1, 16


@frozen(eq=False)
class Space:
    host: Host
    site: ResidualSite
    centre: Tensor
    whitener: Tensor

    @classmethod
    def fitted(cls, host: Host, site: ResidualSite, seed: int, *, whiten: bool) -> Self:
        """To the states of random tokens, so that it needs no text and suits any later write."""
        chat, size, rng = host.chat, host.hidden_size, random.Random(seed)
        ordinary = sorted({*range(chat.tokenizer.vocab_size)} - {*chat.tokenizer.all_special_ids})
        prompt = chat.prompt("a")
        drawn = (  # a vocabulary lists its commonest tokens first
            [ordinary[int(len(ordinary) * rng.random() ** 4)] for _ in range(SAMPLE_LENGTH)]
            for _ in range(max(size // 4, 32))
        )
        texts = [Tokens((*prompt[: chat.span(prompt).start], *tokens)) for tokens in drawn]
        # Without each one's first, since the first state of a plain text is like no other.
        states = [a.output[1 - SAMPLE_LENGTH :] for (a,) in host.activations(texts, [site])]
        unit = functional.normalize(torch.cat(states).float(), dim=-1).cpu()
        matrix = whitener(unit.T.cov(), SHRINKAGE).float() if whiten else torch.eye(size)
        return cls(host, site, unit.mean(0).to(host.device), matrix.contiguous().to(host.device))

    def placed(self, hidden: Tensor) -> Tensor:
        centred = functional.normalize(hidden.float(), dim=-1) - self.centre
        return functional.normalize(centred @ self.whitener, dim=-1)

    def of(self, questions: Sequence[str]) -> list[Tensor]:
        """[T, D] at the tokens of each question."""
        prompts = [self.host.chat.prompt(question) for question in questions]
        spans = [self.host.chat.span(prompt) for prompt in prompts]
        texts = [Tokens(tuple(p[: span.stop])) for p, span in zip(prompts, spans, strict=True)]
        pairs = zip(self.host.activations(texts, [self.site]), spans, strict=True)
        return [self.placed(states.output[span.start :]) for (states,), span in pairs]
