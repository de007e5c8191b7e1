from memrig.panels import Bench, Measurement, Panel
from memrig_harness.stats import rate


class Recall(Panel):
    """Each fact, asked in a trained phrasing and in one that was never trained."""

    def measure(self, bench: Bench) -> Measurement:
        sets = {
            name: bench.score("recall", name, bench.ask(name)) for name in ("recall", "paraphrase")
        }
        return Measurement(
            metrics={name: rate(item.correct for item in items) for name, items in sets.items()},
            items=[item for items in sets.values() for item in items],
        )
