from memrig.panels import Bench, Measurement, Panel
from memrig_harness.stats import rate

SETS = ("recall", "paraphrase", "reworded", "fresh", "unknown")


class Recall(Panel):
    """Each fact, asked in a trained phrasing and in ones that were never trained."""

    def measure(self, bench: Bench) -> Measurement:
        names = [name for name in SETS if name in bench.world.probes]
        sets = {name: bench.score("recall", name, bench.ask(name)) for name in names}
        return Measurement(
            metrics={name: rate(item.correct for item in items) for name, items in sets.items()},
            items=[item for items in sets.values() for item in items],
        )
