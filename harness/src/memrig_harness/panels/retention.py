from collections.abc import Iterator, Sequence
from itertools import count, takewhile

from attrs import astuple, evolve

from memrig import Record, as_sentence, standing
from memrig.panels import Bench, Item, Measurement, Panel, Probe, World
from memrig_harness.measure.stats import rate
from memrig_harness.worlds import first_records
from memrig_harness.worlds.from_file import CONTRADICTED

MOST_QUESTIONS = 100


class Retention(Panel):
    """Recall against the number of records written, with a new memory for each number."""

    def measure(self, bench: Bench) -> Measurement:
        sizes = [*takewhile(lambda size: size < len(bench.world.records), _sizes())]
        points: dict[int, list[Item]] = {}
        for done, size in enumerate(sizes):
            bench.progress(done + 1, len(sizes))
            if (world := _sampled(bench.world, size)).probes["recall"]:
                with bench.fresh(world) as own:
                    own.memory.write(world.records)
                    asked = zip(world.probes["recall"], own.ask("recall"), strict=True)
                    name = f"recall_at_{size}"
                    points[size] = [own.item("retention", name, *pair) for pair in asked]
        items = [evolve(item, variant=True) for scored in points.values() for item in scored]
        points[len(bench.world.records)] = bench.score("", "recall", bench.ask("recall"))
        curve = {
            str(n): {"recall": rate(i.correct for i in own)} for n, own in points.items() if own
        }
        return Measurement(tables={"records written": curve} if curve else {}, items=items)


def _sizes() -> Iterator[int]:
    return (step * 10**power for power in count() for step in (1, 3))


def _sampled(world: World, size: int) -> World:
    """Its questions are spread evenly from the oldest record to the newest."""
    first = first_records(world, size)
    probes = first.probes["recall"] if world.invented else _standing(world, first.records)
    wanted = min(len(probes), MOST_QUESTIONS)
    spread = tuple(probes[number * len(probes) // wanted] for number in range(wanted))
    return evolve(first, probes={"recall": spread})


def _standing(world: World, records: Sequence[Record]) -> tuple[Probe, ...]:
    """What holds after these records, whatever later ones will say."""
    every = (*world.probes["recall"], *world.probes.get("recall" + CONTRADICTED, ()))
    asked = {(p.question, as_sentence(value)): p for p in every for value in (p.answer, *p.also)}
    groups = {group[0].key or group[0].id: group for group in standing(records)}
    ids = {record.id for record in records}
    # The questions about a conversation are no record's examples.
    untrained = (p for p in every if not world.history(p.records[0])[0].examples)
    found = {probe.id: probe for probe in untrained if ids.issuperset(probe.records)}
    for record in (each for each in records if each.examples):
        group = groups[record.key or record.id]
        held = {each.examples[0].reply: each.id for each in group if each.examples}
        question, reply = astuple(record.examples[0])
        if reply in held and (probe := asked.get((question, reply))):
            answer, *also = (e for e in (probe.answer, *probe.also) if as_sentence(e) in held)
            sources = tuple(held[as_sentence(each)] for each in (answer, *also))
            found[probe.id] = evolve(probe, answer=answer, also=tuple(also), records=sources)
    return tuple(found.values())
