from memrig.panels import Bench, Finding, Item, Measurement, Metric, Panel
from memrig.spec.sites import extends_prompt
from memrig_harness.measure.codes import Code
from memrig_harness.measure.stats import rate

GATES = (0.0, 0.25, 0.5, 1.0)
SETS = ("recall", "control")


class GateSweep(Panel):
    """Recall and control accuracy as the gate opens, for a memory that recalls anything."""

    columns = ()

    def measure(self, bench: Bench) -> Measurement:
        memory, gate = bench.memory, bench.memory.gate
        if not any(item.correct for item in bench.score("", "recall", bench.ask("recall"))):
            nothing = Finding("n/a: it recalls nothing", code=Code.NOT_APPLICABLE)
            return Measurement(findings={"gate_sweep": nothing})
        bench, on_or_off = bench.sampled(), extends_prompt(memory.sites)
        table: dict[str, dict[str, Metric]] = {}
        items: list[Item] = []
        try:
            for memory.gate in (0.0, 1.0) if on_or_off else GATES:
                scored = {name: bench.score("gate_sweep", name, bench.ask(name)) for name in SETS}
                table[f"{memory.gate:g}"] = {
                    name: rate(item.correct for item in marked) for name, marked in scored.items()
                }
                items += [
                    item for marked in scored.values() for item in marked if 0 < memory.gate < 1
                ]
        finally:
            memory.gate = gate
        return Measurement(tables={"gate": table}, items=items)
