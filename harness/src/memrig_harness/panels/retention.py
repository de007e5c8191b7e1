from collections.abc import Iterator, Sequence
from itertools import count, takewhile

from attrs import evolve

from memrig import Record, words
from memrig.panels import Bench, Item, Measurement, Panel, Probe, World
from memrig_harness.bench import item_of
from memrig_harness.stats import rate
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
                    points[size] = [item_of(own.memory, "retention", name, *each) for each in asked]
        items = [item for own in points.values() for item in own]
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
    asked = {probe.id.partition("/")[0]: probe for probe in every}
    latest = {record.key or record.id: record.id for record in records}
    pairs = ((record.id, latest[record.key or record.id]) for record in records)
    return tuple(
        evolve(asked[id], records=(last,))
        for id, last in pairs
        if id in asked and last in asked and words(asked[id].answer) == words(asked[last].answer)
    )
