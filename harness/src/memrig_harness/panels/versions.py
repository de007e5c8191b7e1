from memrig.panels import Bench, Finding, Measurement, Panel
from memrig_harness.measure import stages
from memrig_harness.measure.stats import rate
from memrig_harness.worlds.versions import CLASSES, version_log


class Versions(Panel):
    """Facts that change, are repeated or were never stated, in a memory of their own."""

    def measure(self, bench: Bench) -> Measurement:
        log = version_log(bench.seed, development=bench.world.development)
        with bench.fresh(log.world) as own:
            for records in log.writes:
                own.memory.write(records)
            asked = {name: stages.diagnose(own, "versions", name) for name in CLASSES}
            diagnostics = own.memory.diagnostics()
        every = [each for questions in asked.values() for each in questions]
        rows = asked | {
            "abstention": asked["previous_absent"] + asked["absent"],
            "recency_traps": [each for each in every if each.item.id in log.traps],
        }
        metrics = {name: rate(each.item.correct for each in row) for name, row in rows.items()}
        metrics |= {f"versions_{name}": figure for name, figure in stages.figures(every).items()}
        causes = stages.causes(every)
        return Measurement(
            metrics=metrics,
            findings={"versions_misses": Finding(stages.summary(causes))} if causes else {},
            items=[item for each in every for item in each.items],
            details={"causes": causes, "mechanism": diagnostics},
        )
