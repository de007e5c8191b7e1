"""How alike the slot addresses of a set of questions are, by the cosine of their weights.

*Within* pairs are two phrasings of one fact. *Between* pairs are two facts in one template, since
slots that merely follow the template would look diverse against any other baseline.
"""

from collections.abc import Sequence

import numpy as np
from attrs import frozen
from numpy.typing import NDArray
from scipy import sparse

from memrig import Access
from memrig.panels import Metric, Probe
from memrig_harness.measure.stats import RESAMPLES, resampled

Facts = NDArray[np.intp]
"""A sample of facts by index, with repeats."""


@frozen
class NullDistribution:
    """Within-fact similarity once the facts are shuffled inside each template."""

    mean: float
    high: float
    """Its 95th percentile."""
    p: float


class Addresses:
    def __init__(
        self, probes: Sequence[Probe], accesses: Sequence[Access], focus: Sequence[Probe] | None
    ) -> None:
        """With `focus`, only the pairs that include one of those probes count."""
        self.probes, self.accesses = probes, accesses
        self.dominant = [slot for access in accesses if (slot := access.top_slot) is not None]
        self._cosine = _cosines(accesses)
        self._fact = np.unique([probe.records[0] for probe in probes], return_inverse=True)[1]
        self._template = np.unique([probe.template for probe in probes], return_inverse=True)[1]
        self.facts = int(self._fact.max()) + 1
        same_fact = self._fact[:, None] == self._fact
        same_template = self._template[:, None] == self._template
        counted = np.array([focus is None or probe in focus for probe in probes])
        counted = counted[:, None] | counted
        self._within = np.nonzero(same_fact & ~same_template & counted)
        self._between = np.nonzero(~same_fact & same_template & counted)

    def within(self, facts: Facts | None = None) -> float | None:
        first, second = self._within
        return _mean(self._cosine[first, second], self._repeats(facts)[first])

    def between(self, facts: Facts | None = None) -> float | None:
        (first, second), repeats = self._between, self._repeats(facts)
        return _mean(self._cosine[first, second], repeats[first] * repeats[second])

    def margin(self, facts: Facts | None = None) -> float | None:
        within, between = self.within(facts), self.between(facts)
        return None if within is None or between is None else within - between

    def consistent(self) -> list[bool]:
        """For each fact with several phrasings, whether they all have one dominant slot."""
        by_fact = [np.array(self.dominant)[self._fact == fact] for fact in range(self.facts)]
        return [len(set(slots)) == 1 for slots in by_fact if len(slots) > 1]

    def figures(self, seed: int) -> dict[str, Metric]:
        """Intervals resample whole facts, since a fact's phrasings are not independent."""
        statistics = {
            "within_fact_similarity": self.within,
            "between_fact_similarity": self.between,
            "address_margin": self.margin,
        }
        return {name: resampled(stat, self.facts, seed) for name, stat in statistics.items()}

    def shuffled_null(self, seed: int) -> NullDistribution | None:
        observed, (first, second) = self.within(), self._within
        if observed is None:
            return None
        rng, grouped = np.random.default_rng(seed), np.argsort(self._template, kind="stable")
        shuffled, draws = np.empty_like(grouped), np.empty(RESAMPLES)
        for draw in range(RESAMPLES):
            shuffled[grouped] = np.lexsort((rng.random(len(grouped)), self._template))
            draws[draw] = self._cosine[shuffled[first], shuffled[second]].mean()
        p = (1 + np.sum(draws >= observed - 1e-9)) / (1 + RESAMPLES)
        return NullDistribution(float(draws.mean()), float(np.quantile(draws, 0.95)), float(p))

    def _repeats(self, facts: Facts | None) -> NDArray[np.intp]:
        """For each probe, how often its fact was drawn."""
        if facts is None:
            return np.ones_like(self._fact)
        return np.bincount(facts, minlength=self.facts)[self._fact]


def _cosines(accesses: Sequence[Access]) -> NDArray[np.float64]:
    slots = np.stack([access.slots for access in accesses if access.slots is not None])
    weights = np.stack([access.weights for access in accesses if access.weights is not None])
    rows = np.arange(len(slots)).repeat(slots.shape[1])
    columns = np.unique(slots.ravel(), return_inverse=True)[1]
    vectors = sparse.csr_array((weights.ravel().astype(float), (rows, columns)))
    products = (vectors @ vectors.T).toarray()
    norms = np.sqrt(products.diagonal()).clip(min=1e-30)
    return np.asarray(products / norms / norms[:, None])


def _mean(values: NDArray[np.float64], weights: NDArray[np.intp]) -> float | None:
    return float(values @ weights / weights.sum()) if weights.any() else None
