"""Does the address carry information? It is read at each question's last prompt token."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from scipy import stats

from memrig import Access, Epoch, SlotUse
from memrig.panels import COST, Bench, Column, Finding, Measurement, Metric, Panel, Probe, World
from memrig_harness.measure.codes import Code
from memrig_harness.measure.matching import merged, slot_access
from memrig_harness.measure.similarity import Addresses, NullDistribution
from memrig_harness.measure.stats import ALPHA, clustered_rate, rate
from memrig_harness.worlds import first_records

MAX_FACTS = 256
"""Every pair of questions is compared, so a larger world is judged by its first records."""
COLLAPSED_SLOTS, COLLAPSED_SHARE = 2, 0.8
MIN_SLOTS, MAX_TOP_SHARE = 12, 0.35
"""What the addressing test asks for. These four thresholds are GOAL_6's."""
METRICS = (
    *("distinct_slots", "top_slot_share", "within_fact_similarity", "between_fact_similarity"),
    *("address_margin", "address_margin_held_out", "slot_consistency", "effective_slots"),
)


class Addressing(Panel):
    """How questions spread over a memory's slots, and whether slots follow facts or templates."""

    columns = (Column("distinct_slots", "Dominant slots", table=COST),)

    def __init__(self) -> None:
        self.epochs: list[dict[str, Any]] = []

    def watch(self, bench: Bench, epoch: Epoch) -> None:
        is_probed = epoch.number in (2, 4, epoch.of) or epoch.number % 6 == 0
        if is_probed and (addresses := _read_addresses(bench, _capped_world(bench).phrasings)):
            use = SlotUse.of(addresses.dominant)
            self.epochs.append(
                {
                    "epoch": epoch.number,
                    "distinct_slots": use.distinct,
                    "top_slot_share": use.top_share,
                    "within_fact_similarity": addresses.within(),
                    "between_fact_similarity": addresses.between(),
                }
            )

    def measure(self, bench: Bench) -> Measurement:
        metrics = dict.fromkeys(METRICS, Metric())
        world = _capped_world(bench)
        trained = _read_addresses(bench, world.phrasings)
        if trained is None:
            return Measurement(metrics=metrics)
        use = SlotUse.of(trained.dominant)
        metrics["distinct_slots"] = Metric(use.distinct, use.questions)
        metrics["top_slot_share"] = clustered_rate(use.top_count, use.questions, trained.facts)
        metrics |= trained.figures(bench.seed)
        metrics["slot_consistency"] = rate(trained.consistent())
        metrics["effective_slots"] = Metric(_effective_slots(trained.accesses), use.questions)
        held_out = world.probes["paraphrase"]
        if both := _read_addresses(bench, world.phrasings + held_out, focus=held_out):
            metrics["address_margin_held_out"] = both.figures(bench.seed)["address_margin"]
        reported = both or trained
        null = trained.shuffled_null(bench.seed)
        findings = {
            "addressing": _addressing_test(use, trained.facts, metrics["address_margin"], null)
        }
        if findings["addressing"].passed:
            findings["addressing_held_out"] = _held_out_finding(metrics["address_margin_held_out"])
        return Measurement(
            metrics=metrics,
            findings=findings,
            details={
                "epochs": self.epochs,
                "shuffled_null": null and attrs.asdict(null),
                "probes": [
                    {"id": probe.id, "record": probe.records[0], "trained": probe not in held_out}
                    | _access_details(access)
                    for probe, access in zip(reported.probes, reported.accesses, strict=True)
                ],
            },
        )


def _capped_world(bench: Bench) -> World:
    return first_records(bench.world, MAX_FACTS)


def _read_addresses(
    bench: Bench, probes: Sequence[Probe], focus: Sequence[Probe] | None = None
) -> Addresses | None:
    """None for a memory that has no weighted slots. With several sites, the first that has them."""
    if not any(map(slot_access, bench.accesses(probes[:1]))):
        return None
    traces = bench.accesses(probes)
    accesses = [access for trace in traces if (access := slot_access(trace))]
    return Addresses(probes, accesses, focus) if accesses and len(accesses) == len(probes) else None


def _access_details(access: Access) -> dict[str, Any]:
    """The three heaviest slots, the entropy in nats, and the mechanism's own measures."""
    slots, weights = merged(access)
    best = np.argsort(-weights, kind="stable")[:3]
    top = {"slots": slots[best].tolist(), "weights": weights[best].round(4).tolist()}
    return {**access.measures, **top, "entropy": float(stats.entropy(np.abs(weights)))}


def _effective_slots(accesses: Sequence[Access]) -> float:
    """The perplexity of the mean address: how many evenly used slots would have its entropy."""
    slots, weights = map(np.concatenate, zip(*map(merged, accesses), strict=True))
    totals = np.bincount(np.unique(slots, return_inverse=True)[1], np.abs(weights))
    return float(np.exp(stats.entropy(totals)))


def _addressing_test(
    use: SlotUse, facts: int, margin: Metric, null: NullDistribution | None
) -> Finding:
    spread = f"dominant slots {use.distinct}, top share {use.top_share:.2f}"
    if use.distinct <= COLLAPSED_SLOTS or use.top_share > COLLAPSED_SHARE:
        return Finding(f"collapsed: {spread}", False, Code.COLLAPSED)
    if facts < MIN_SLOTS:
        text = f"{spread}; the test needs at least {MIN_SLOTS} facts"
        return Finding(text, None, Code.TOO_LITTLE_DATA)
    if use.distinct < MIN_SLOTS or use.top_share > MAX_TOP_SHARE:
        wanted = f"at least {MIN_SLOTS} and at most {MAX_TOP_SHARE}"
        text = f"too concentrated: {spread}, where the test wants {wanted}"
        return Finding(text, False, Code.CONCENTRATED)
    if null is None:
        text = f"{spread}; the test needs several trained phrasings of a fact"
        return Finding(text, None, Code.TOO_LITTLE_DATA)
    if margin.low is None or margin.low <= 0 or null.p >= ALPHA:
        text = "a fact's phrasings are not clearly closer than different facts in one template"
        return Finding(f"{spread}, but {text}", False, Code.UNCLEAR)
    text = f"{spread}; in trained phrasings addresses follow the fact (p = {null.p:.2g})"
    return Finding(text, True, Code.FOLLOWS_FACT)


def _held_out_finding(margin: Metric) -> Finding:
    """A memory can pass the test on trained phrasings by learning those by rote."""
    if margin.low is not None and margin.low > 0:
        return Finding("in held-out phrasings they follow the fact too", True, Code.FOLLOWS_FACT)
    if margin.high is not None and margin.high < 0:
        text = "in held-out phrasings they follow the template, not the fact"
        return Finding(text, False, Code.FOLLOWS_TEMPLATE)
    return Finding("in held-out phrasings they do not clearly follow the fact", False, Code.UNCLEAR)
