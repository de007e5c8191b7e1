"""Putting what the stages of a run measured into one `Results`. No panel is known by name."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from attrs import evolve, frozen

from memrig import MechanismError
from memrig.panels import Column, Finding, Item, Measurement, Panel, World
from memrig_harness.measure.columns import TRUNCATED, declared_columns
from memrig_harness.measure.score import scores, why_no_score
from memrig_harness.measure.stats import marks_of, rate
from memrig_harness.store.results import (
    Cost,
    Details,
    Environment,
    Inputs,
    Outcome,
    RecordedConfig,
    Results,
    Verdict,
)

T = TypeVar("T")


@frozen
class PanelResult:
    name: str
    panel: Panel
    measurement: Measurement
    world: World

    @property
    def columns(self) -> list[Column]:
        metrics = self.measurement.metrics
        if (declared := declared_columns(self.name, self.panel, metrics)) is not None:
            return [evolve(c, paired_on=c.paired_on and self._key(c.paired_on)) for c in declared]
        columns = {name: Column(name, name, self.name, headline="") for name in metrics}
        for name in dict.fromkeys(item.set for item in self.measurement.items if not item.variant):
            without_metric = Column("", f"{self.name}: {name}", self.name)
            columns[name] = evolve(
                columns.get(name, without_metric), paired_on=f"{self.name}/{name}"
            )
        return list(columns.values())

    @property
    def paired_sets(self) -> dict[str, list[Item]]:
        """If it pairs anything: those sets, and any other that it asked in the usual way."""
        wanted, sets = {column.paired_on for column in self.columns} - {""}, defaultdict(list)
        for item in self.measurement.items if wanted else ():
            key = f"{self.name}/{item.set}"
            key = key if key in wanted else self._key(item.set)
            if key in wanted or not item.variant:
                sets[key].append(item)
        return sets

    def _key(self, name: str) -> str:
        """A set of the world goes by its bare name only in the panel whose metric it names."""
        borrowed = name in self.world.probes and not name.startswith(
            tuple(self.measurement.metrics)
        )
        return f"{self.name}/{name}" if borrowed else name


def assemble(
    mechanism: str,
    world: World,
    panels: Sequence[PanelResult],
    stages: Sequence[Measurement],
    *,
    config: RecordedConfig,
    environment: Environment,
    cost: Cost,
    details: Details,
    inputs: Inputs,
    uses_gold: bool,
) -> Results:
    """`stages` are what the run itself measured and checked."""
    measurements = [panel.measurement for panel in panels]
    parts = [*measurements, _decoding(item for m in measurements for item in m.items), *stages]
    checks = {name: check for part in parts for name, check in part.checks.items()}
    findings = {"world": Finding(" ".join(world.notes))} if world.notes else {}
    findings |= {name: finding for part in parts for name, finding in part.findings.items()}
    verdict = " ".join(m.summary for m in measurements if m.summary)
    sets = _merged("set", (panel.paired_sets for panel in panels))
    metrics = _merged("metric", (part.metrics for part in parts))
    overall = scores(metrics)
    columns = [*overall, *(column for panel in panels for column in panel.columns), TRUNCATED]
    metrics = {column.metric: metric for column, metric in overall.items()} | metrics
    if reason := why_no_score(metrics):
        findings.setdefault("score", reason)
    return Results(
        mechanism=mechanism,
        config=config,
        environment=environment,
        cost=evolve(cost, measured={k: v for m in measurements for k, v in m.cost.items()}),
        outcome=Outcome(
            valid=all(check.passed is not False for check in checks.values()),
            uses_gold=uses_gold,
            verdict=Verdict(None, verdict, within_rules=False),
            checks=checks,
            findings=findings,
        ),
        inputs=inputs,
        metrics=metrics,
        tables=_merged("table", (part.tables for part in parts)),
        columns=columns,
        correct={name: marks_of(items) for name, items in sets.items()},
        questions={name: _digest(items) for name, items in sets.items()},
        details=evolve(
            details, panels={p.name: p.measurement.details for p in panels if p.measurement.details}
        ),
    )


def _decoding(items: Iterable[Item]) -> Measurement:
    """How often the token cap, or a near-tie between two tokens, may have decided a reply."""
    usual = (item for item in items if item.details.get("gate") == 1 and not item.variant)
    asked = {(item.set, item.id): item for item in usual}.values()
    return Measurement(
        metrics={
            "truncated": rate(item.truncated for item in asked),
            "near_ties": rate(item.near_tie for item in asked),
        }
    )


def _digest(items: Sequence[Item]) -> str:
    asked = json.dumps([(str(item.id), str(item.prompt)) for item in items])
    return hashlib.sha256(asked.encode()).hexdigest()[:16]


def _merged(kind: str, parts: Iterable[Mapping[str, T]]) -> dict[str, T]:
    merged: dict[str, T] = {}
    for part in parts:
        if repeated := merged.keys() & part.keys():
            raise MechanismError(f"two panels both report {min(repeated)!r}; rename one's {kind}")
        merged |= part
    return merged
