from collections import defaultdict

import attrs

from memrig import ABSTENTION, Status
from memrig.panels import Bench, Finding, Measurement, Metric, Panel, Probe
from memrig_harness import stages
from memrig_harness.scoring import is_correct
from memrig_harness.stats import rate
from memrig_harness.worlds.distance import (
    CAPACITY,
    DISTANCES,
    Episode,
    episodes,
    in_context,
    overflow,
)
from memrig_harness.worlds.people import REFUSALS


class Distance(Panel):
    """Recall of facts that lie 16, 64 and 200 tokens back, and beyond a store's capacity."""

    def measure(self, bench: Bench) -> Measurement:
        def count(text: str) -> int:
            return len(bench.memory.host.chat.tokenizer.encode(text, add_special_tokens=False))

        development = bench.world.development
        bound = bench.memory.plugin.bounded_by
        cramped = {bound: CAPACITY} if bound else {}
        short = episodes(bench.seed, count, development=development)
        logs: list[tuple[Episode, dict[str, int]]] = [(each, {}) for each in short]
        logs.append((overflow(bench.seed, count, development=development), cramped))
        with bench.fresh(in_context(short)) as told:
            ids = [probe.id for probe in told.world.probes["distance"]]
            from_context = dict(zip(ids, told.bare("distance"), strict=True))
        rows: dict[str, list[tuple[Probe, stages.Staged]]] = defaultdict(list)
        tokens: dict[str, list[int]] = defaultdict(list)
        for episode, settings in logs:
            with bench.fresh(episode.world, **settings) as own:
                own.memory.write(episode.world.records)
                asked = stages.staged(own, "distance", "distance")
            for probe, each in zip(episode.world.probes["distance"], asked, strict=True):
                row, distance = episode.rows[probe.id], episode.tokens[probe.id]
                details = {**each.item.details, "row": row, "distance": distance}
                item = attrs.evolve(each.item, details=details)
                rows[row].append((probe, attrs.evolve(each, item=item)))
                tokens[row].append(distance)

        metrics: dict[str, Metric] = {}
        for row in map(str, DISTANCES):
            figures = stages.figures([each for _, each in rows[row]])
            del figures["read_accuracy_known_address"]
            metrics |= {f"{name}_{row}": figure for name, figure in figures.items()}
            metrics |= {
                f"recall_{row}": rate(each.item.correct for _, each in rows[row]),
                f"recall_{row}_off": rate(
                    is_correct(each.item.details["bare_output"], probe) for probe, each in rows[row]
                ),
                f"recall_{row}_in_context": rate(
                    is_correct(from_context[probe.id].text, probe) for probe, _ in rows[row]
                ),
                f"recall_{row}_reworded": rate(e.item.correct for _, e in rows[f"{row}_reworded"]),
            }
        beyond = [(probe, each.item) for probe, each in rows["beyond"]]
        metrics |= {
            "recall_beyond": rate(item.correct for _, item in beyond),
            "abstention_beyond": rate(_abstains(item.output, probe) for probe, item in beyond),
            "evicted_beyond": rate(
                any(access["status"] == Status.EVICTED for access in item.details["accesses"])
                for _, item in (beyond if cramped else ())
            ),
        }
        size = (
            f"with {bound}={CAPACITY}" if bound else "at its usual size, since it declares no bound"
        )
        return Measurement(
            metrics=metrics,
            findings={"beyond": Finding(f"the long log was written {size}")},
            items=[item for row in rows.values() for _, each in row for item in each.items],
            details={
                "capacity": CAPACITY if bound else None,
                "tokens": {row: [min(each), max(each)] for row, each in tokens.items()},
                "causes": {row: stages.causes(e for _, e in each) for row, each in rows.items()},
            },
        )


def _abstains(reply: str, probe: Probe) -> bool:
    values = (probe.answer, *probe.rivals)
    return is_correct(
        reply, attrs.evolve(probe, answer=ABSTENTION, aliases=REFUSALS, rivals=values)
    )
