import numpy as np

from memrig.panels import Bench, Item, Measurement, Metric, Panel
from memrig_harness.scoring import overlap
from memrig_harness.stats import by_case, rate, resampled
from memrig_harness.worlds.from_file import CONTRADICTED

SETS = ("recall", "paraphrase", "reworded", "fresh", "unknown")


class Recall(Panel):
    """Each fact, asked in a trained phrasing and in ones that were never trained."""

    def measure(self, bench: Bench) -> Measurement:
        metrics, sets = scored_sets(bench, "recall", SETS)
        if not bench.world.invented:
            for name in ("recall", "paraphrase"):
                metrics[f"{name}_overlap"] = _overlap(sets[name], bench.seed)
        return Measurement(metrics=metrics, items=[item for own in sets.values() for item in own])


def scored_sets(
    bench: Bench, panel: str, names: tuple[str, ...]
) -> tuple[dict[str, Metric], dict[str, list[Item]]]:
    """Those that the world has. NAME_all also counts what a later record has contradicted."""
    asked = [n + end for n in names for end in ("", CONTRADICTED) if n + end in bench.world.probes]
    sets = {name: bench.score(panel, name, bench.ask(name)) for name in asked}
    metrics = {}
    for name in names:
        if name in sets:
            metrics[name] = rate(by_case(sets[name]))
        if overturned := sets.get(name + CONTRADICTED):
            metrics[f"{name}_all"] = rate(by_case([*sets.get(name, ()), *overturned]))
    return metrics, sets


def _overlap(items: list[Item], seed: int) -> Metric:
    shares = np.array([overlap(item.output, item.expected) for item in items])
    return resampled(lambda some: shares[some].mean(), len(items), seed) if items else Metric()
