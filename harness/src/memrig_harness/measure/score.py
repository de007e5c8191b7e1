"""`score`: the one figure that a memory cannot raise by failing at part of its job."""

from collections.abc import Mapping
from statistics import harmonic_mean

from memrig.panels import KNOWLEDGE, Column, Finding, Metric
from memrig_harness.measure.codes import Code

SCORE = Column("score", "Score", KNOWLEDGE, headline="harmonic mean of four")
_REWORDED = Column("score_reworded", "Score, reworded", KNOWLEDGE, headline="with no shared word")


def scores(metrics: Mapping[str, Metric]) -> dict[Column, Metric]:
    """Those that a run has the parts for. Matching words is enough for the first alone."""
    both = {SCORE: score(metrics), _REWORDED: score(metrics, "reworded")}
    return {c: m for c, m in both.items() if m.value is not None and c.metric not in metrics}


def score(metrics: Mapping[str, Metric], rephrased: str = "paraphrase") -> Metric:
    """The harmonic mean of recall, paraphrase, specificity, and locality or else kept controls.

    Its bounds are the means of theirs, as if all four erred the same way, so they are wide.
    """
    parts = list(_parts(metrics, rephrased).values())
    if any(part.value is None for part in parts):
        return Metric()
    value, low, high = (
        float(harmonic_mean([getattr(part, end) for part in parts]))
        for end in ("value", "low", "high")
    )
    return Metric(value, min(part.n for part in parts), low, high)


def why_no_score(metrics: Mapping[str, Metric]) -> Finding | None:
    """Only where its panels ran, and the world had no questions for a part."""
    parts = _parts(metrics, "paraphrase")
    empty = [name for name, part in parts.items() if name in metrics and not part.n]
    text = f"n/a: there are no {' or '.join(empty)} questions"
    return Finding(text, code=Code.NOT_APPLICABLE) if empty else None


def _parts(metrics: Mapping[str, Metric], rephrased: str) -> dict[str, Metric]:
    last = "locality" if metrics.get("locality", Metric()).n else "kept_controls"
    return {n: metrics.get(n, Metric()) for n in ("recall", rephrased, "specificity", last)}
