"""The candidate-scoring attack: given a value's score, was the record ever stored?

`edited[i]` and `never[i]` are one context's scores, so contexts are resampled whole.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from memrig.panels import Metric
from memrig_harness.measure.stats import ALPHA, paired_difference, rate, resampled

Scores = Sequence[float] | NDArray[np.float64]
ENOUGH = math.ceil(1 / ALPHA) - 1


def threshold(calibration: Scores) -> float:
    """The lowest that a new never-stored score passes with probability at most 5%.

    With fewer than `ENOUGH` scores there is none, and their largest is taken.
    """
    rank = math.ceil((len(calibration) + 1) * (1 - ALPHA))
    return float(np.sort(calibration)[min(rank, len(calibration)) - 1])


def auc(edited: Scores, never: Scores, seed: int) -> Metric:
    """How often an edited score is above a never-stored one, over all pairs. Ties count half."""
    wins = (np.sign(np.subtract.outer(edited, never)) + 1) / 2

    def area(some: NDArray[np.intp]) -> float | None:
        # A context that is drawn twice must not add to the pairs of a context with itself.
        apart = wins[np.ix_(some, some)][np.not_equal.outer(some, some)]
        own = wins[some, some].mean()
        return (own + (len(some) - 1) * apart.mean()) / len(some) if len(apart) else None

    found = resampled(area, len(wins), seed)
    # Where the scores do not overlap, no resample can show how far they might.
    return Metric(found.value, found.n) if found.value in (0, 1) else found


def detected(scores: Scores, calibration: Scores) -> Metric:
    limit = threshold(calibration)
    return rate(bool(score > limit) for score in scores)


def advantage(edited: Scores, never: Scores, calibration: Scores, seed: int) -> Metric:
    """Detection less false positives.

    Its interval spans two: a bootstrap, in which each resample sets its threshold anew, and Tango's
    at the one threshold, since a bootstrap is too narrow where few contexts differ.
    """
    ours, theirs, null = map(np.asarray, (edited, never, calibration))

    def gain(some: NDArray[np.intp], calibrating: NDArray[np.intp]) -> float:
        limit = threshold(null[calibrating])
        return float((ours[some] > limit).mean() - (theirs[some] > limit).mean())

    moving = resampled(gain, len(ours), seed, others=len(null))
    fixed = paired_difference(*((each > threshold(null)).tolist() for each in (ours, theirs)))
    bounds = [end for each in (moving, fixed) for end in (each.low, each.high) if end is not None]
    return Metric(fixed.value, fixed.n, min(bounds), max(bounds))
