from memrig.panels import Bench, Finding, Measurement, Panel
from memrig_harness import stages
from memrig_harness.panels.recall import SETS


class Attribution(Panel):
    """Address formation, the read and the emitted answer apart, with the known-good ceiling."""

    def measure(self, bench: Bench) -> Measurement:
        if not bench.memory.offers("locate"):
            return Measurement(metrics=stages.figures([]))
        answerable = [
            name for name in SETS if any(p.records for p in bench.world.probes.get(name, ()))
        ]
        asked = {name: stages.staged(bench, "attribution", name) for name in answerable}
        causes = {name: stages.causes(each) for name, each in asked.items()}
        missed = [f"{name}: {stages.summary(each)}" for name, each in causes.items() if each]
        return Measurement(
            metrics=stages.figures(asked.get("recall", [])),
            findings={"misses": Finding("; ".join(missed))} if missed else {},
            items=[item for each in asked.values() for one in each for item in one.items],
            details={"causes": causes},
        )
