from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import attrs

from memrig import ABSTENTION, Reply, Status
from memrig.panels import Bench, Column, Finding, Measurement, Metric, Panel, Probe
from memrig_harness.measure import stages
from memrig_harness.measure.scoring import is_correct
from memrig_harness.measure.stats import rate
from memrig_harness.worlds.distance import (
    CAPACITY,
    DISTANCES,
    Episode,
    episodes,
    in_context,
    overflow,
)
from memrig_harness.worlds.people import REFUSALS

Asked = tuple[Probe, stages.Diagnosis]


class Distance(Panel):
    """Recall of facts that lie 16, 64 and 200 tokens back, and beyond a store's capacity."""

    columns = (
        *(Column(f"recall_{n}", f"Recall at {n}", headline="tokens back") for n in DISTANCES),
        Column("recall_beyond", "Recall beyond", headline="past a store's capacity"),
    )

    def measure(self, bench: Bench) -> Measurement:
        def count(text: str) -> int:
            return len(bench.memory.host.chat.tokenizer.encode(text, add_special_tokens=False))

        development, bound = bench.world.development, bench.memory.plugin.bounded_by
        short = episodes(bench.seed, count, development=development)
        with bench.fresh(in_context(short)) as told:
            ids = [probe.id for probe in told.world.probes["distance"]]
            from_context = dict(zip(ids, told.bare("distance"), strict=True))
        long = overflow(bench.seed, count, development=development)
        asked = [each for episode in short for each in _ask(bench, episode, {})]
        asked += _ask(bench, long, {bound: CAPACITY} if bound else {})
        rows: dict[str, list[Asked]] = defaultdict(list)
        for probe, each in asked:
            rows[each.item.details["row"]].append((probe, each))

        metrics: dict[str, Metric] = {}
        for distance in DISTANCES:
            metrics |= _at(str(distance), rows, from_context)
        size = f"with {bound}={CAPACITY}" if bound else "at full size, since it declares no bound"
        tokens = {row: [e.item.details["distance"] for _, e in own] for row, own in rows.items()}
        return Measurement(
            metrics=metrics | _beyond(rows["beyond"], bounded=bool(bound)),
            findings={"beyond": Finding(f"the long log was written {size}")},
            items=[item for row in rows.values() for _, each in row for item in each.items],
            details={
                "capacity": CAPACITY if bound else None,
                "tokens": {row: [min(each), max(each)] for row, each in tokens.items()},
                "causes": {row: stages.causes(e for _, e in each) for row, each in rows.items()},
            },
        )


def _ask(bench: Bench, episode: Episode, settings: Mapping[str, int]) -> Iterator[Asked]:
    with bench.fresh(episode.world, **settings) as own:
        own.memory.write(episode.world.records)
        asked = stages.diagnose(own, "distance", "distance")
    for probe, each in zip(episode.world.probes["distance"], asked, strict=True):
        where = {"row": episode.rows[probe.id], "distance": episode.tokens[probe.id]}
        item = attrs.evolve(each.item, details={**each.item.details, **where})
        yield probe, attrs.evolve(each, item=item)


def _at(
    row: str, rows: Mapping[str, Sequence[Asked]], from_context: Mapping[str, Reply]
) -> dict[str, Metric]:
    figures = stages.figures([each for _, each in rows[row]])
    del figures["read_accuracy_known_address"]
    off = (is_correct(each.item.details["bare_output"], probe) for probe, each in rows[row])
    told = (is_correct(from_context[probe.id].text, probe) for probe, _ in rows[row])
    return {f"{name}_{row}": figure for name, figure in figures.items()} | {
        f"recall_{row}": rate(each.item.correct for _, each in rows[row]),
        f"recall_{row}_off": rate(off),
        f"recall_{row}_in_context": rate(told),
        f"recall_{row}_reworded": rate(each.item.correct for _, each in rows[f"{row}_reworded"]),
    }


def _beyond(asked: Sequence[Asked], *, bounded: bool) -> dict[str, Metric]:
    statuses = [{access["status"] for access in e.item.details["accesses"]} for _, e in asked]
    return {
        "recall_beyond": rate(each.item.correct for _, each in asked),
        "abstention_beyond": rate(_abstains(each.item.output, probe) for probe, each in asked),
        "evicted_beyond": rate(Status.EVICTED in each for each in statuses)
        if bounded
        else Metric(),
    }


def _abstains(reply: str, probe: Probe) -> bool:
    values = (probe.answer, *probe.rivals)
    return is_correct(
        reply, attrs.evolve(probe, answer=ABSTENTION, aliases=REFUSALS, rivals=values)
    )
