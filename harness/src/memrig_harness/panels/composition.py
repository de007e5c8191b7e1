from collections import Counter
from collections.abc import Sequence

from attrs import evolve

from memrig.panels import Bench, Finding, Item, Measurement, Panel, Probe, World
from memrig_harness.panels.recall import scored_sets
from memrig_harness.scoring import says
from memrig_harness.stats import ALPHA, by_case, chance, p_above, rate


class Composition(Panel):
    """Questions that need two facts, which were never trained together."""

    def measure(self, bench: Bench) -> Measurement:
        metrics, sets = scored_sets(bench, "composition", ("composition", "portability"))
        probes, items = bench.world.probes["composition"], sets["composition"]
        pairs = list(zip(items, probes, strict=True))
        hops = {
            "hop1": [evolve(i, correct=says(i.output, p.bridge, p)) for i, p in pairs if p.bridge],
            "hop2": [evolve(i, correct=says(i.output, p.answer, p)) for i, p in pairs],
        }
        metrics |= {name: rate(by_case(own)) for name, own in hops.items()}
        every = [item for own in sets.values() for item in own]
        if not items:
            return Measurement(metrics=metrics, items=every)
        finding, details = against_chance(bench.world, probes, items)
        return Measurement(
            metrics=metrics, findings={"composition": finding}, items=every, details=details
        )


def against_chance(
    world: World, probes: Sequence[Probe], items: Sequence[Item]
) -> tuple[Finding, dict[str, float]]:
    passed = by_case(items)
    answers = {probe.case or probe.id: probe.answer for probe in probes}
    # When few chains are written, always giving the commonest answer beats an even guess. A file's
    # rivals need not be all the answers that there are, so they give no chance.
    commonest = max(Counter(answers.values()).values()) / len(answers)
    level = max(chance(probes), commonest) if world.invented else commonest
    p = p_above(sum(passed), len(passed), level)
    finding = Finding(
        f"{sum(passed)} of {len(passed)} is {'above' if p < ALPHA else 'no better than'} chance "
        f"({level:.3f}, p = {p:.2g})",
        passed=p < ALPHA,
    )
    return finding, {"chance": level, "p": p}
