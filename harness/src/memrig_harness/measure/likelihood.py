"""How likely a model finds given replies, under teacher forcing."""

from collections.abc import Iterator, Sequence

from torch import Tensor

from memrig import Chat, Example
from memrig.engine.runner import Runner

BATCH_SIZE = 8
"""Replies scored at once. Their logits are the largest tensor of a run."""


def log_probabilities(chat: Chat, example: Example, logits: Tensor) -> tuple[Tensor, bool]:
    """Each reply token's log probability, and whether greedy decoding would give the reply.

    The stop token is not scored.
    """
    tokens = chat.reply(example.question, example.reply)[:-1]
    scores = logits[: len(tokens)].float().log_softmax(-1)
    return scores[range(len(tokens)), tokens], scores.argmax(-1).tolist() == tokens


def likelihoods(runner: Runner, examples: Sequence[Example]) -> Iterator[tuple[Tensor, bool]]:
    for start in range(0, len(examples), BATCH_SIZE):
        batch = examples[start : start + BATCH_SIZE]
        for example, logits in zip(batch, runner.logits(batch), strict=True):
            yield log_probabilities(runner.chat, example, logits)
