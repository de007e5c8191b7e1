from memrig.panels import Bench, Column, Finding, Measurement, Panel
from memrig_harness.measure import stages
from memrig_harness.measure.stats import rate
from memrig_harness.worlds.versions import CLASSES, version_log


class Versions(Panel):
    """Facts that change, are repeated or were never stated, in a memory of their own."""

    columns = (
        Column("first", "First", headline="a value stated once", paired_on="first"),
        Column("updated", "Updated", headline="a value that changed", paired_on="updated"),
        Column("reasserted", "Reasserted", paired_on="reasserted"),
        Column("previous", "Previous", headline="the value before that", paired_on="previous"),
        Column("abstention", "Abstention", headline="where nothing was stored"),
    )

    def measure(self, bench: Bench) -> Measurement:
        log = version_log(bench.seed, development=bench.world.development)
        with bench.fresh(log.world) as fresh:
            for records in log.writes:
                fresh.memory.write(records)
            asked = {name: stages.diagnose(fresh, "versions", name) for name in CLASSES}
            diagnostics = fresh.memory.diagnostics()
        diagnoses = [d for questions in asked.values() for d in questions]
        rows = asked | {
            "abstention": asked["previous_absent"] + asked["absent"],
            "recency_traps": [d for d in diagnoses if d.item.id in log.traps],
        }
        metrics = {name: rate(d.item.correct for d in row) for name, row in rows.items()}
        metrics |= {
            f"versions_{name}": figure for name, figure in stages.figures(diagnoses).items()
        }
        causes = stages.causes(diagnoses)
        return Measurement(
            metrics=metrics,
            findings={"versions_misses": Finding(stages.summary(causes))} if causes else {},
            items=[item for d in diagnoses for item in d.items],
            details={"causes": causes, "mechanism": diagnostics},
        )
