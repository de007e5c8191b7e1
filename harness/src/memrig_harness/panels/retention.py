from collections.abc import Iterator
from itertools import count, takewhile

from attrs import evolve

from memrig.panels import Bench, Item, Measurement, Panel, World
from memrig_harness.bench import item_of
from memrig_harness.stats import rate
from memrig_harness.worlds import first_records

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
    probes = first.probes["recall"]
    wanted = min(len(probes), MOST_QUESTIONS)
    spread = tuple(probes[number * len(probes) // wanted] for number in range(wanted))
    return evolve(first, probes={"recall": spread})
