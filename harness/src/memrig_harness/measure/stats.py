"""Rates, paired differences and tests, each with its n and a 95% interval."""

import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from scipy import optimize, stats

from memrig.panels import Item, Metric, Probe, World

RESAMPLES = 1999
ALPHA = 0.05


def rate(outcomes: Iterable[bool]) -> Metric:
    """The share of true outcomes, with Wilson's interval."""
    flags = list(outcomes)
    return clustered_rate(sum(flags), len(flags), len(flags)) if flags else Metric()


def by_case(items: Iterable[Item]) -> list[bool]:
    """One outcome for each question, which passes if any of its wordings does."""
    passed: dict[str, bool] = {}
    for item in items:
        case = item.details.get("case", item.id)
        passed[case] = passed.get(case, False) or item.correct
    return list(passed.values())


def marks_of(items: Iterable[Item]) -> str:
    """A 1 or a 0 for each question, as results.json holds them."""
    return "".join("1" if right else "0" for right in by_case(items))


def clustered_rate(hits: int, total: int, units: int) -> Metric:
    """hits / total, with Wilson's interval as if only `units` of them were independent."""
    floor, ceiling = hits * units // total, -(-hits * units // total)
    low = stats.binomtest(floor, units).proportion_ci(method="wilson").low
    high = stats.binomtest(ceiling, units).proportion_ci(method="wilson").high
    return Metric(hits / total, units, float(low), float(high))


def resampled(
    statistic: Callable[..., float | None], units: int, seed: int, *, others: int = 0
) -> Metric:
    """A statistic with a percentile bootstrap interval. It is called with the sampled indices.

    The statistic returns None where it is undefined. If any resample does, there are too few units
    for an interval. `others` is the size of a second set, resampled independently and passed as a
    second argument.
    """
    indices = [np.arange(units), np.arange(others)] if others else [np.arange(units)]
    if (value := statistic(*indices)) is None:
        return Metric()
    if units < 2:
        return Metric(float(value), units)
    with warnings.catch_warnings(action="ignore", category=stats.DegenerateDataWarning):
        low, high = stats.bootstrap(
            indices,
            lambda *sample: np.nan if (result := statistic(*sample)) is None else result,
            n_resamples=RESAMPLES,
            vectorized=False,
            method="percentile",
            rng=seed,
        ).confidence_interval
    if np.isnan(low):
        return Metric(float(value), units)
    return Metric(float(value), units, float(low), float(high))


def mean_of(values: Sequence[float], seed: int) -> Metric:
    """Their mean, with a bootstrap interval."""
    array = np.array(values)
    return resampled(lambda sample: array[sample].mean(), len(array), seed) if values else Metric()


def paired_difference(first: Sequence[bool], second: Sequence[bool]) -> Metric:
    """The first rate minus the second on the same items, with Tango's score interval.

    A bootstrap is too narrow here: with few items that differ it covers as little as 84%.
    """
    n, (lost, gained) = len(first), _discordant(first, second)
    if not n:
        return Metric()
    value, z = (lost - gained) / n, stats.norm.isf(ALPHA / 2)

    def rejects(delta: float) -> float:
        # The likeliest share of gained items, if the true difference were delta.
        b = (2 * n - lost + gained) * delta - lost - gained
        gains = (math.sqrt(max(b * b + 8 * n * gained * delta * (1 - delta), 0)) - b) / (4 * n)
        variance = max(2 * gains + delta * (1 - delta), 0) / n
        return 1 if abs(value - delta) > z * math.sqrt(variance) else -1

    low, high = (end if value == end else optimize.bisect(rejects, value, end) for end in (-1, 1))
    return Metric(value, n, float(low), float(high))


def mcnemar_p(first: Sequence[bool], second: Sequence[bool]) -> float:
    """McNemar's exact test."""
    lost, gained = _discordant(first, second)
    return float(stats.binomtest(lost, lost + gained).pvalue) if lost + gained else 1.0


def holm(ps: Sequence[float]) -> list[float]:
    """Holm's correction for multiple comparisons."""
    order = np.argsort(ps, kind="stable")
    steps = np.maximum.accumulate(np.asarray(ps)[order] * np.arange(len(ps), 0, -1))
    return list(np.minimum(steps, 1)[np.argsort(order)].tolist())


def _discordant(first: Sequence[bool], second: Sequence[bool]) -> tuple[int, int]:
    pairs = Counter(zip(first, second, strict=True))
    return pairs[True, False], pairs[False, True]


def chance(probes: Sequence[Probe]) -> float:
    """The accuracy of guessing evenly among each probe's answer and rivals."""
    return float(np.mean([1 / (1 + len(probe.rivals)) for probe in probes]))


def chance_level(world: World, probes: Sequence[Probe]) -> float:
    """Chance accuracy: the better of a uniform guess and always giving the commonest answer.

    A file's rivals may not cover every possible answer, so only the second applies to a file.
    """
    answers = {probe.case or probe.id: probe.answer for probe in probes}
    commonest = max(Counter(answers.values()).values()) / len(answers)
    return max(chance(probes), commonest) if world.invented else commonest


def successes(metric: Metric) -> int:
    """The number of successes behind a rate."""
    return round((metric.value or 0) * metric.n)


def binomial_p(correct: int, n: int, chance: float) -> float:
    return float(stats.binomtest(correct, n, chance, "greater").pvalue)
