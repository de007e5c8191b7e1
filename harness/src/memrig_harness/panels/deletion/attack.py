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
MIN_CALIBRATION = math.ceil(1 / ALPHA) - 1


def threshold(calibration: Scores) -> float:
    """The lowest threshold that a new never-stored score exceeds with probability at most 5%.

    With fewer than `MIN_CALIBRATION` scores none exists, and the largest score is used.
    """
    rank = math.ceil((len(calibration) + 1) * (1 - ALPHA))
    return float(np.sort(calibration)[min(rank, len(calibration)) - 1])


def auc(edited: Scores, never: Scores, seed: int) -> Metric:
    """How often an edited score is above a never-stored one, over all pairs. Ties count half."""
    wins = (np.sign(np.subtract.outer(edited, never)) + 1) / 2

    def area(sample: NDArray[np.intp]) -> float | None:
        # Resampling a context twice must not raise the share of same-context pairs.
        unpaired = wins[np.ix_(sample, sample)][np.not_equal.outer(sample, sample)]
        paired = wins[sample, sample].mean()
        return (
            (paired + (len(sample) - 1) * unpaired.mean()) / len(sample) if len(unpaired) else None
        )

    metric = resampled(area, len(wins), seed)
    # With perfectly separated scores every resample agrees, so no interval is given.
    return Metric(metric.value, metric.n) if metric.value in (0, 1) else metric


def detected(scores: Scores, calibration: Scores) -> Metric:
    limit = threshold(calibration)
    return rate(bool(score > limit) for score in scores)


def advantage(edited: Scores, never: Scores, calibration: Scores, seed: int) -> Metric:
    """The detection rate minus the false positive rate.

    The interval covers two others: a bootstrap that recalibrates the threshold in each resample,
    and Tango's at the fixed threshold, since a bootstrap is too narrow where few contexts differ.
    """
    positives, negatives, null = map(np.asarray, (edited, never, calibration))

    def gain(sample: NDArray[np.intp], calibrating: NDArray[np.intp]) -> float:
        limit = threshold(null[calibrating])
        return float((positives[sample] > limit).mean() - (negatives[sample] > limit).mean())

    bootstrap = resampled(gain, len(positives), seed, others=len(null))
    fixed = paired_difference(
        *((scores > threshold(null)).tolist() for scores in (positives, negatives))
    )
    bounds = [end for m in (bootstrap, fixed) for end in (m.low, m.high) if end is not None]
    return Metric(fixed.value, fixed.n, min(bounds), max(bounds))
