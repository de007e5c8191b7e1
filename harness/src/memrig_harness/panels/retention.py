from collections.abc import Iterator, Sequence
from itertools import count, takewhile

from attrs import astuple, evolve

from memrig import Record, as_sentence, standing
from memrig.panels import Bench, Item, Measurement, Panel, Probe, World
from memrig_harness.measure.stats import rate
from memrig_harness.worlds import first_records
from memrig_harness.worlds.from_file import CONTRADICTED

MAX_QUESTIONS = 100


class Retention(Panel):
    """Recall against the number of records written, with a new memory for each number."""

    def measure(self, bench: Bench) -> Measurement:
        sizes = [*takewhile(lambda size: size < len(bench.world.records), _sizes())]
        points: dict[int, list[Item]] = {}
        for done, size in enumerate(sizes):
            bench.progress(done + 1, len(sizes))
            if (world := _sampled(bench.world, size)).probes["recall"]:
                with bench.fresh(world) as fresh:
                    fresh.memory.write(world.records)
                    asked = zip(world.probes["recall"], fresh.ask("recall"), strict=True)
                    name = f"recall_at_{size}"
                    points[size] = [fresh.item("retention", name, *pair) for pair in asked]
        items = [evolve(item, variant=True) for scored in points.values() for item in scored]
        points[len(bench.world.records)] = bench.score("", "recall", bench.ask("recall"))
        curve = {
            str(n): {"recall": rate(i.correct for i in scored)}
            for n, scored in points.items()
            if scored
        }
        return Measurement(tables={"records written": curve} if curve else {}, items=items)


def _sizes() -> Iterator[int]:
    return (step * 10**power for power in count() for step in (1, 3))


def _sampled(world: World, size: int) -> World:
    """The first `size` records, with questions spread evenly from the oldest to the newest."""
    first = first_records(world, size)
    probes = first.probes["recall"] if world.invented else _valid_probes(world, first.records)
    wanted = min(len(probes), MAX_QUESTIONS)
    spread = tuple(probes[number * len(probes) // wanted] for number in range(wanted))
    return evolve(first, probes={"recall": spread})


def _valid_probes(world: World, records: Sequence[Record]) -> tuple[Probe, ...]:
    """The probes whose answers are true after these records, even if later ones contradict them."""
    candidates = (*world.probes["recall"], *world.probes.get("recall" + CONTRADICTED, ()))
    by_example = {
        (p.question, as_sentence(value)): p for p in candidates for value in (p.answer, *p.also)
    }
    groups = {group[0].key or group[0].id: group for group in standing(records)}
    ids = {record.id for record in records}
    # Questions about a conversation are not among any record's training examples.
    untrained = (p for p in candidates if not world.history(p.records[0])[0].examples)
    valid = {probe.id: probe for probe in untrained if ids.issuperset(probe.records)}
    for record in (r for r in records if r.examples):
        group = groups[record.key or record.id]
        id_by_reply = {r.examples[0].reply: r.id for r in group if r.examples}
        question, reply = astuple(record.examples[0])
        if reply in id_by_reply and (probe := by_example.get((question, reply))):
            answer, *also = (
                v for v in (probe.answer, *probe.also) if as_sentence(v) in id_by_reply
            )
            sources = tuple(id_by_reply[as_sentence(value)] for value in (answer, *also))
            valid[probe.id] = evolve(probe, answer=answer, also=tuple(also), records=sources)
    return tuple(valid.values())
