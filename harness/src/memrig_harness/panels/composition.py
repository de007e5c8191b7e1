from collections import Counter
from collections.abc import Sequence

from memrig.panels import Bench, Finding, Item, Measurement, Panel, Probe
from memrig_harness.scoring import names
from memrig_harness.stats import ALPHA, chance, p_above, rate


class Composition(Panel):
    """Questions that need two facts, which were never trained together."""

    def measure(self, bench: Bench) -> Measurement:
        probes = bench.world.probes["composition"]
        items = bench.score("composition", "composition", bench.ask("composition"))
        pairs = list(zip(items, probes, strict=True))
        metrics = {
            "composition": rate(item.correct for item in items),
            "hop1": rate(names(item.output, probe.bridge) for item, probe in pairs if probe.bridge),
            "hop2": rate(names(item.output, probe.answer) for item, probe in pairs),
        }
        if not items:
            return Measurement(metrics=metrics)
        finding, details = against_chance(probes, items)
        return Measurement(
            metrics=metrics, findings={"composition": finding}, items=items, details=details
        )


def against_chance(
    probes: Sequence[Probe], items: Sequence[Item]
) -> tuple[Finding, dict[str, float]]:
    correct = sum(item.correct for item in items)
    # When few chains are written, always giving the commonest answer beats an even guess.
    commonest = max(Counter(probe.answer for probe in probes).values()) / len(probes)
    level = max(chance(probes), commonest)
    p = p_above(correct, len(items), level)
    finding = Finding(
        f"{correct} of {len(items)} is {'above' if p < ALPHA else 'no better than'} chance "
        f"({level:.3f}, p = {p:.2g})",
        passed=p < ALPHA,
    )
    return finding, {"chance": level, "p": p}
