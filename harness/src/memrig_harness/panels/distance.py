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
        with bench.fresh(in_context(short)) as prompted:
            ids = [probe.id for probe in prompted.world.probes["distance"]]
            from_context = dict(zip(ids, prompted.bare("distance"), strict=True))
        long = overflow(bench.seed, count, development=development)
        asked = [pair for episode in short for pair in _ask(bench, episode, {})]
        asked += _ask(bench, long, {bound: CAPACITY} if bound else {})
        rows: dict[str, list[Asked]] = defaultdict(list)
        for probe, diagnosis in asked:
            rows[diagnosis.item.details["row"]].append((probe, diagnosis))

        metrics: dict[str, Metric] = {}
        for distance in DISTANCES:
            metrics |= _metrics_at(str(distance), rows, from_context)
        size = f"with {bound}={CAPACITY}" if bound else "at full size, since it declares no bound"
        tokens = {
            row: [d.item.details["distance"] for _, d in pairs] for row, pairs in rows.items()
        }
        return Measurement(
            metrics=metrics | _metrics_beyond(rows["beyond"], bounded=bool(bound)),
            findings={"beyond": Finding(f"the long log was written {size}")},
            items=[item for row in rows.values() for _, d in row for item in d.items],
            details={
                "capacity": CAPACITY if bound else None,
                "tokens": {row: [min(counts), max(counts)] for row, counts in tokens.items()},
                "causes": {row: stages.causes(d for _, d in pairs) for row, pairs in rows.items()},
            },
        )


def _ask(bench: Bench, episode: Episode, settings: Mapping[str, int]) -> Iterator[Asked]:
    with bench.fresh(episode.world, **settings) as fresh:
        fresh.memory.write(episode.world.records)
        asked = stages.diagnose(fresh, "distance", "distance")
    for probe, diagnosis in zip(episode.world.probes["distance"], asked, strict=True):
        where = {"row": episode.rows[probe.id], "distance": episode.tokens[probe.id]}
        item = attrs.evolve(diagnosis.item, details={**diagnosis.item.details, **where})
        yield probe, attrs.evolve(diagnosis, item=item)


def _metrics_at(
    row: str, rows: Mapping[str, Sequence[Asked]], from_context: Mapping[str, Reply]
) -> dict[str, Metric]:
    figures = stages.figures([d for _, d in rows[row]])
    del figures["read_accuracy_known_address"]
    off = (is_correct(d.item.details["bare_output"], probe) for probe, d in rows[row])
    prompted = (is_correct(from_context[probe.id].text, probe) for probe, _ in rows[row])
    return {f"{name}_{row}": figure for name, figure in figures.items()} | {
        f"recall_{row}": rate(d.item.correct for _, d in rows[row]),
        f"recall_{row}_off": rate(off),
        f"recall_{row}_in_context": rate(prompted),
        f"recall_{row}_reworded": rate(d.item.correct for _, d in rows[f"{row}_reworded"]),
    }


def _metrics_beyond(asked: Sequence[Asked], *, bounded: bool) -> dict[str, Metric]:
    statuses = [{access["status"] for access in d.item.details["accesses"]} for _, d in asked]
    return {
        "recall_beyond": rate(d.item.correct for _, d in asked),
        "abstention_beyond": rate(_abstains(d.item.output, probe) for probe, d in asked),
        "evicted_beyond": rate(Status.EVICTED in seen for seen in statuses)
        if bounded
        else Metric(),
    }


def _abstains(reply: str, probe: Probe) -> bool:
    values = (probe.answer, *probe.rivals)
    return is_correct(
        reply, attrs.evolve(probe, answer=ABSTENTION, aliases=REFUSALS, rivals=values)
    )
