"""Rates, paired differences and tests, each with its n and a 95% interval."""

import warnings
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from memrig.panels import Metric, Probe

RESAMPLES = 1999
ALPHA = 0.05


def rate(outcomes: Iterable[bool]) -> Metric:
    """With Wilson's interval."""
    flags = list(outcomes)
    if not flags:
        return Metric()
    low, high = stats.binomtest(sum(flags), len(flags)).proportion_ci(method="wilson")
    return Metric(sum(flags) / len(flags), len(flags), float(low), float(high))


def resampled(
    statistic: Callable[[NDArray[np.intp]], float | None], units: int, seed: int
) -> Metric:
    """A statistic of some units, given by index, with a percentile bootstrap over whole units.

    The statistic gives None where it is undefined. If a resample is like that, there are too few
    units for an interval.
    """
    everyone = np.arange(units)
    if (value := statistic(everyone)) is None:
        return Metric()
    if units < 2:
        return Metric(float(value), units)
    with warnings.catch_warnings(action="ignore", category=stats.DegenerateDataWarning):
        low, high = stats.bootstrap(
            (everyone,),
            lambda chosen: np.nan if (found := statistic(chosen)) is None else found,
            n_resamples=RESAMPLES,
            vectorized=False,
            method="percentile",
            rng=seed,
        ).confidence_interval
    if np.isnan(low):
        return Metric(float(value), units)
    return Metric(float(value), units, float(low), float(high))


def paired_difference(first: Sequence[bool], second: Sequence[bool], seed: int) -> Metric:
    """The first rate minus the second, on the same items."""
    differences = np.array(first, dtype=float) - np.array(second, dtype=float)
    if not len(differences):
        return Metric()
    if np.ptp(differences):
        return resampled(lambda chosen: differences[chosen].mean(), len(differences), seed)
    # Resampling equal differences gives an interval of no width. Wilson bounds the share of
    # unseen items that would differ, and each of those may lie at either extreme.
    unseen = rate([False] * len(differences)).high
    assert unseen is not None
    value = float(differences[0])
    low, high = ((1 - unseen) * value + unseen * extreme for extreme in (-1, 1))
    return Metric(value, len(differences), low, high)


def chance(probes: Sequence[Probe]) -> float:
    """The accuracy of guessing evenly among each probe's answer and rivals."""
    return float(np.mean([1 / (1 + len(probe.rivals)) for probe in probes]))


def p_above_chance(correct: int, probes: Sequence[Probe]) -> float:
    return float(stats.binomtest(correct, len(probes), chance(probes), "greater").pvalue)
