import attrs

from memrig import InputError
from memrig.panels import Bench, Measurement, Metric, Panel
from memrig_harness.measure.stats import paired_difference, rate

METRICS = ("export_recall", "export_gap", "export_paraphrase_gap", "export_same_replies")


class Export(Panel):
    """What a mechanism's integer form loses against the floats that it was exported from."""

    columns = ()

    def measure(self, bench: Bench) -> Measurement:
        bench = bench.sampled()
        missing = Measurement(metrics=dict.fromkeys(METRICS, Metric()))
        if bench.memory.settings.get("integer") is not False or not bench.memory.offers("restore"):
            return missing
        try:
            exported = bench.memory.copy(integer=True)
        except InputError as reason:  # its other settings have no integer form
            return attrs.evolve(missing, details={"reason": str(reason)})
        with exported:
            floats, integers = (
                {
                    name: side.score("export", name, side.ask(name))
                    for name in ("recall", "paraphrase")
                }
                for side in (bench, bench.holding(exported))
            )
        gaps = [
            paired_difference(
                *([item.correct for item in form[name]] for form in (floats, integers))
            )
            for name in floats
        ]
        pairs = [pair for name in floats for pair in zip(floats[name], integers[name], strict=True)]
        same = rate(one.output == other.output for one, other in pairs)
        recall = rate(item.correct for item in integers["recall"])
        return Measurement(
            metrics=dict(zip(METRICS, (recall, *gaps, same), strict=True)),
            items=[
                attrs.evolve(item, set=f"{item.set}_integer", variant=True) for _, item in pairs
            ],
        )
