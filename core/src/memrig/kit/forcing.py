"""Forced tokens: for memories that put a fixed text into the reply, one token at a time."""

from collections.abc import Sequence

from torch import Tensor

from memrig.engine.template import common_length
from memrig.spec.queries import Query


def next_tokens(query: Query, texts: Sequence[Sequence[int]]) -> Tensor:
    """[B, T] the next token of each row's text while its reply keeps to it, and -1 elsewhere."""
    width, steps = query.step.shape[1], query.step[:, -1].tolist()
    latest = query.tokens[:, query.tokens.shape[1] - max(steps) :].tolist()
    found = [[-1] * width for _ in texts]
    for row, text, step, tail in zip(found, texts, steps, latest, strict=True):
        kept = min(common_length(text, tail[len(tail) - step :]) + 1, len(text))
        for index in range(max(step - width + 1, 0), kept):
            row[width - 1 - step + index] = text[index]
    return query.tokens.new_tensor(found)
