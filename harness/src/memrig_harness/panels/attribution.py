from memrig.panels import Bench, Finding, Measurement, Panel
from memrig_harness import stages
from memrig_harness.panels.recall import SETS
from memrig_harness.witness import Witness, slot_access


class Attribution(Panel):
    """Address formation, the read and the emitted answer apart, with the known-good ceiling."""

    def measure(self, bench: Bench) -> Measurement:
        answerable = [
            name for name in SETS if any(p.records for p in bench.world.probes.get(name, ()))
        ]
        if bench.memory.offers("locate"):
            asked = {name: stages.staged(bench, "attribution", name) for name in answerable}
        elif bench.world.invented:
            witness = Witness(bench, bench.world.phrasings)
            asked = {name: own for name in answerable if (own := _by_slots(bench, witness, name))}
        else:  # a slot is judged by the fact's other trained phrasings, and a file gives none
            asked = {}
        causes = {name: stages.causes(each) for name, each in asked.items()}
        missed = [f"{name}: {stages.summary(each)}" for name, each in causes.items() if each]
        return Measurement(
            metrics=stages.figures(asked.get("recall", [])),
            findings={"misses": Finding("; ".join(missed))} if missed else {},
            items=[item for each in asked.values() for one in each for item in one.items],
            details={"causes": causes} if asked else {},
        )


def _by_slots(bench: Bench, witness: Witness, name: str) -> list[stages.Staged]:
    """Learned slots have no known-good address, so only their misses are judged."""
    replies, judged = bench.ask(name), []
    items = bench.score("attribution", name, replies)
    for probe, reply, item in zip(bench.world.probes[name], replies, items, strict=True):
        if (access := slot_access(reply.accesses)) is None:
            return []
        cause = None
        if not item.correct:
            cause = "address"
            if witness.points_to(access, probe.records[0], unlike=probe.question):
                held = witness.returns([access], probe.records[0], probe)
                cause = "integration" if held else "value"
        judged.append(stages.Staged(item, cause=cause))
    return judged
