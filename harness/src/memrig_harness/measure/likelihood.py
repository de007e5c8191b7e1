"""How likely a model finds given replies, under teacher forcing."""

from collections.abc import Iterator, Sequence

from torch import Tensor

from memrig import Chat, Example
from memrig.engine.runner import Runner

TOGETHER = 8
"""Replies scored at once. Their logits are the largest tensor of a run."""


def log_probabilities(chat: Chat, example: Example, logits: Tensor) -> tuple[Tensor, bool]:
    """Of each token of the reply, and whether greedy decoding would give them all.

    The token that would end the reply is no part of its text.
    """
    tokens = chat.reply(example.question, example.reply)[:-1]
    scores = logits[: len(tokens)].float().log_softmax(-1)
    return scores[range(len(tokens)), tokens], scores.argmax(-1).tolist() == tokens


def likelihoods(runner: Runner, examples: Sequence[Example]) -> Iterator[tuple[Tensor, bool]]:
    for start in range(0, len(examples), TOGETHER):
        some = examples[start : start + TOGETHER]
        for example, logits in zip(some, runner.logits(some), strict=True):
            yield log_probabilities(runner.chat, example, logits)
