"""`score`: the one figure that a memory cannot raise by failing at part of its job."""

from collections.abc import Mapping
from statistics import harmonic_mean

from memrig.panels import KNOWLEDGE, Column, Finding, Metric
from memrig_harness.measure.codes import Code

SCORE = Column("score", "Score", KNOWLEDGE, headline="harmonic mean of four")


def score(metrics: Mapping[str, Metric]) -> Metric:
    """The harmonic mean of recall, paraphrase, specificity, and locality or else kept controls.

    Its bounds are the means of theirs, as if all four erred the same way, so they are wide.
    """
    parts = list(_parts(metrics).values())
    if any(part.value is None for part in parts):
        return Metric()
    value, low, high = (
        float(harmonic_mean([getattr(part, end) for part in parts]))
        for end in ("value", "low", "high")
    )
    return Metric(value, min(part.n for part in parts), low, high)


def why_no_score(metrics: Mapping[str, Metric]) -> Finding | None:
    """Only where its panels ran, and the world had no questions for a part."""
    empty = [name for name, part in _parts(metrics).items() if name in metrics and not part.n]
    text = f"n/a: there are no {' or '.join(empty)} questions"
    return Finding(text, code=Code.NOT_APPLICABLE) if empty else None


def _parts(metrics: Mapping[str, Metric]) -> dict[str, Metric]:
    last = "locality" if metrics.get("locality", Metric()).n else "kept_controls"
    return {n: metrics.get(n, Metric()) for n in ("recall", "paraphrase", "specificity", last)}
