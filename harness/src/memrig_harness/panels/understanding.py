from attrs import evolve

from memrig.panels import Bench, Column, Item, Measurement, Metric, Panel
from memrig_harness.measure.scoring import letter, yes_or_no
from memrig_harness.measure.stats import chance, rate
from memrig_harness.worlds.understanding import understanding_probes

TITLE = "Understanding"
VERDICT_TOKENS = 16
"""The cap on a reply that was asked for one word."""
_READERS = {"yes_no": yes_or_no, "choice": letter}


class Understanding(Panel):
    """Questions that reciting a record does not answer: yes or no, a choice, a reverse lookup."""

    columns = tuple(
        Column(name, title, TITLE, paired_on=name, new_per_seed=True)
        for name, title in {"yes_no": "Yes or no", "choice": "Choice", "reverse": "Reverse"}.items()
    )

    def measure(self, bench: Bench) -> Measurement:
        metrics: dict[str, Metric] = {}
        items: list[Item] = []
        for name, probes in understanding_probes(bench.world, bench.sample_of).items():
            read = _READERS.get(name)
            cap = min(VERDICT_TOKENS, bench.max_new_tokens) if read else None
            asked = zip(probes, bench.generate(probes, max_new_tokens=cap), strict=True)
            scored = [bench.item("understanding", name, *pair) for pair in asked]
            if read:
                scored = [
                    evolve(item, correct=read(item.output) == item.expected, variant=True)
                    for item in scored
                ]
                metrics[f"{name}_unanswered"] = rate(read(item.output) is None for item in scored)
            metrics[name] = rate(item.correct for item in scored)
            if probes:
                metrics[f"chance_{name}"] = Metric(0.5 if read else chance(probes), len(probes))
            items += scored
        return Measurement(metrics=metrics, items=items)
