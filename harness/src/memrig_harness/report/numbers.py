"""Figures as text, the same in every format."""

from collections.abc import Iterable
from typing import Any

from memrig.panels import Metric


def figure(metric: Metric, decimals: int = 3) -> str:
    if metric.value is None:
        return "n/a"
    if metric.low is None or metric.high is None:
        return amount(metric.value)
    largest = max(abs(metric.low), abs(metric.high))
    form = ".1f" if largest > 10 else f".{decimals}f"
    if 0 < largest < 0.05 and metric.value:  # a small figure must not read as 0
        form = ".2g"
    return f"{metric.value:{form}} [{metric.low:{form}}, {metric.high:{form}}]"


def amount(value: Any) -> str:
    if value is None:
        return "n/a"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def counts(metrics: Iterable[Metric]) -> str:
    """One n, or each figure's in turn where they differ."""
    sizes = [str(metric.n) for metric in metrics if metric.value is not None]
    return ", ".join(sizes if len(set(sizes)) > 1 else sizes[:1])
