"""`score`: the one figure that a memory cannot raise by failing at part of its job."""

from collections.abc import Mapping
from statistics import harmonic_mean

from memrig.panels import KNOWLEDGE, Column, Metric

SCORE = Column("score", "Score", KNOWLEDGE, headline="harmonic mean of four")


def score(metrics: Mapping[str, Metric]) -> Metric:
    """The harmonic mean of recall, paraphrase, specificity, and locality or else kept controls.

    Its bounds are the means of theirs, as if all four erred the same way, so they are wide.
    """
    last = "locality" if metrics.get("locality", Metric()).n else "kept_controls"
    parts = [metrics.get(name, Metric()) for name in ("recall", "paraphrase", "specificity", last)]
    if any(part.value is None for part in parts):
        return Metric()
    value, low, high = (
        float(harmonic_mean([getattr(part, end) for part in parts]))
        for end in ("value", "low", "high")
    )
    return Metric(value, min(part.n for part in parts), low, high)
