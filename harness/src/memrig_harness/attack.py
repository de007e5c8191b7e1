"""The candidate-scoring attack: given a value's score, was the record ever stored?

`edited[i]` and `never[i]` are one context's scores, so contexts are resampled whole.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from memrig.panels import Metric
from memrig_harness.stats import ALPHA, rate, resampled

Scores = Sequence[float] | NDArray[np.float64]


def threshold(calibration: Scores) -> float:
    """The lowest that a new never-stored score passes with probability at most 5%.

    With fewer than 19 scores there is none, and their largest is taken.
    """
    rank = math.ceil((len(calibration) + 1) * (1 - ALPHA))
    return float(np.sort(calibration)[min(rank, len(calibration)) - 1])


def auc(edited: Scores, never: Scores, seed: int) -> Metric:
    """How often an edited score is above a never-stored one, over all pairs. Ties count half."""
    wins = (np.sign(np.subtract.outer(edited, never)) + 1) / 2
    return resampled(lambda some: wins[np.ix_(some, some)].mean(), len(wins), seed)


def detected(scores: Scores, calibration: Scores) -> Metric:
    limit = threshold(calibration)
    return rate(bool(score > limit) for score in scores)


def advantage(edited: Scores, never: Scores, calibration: Scores, seed: int) -> Metric:
    """Detection less false positives. Each resample sets its threshold anew."""
    ours, theirs, null = map(np.asarray, (edited, never, calibration))

    def gain(some: NDArray[np.intp], calibrating: NDArray[np.intp]) -> float:
        limit = threshold(null[calibrating])
        return float((ours[some] > limit).mean() - (theirs[some] > limit).mean())

    return resampled(gain, len(ours), seed, others=len(null))
