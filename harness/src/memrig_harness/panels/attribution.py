from memrig.panels import Bench, Finding, Measurement, Panel
from memrig_harness.measure import stages
from memrig_harness.measure.matching import AddressMatcher
from memrig_harness.panels.recall import SETS


class Attribution(Panel):
    """Which stage a miss comes from (address, read or emission), and recall given the address."""

    columns = ()

    def measure(self, bench: Bench) -> Measurement:
        bench = bench.sampled()
        answerable = [
            name for name in SETS if any(p.records for p in bench.world.probes.get(name, ()))
        ]
        if bench.memory.offers("locate"):
            asked = {name: stages.diagnose(bench, "attribution", name) for name in answerable}
        elif bench.world.invented:
            matcher = AddressMatcher(bench, bench.world.phrasings)
            by_slots = {
                n: stages.diagnose_slots(bench, matcher, "attribution", n) for n in answerable
            }
            asked = {name: diagnoses for name, diagnoses in by_slots.items() if diagnoses}
        else:  # a slot is judged by the fact's other trained phrasings, and a file gives none
            asked = {}
        causes = {name: stages.causes(diagnoses) for name, diagnoses in asked.items()}
        missed = [f"{name}: {stages.summary(counts)}" for name, counts in causes.items() if counts]
        return Measurement(
            metrics=stages.figures(asked.get("recall", [])),
            findings={"misses": Finding("; ".join(missed))} if missed else {},
            items=[item for diagnoses in asked.values() for d in diagnoses for item in d.items],
            details={"causes": causes} if asked else {},
        )
