"""Whether replies run to a sane length: neither cut off at once nor running away."""

from collections.abc import Sequence

import numpy as np

from memrig import Reply, words
from memrig.panels import Metric
from memrig_harness.measure.stats import mean_of, rate

ABORT_TOKENS, NO_TRACE_WORDS, NGRAM = 3, 3, 4


def length(reply: Reply) -> int:
    """In tokens, without the stop token."""
    return len(reply.tokens) - (not reply.truncated)


def loopiness(tokens: Sequence[int]) -> float:
    """The share of its 4-grams that repeat an earlier one."""
    grams = [tuple(tokens[start : start + NGRAM]) for start in range(len(tokens) - NGRAM + 1)]
    return 1 - len(set(grams)) / len(grams) if grams else 0.0


def figures(replies: Sequence[Reply], seed: int) -> dict[str, Metric]:
    lengths = [length(reply) for reply in replies]
    return {
        "tokens": mean_of(lengths, seed),
        "median": Metric(float(np.median(lengths)), len(replies)),
        "least": Metric(min(lengths), len(replies)),
        "most": Metric(max(lengths), len(replies)),
        "truncated": rate(reply.truncated for reply in replies),
        "aborts": rate(length(r) <= ABORT_TOKENS and not r.truncated for r in replies),
        "no_trace": rate(
            len(words(f"{r.thought} {r.text}")) <= NO_TRACE_WORDS and not r.truncated
            for r in replies
        ),
        "loopiness": mean_of([loopiness(reply.tokens) for reply in replies], seed),
    }
