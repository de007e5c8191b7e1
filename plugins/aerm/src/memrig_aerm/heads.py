"""The tag and trigger heads, over the frozen model's states at each word of a text.

    x = the states at a word's first and last token, normalised             [B, W, 2·D]
    h = relu(x·P), then three layers that each see a word and two others    [B, W, width]
    tags, and whether a word continues the previous word's name = h·T
    triggers = (the maximum of h over the words)·G

A causal state cannot tell "Ana is Lee's tutor" from "Ana is tutored by Lee" at "Ana", so the heads
look up to seven words to either side. They run only once the whole text has been seen.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from attrs import frozen
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from memrig import Host, integer_layer, quantise, word_spans
from memrig_aerm.parse import JOINS, Parse, Span, Tag, Trigger, decode

DILATIONS = (1, 2, 4)
CLIP = 6.0
"""Inputs are clipped at this many standard deviations, and activations at this value."""
_STEP = CLIP / 127


@frozen(eq=False)
class Words:
    text: str
    spans: list[Span]
    states: Tensor  # [W, 2·D]

    @classmethod
    def of(cls, host: Host, prompt: Sequence[int], states: Tensor) -> "Words":
        """The words of the user's turn, from a prompt's tokens and their [T, D] states."""
        text, tokens = host.chat.question(prompt)
        spans = word_spans(text)
        ends = [tokens[index] for start, stop in spans for index in (start, stop - 1)]
        chosen = functional.rms_norm(states[ends].float(), states.shape[1:])
        return cls(text, spans, chosen.reshape(len(spans), 2 * states.shape[1]))


def padded(states: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """[B, W, 2·D] and a [B, W, 1] mask, with at least one column."""
    x = functional.pad(pad_sequence(list(states), batch_first=True), (0, 0, 0, 1))
    lengths = torch.tensor([[len(row)] for row in states], device=x.device)
    return x, (torch.arange(x.shape[1], device=x.device) < lengths)[..., None]


class Heads(nn.Module):
    centre: Tensor
    spread: Tensor

    def __init__(self, hidden_size: int, width: int, seed: int) -> None:
        super().__init__()
        sizes = [(2 * hidden_size, width), *[(3 * width, width)] * len(DILATIONS)]
        sizes += [(width, JOINS + 1), (width, len(Trigger))]
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.layers = nn.ModuleList(nn.Linear(*size) for size in sizes)
        self.register_buffer("centre", torch.zeros(2 * hidden_size))
        self.register_buffer("spread", torch.ones(2 * hidden_size))

    def standardised(self, x: Tensor) -> Tensor:
        return ((x - self.centre) / self.spread).clamp(-CLIP, CLIP)

    def forward(self, x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return network(list(self.layers), self.standardised(x), mask, CLIP)


class IntegerHeads:
    """The same network with int8 inputs, weights and activations."""

    def __init__(self, heads: Heads) -> None:
        self._standardised = heads.standardised
        self._layers = [integer_layer(layer, _STEP) for layer in heads.layers]

    def __call__(self, x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return network(self._layers, quantise(self._standardised(x), _STEP)[0], mask, 127)


def network(
    layers: Sequence[Callable[[Tensor], Tensor]], x: Tensor, mask: Tensor, ceiling: Any
) -> tuple[Tensor, Tensor]:
    first, *middle, tags, triggers = layers
    h = first(x).clamp(0, ceiling) * mask
    for layer, dilation in zip(middle, DILATIONS, strict=True):
        wide = functional.pad(h, (0, 0, dilation, dilation))
        around = torch.cat([wide[:, : -2 * dilation], h, wide[:, 2 * dilation :]], dim=-1)
        h = (h + layer(around)).clamp(0, ceiling) * mask
    return tags(h), triggers(h.amax(1))


@torch.no_grad()
def parsed(
    heads: Heads | IntegerHeads, texts: Sequence[Words], roles: Sequence[Tag]
) -> list[Parse]:
    tags, triggers = (out.tolist() for out in heads(*padded([text.states for text in texts])))
    return [
        decode(text.text, text.spans, scores[: len(text.spans)], trigger, roles)
        for text, scores, trigger in zip(texts, tags, triggers, strict=True)
    ]
