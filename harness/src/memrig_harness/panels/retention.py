from collections.abc import Iterator, Sequence
from itertools import count, takewhile

from attrs import astuple, evolve

from memrig import Record, as_sentence, standing
from memrig.panels import KNOWLEDGE, Bench, Column, Item, Measurement, Metric, Panel, Probe, World
from memrig_harness.measure.stats import rate
from memrig_harness.worlds import first_records
from memrig_harness.worlds.from_file import CONTRADICTED

MAX_QUESTIONS = 100
ENDS = 10
"""The oldest facts that are asked again at every point, and the most from the latest write."""


class Retention(Panel):
    """Recall as one memory grows: over all its facts, of the first ten, and of the latest write."""

    columns = (Column("early_recall", "First ten, after later writes", KNOWLEDGE),)

    def __init__(self) -> None:
        self._curve: dict[str, dict[str, Metric]] = {}
        self._items: list[Item] = []
        self._written = 0
        self._followed = False
        """Whether any write came after the first ten records."""

    def wrote(self, bench: Bench, count: int) -> None:
        """It asks at the first write to reach 1, 3, 10, 30, … records, and at the last."""
        before, self._written = self._written, count
        self._followed = before >= ENDS
        if count == len(bench.world.records) or any(size > before for size in _sizes(count)):
            self._ask(bench, before, count)

    def measure(self, bench: Bench) -> Measurement:
        world = bench.world
        if not self._written and world.probes["recall"]:
            # The scored memory took everything in one write, so another is grown.
            counts = [n for n in _sizes(len(world.records) - 1) if _splits_no_list(world, n)]
            with bench.fresh(world) as growing:
                for done, size in enumerate([*counts, len(world.records)], start=1):
                    bench.progress(done, len(counts) + 1)
                    growing.memory.write(world.records[self._written : size])
                    self.wrote(growing, size)
        last = self._curve.get(str(len(world.records)), {}) if self._followed else {}
        return Measurement(
            metrics={"early_recall": last.get("first ten", Metric())},
            tables={"records written": self._curve} if self._curve else {},
            items=self._items,
        )

    def _ask(self, bench: Bench, before: int, size: int) -> None:
        first = first_records(bench.world, size)
        valid = (
            first.probes["recall"] if first.invented else _valid_probes(bench.world, first.records)
        )
        if not valid:
            return
        latest = {record.id for record in first.records[before:]}
        wanted = min(len(valid), MAX_QUESTIONS)
        groups = {
            "recall": [valid[number * len(valid) // wanted] for number in range(wanted)],
            "first ten": valid[:ENDS],
            "latest write": [p for p in valid if not latest.isdisjoint(p.records)][-ENDS:],
        }
        probes = tuple({probe.id: probe for group in groups.values() for probe in group}.values())
        replies = bench.about(evolve(first, probes={"recall": probes})).ask("recall")
        items = {
            probe.id: evolve(
                bench.item("retention", f"recall_at_{size}", probe, reply), variant=True
            )
            for probe, reply in zip(probes, replies, strict=True)
        }
        self._items += items.values()
        self._curve[str(size)] = {
            name: rate(items[probe.id].correct for probe in group) for name, group in groups.items()
        }


def _sizes(most: int) -> Iterator[int]:
    return takewhile(most.__ge__, (step * 10**power for power in count() for step in (1, 3)))


def _splits_no_list(world: World, size: int) -> bool:
    """A trained memory must get all of a key's values in one write."""
    begun = {record.key for record in world.records[:size]}
    return not any(record.adds and record.key in begun for record in world.records[size:])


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
