"""Putting what the stages of a run measured into one `Results`. No panel is known by name."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from attrs import evolve, frozen

from memrig import MechanismError
from memrig.panels import SIDE_EFFECTS, Column, Finding, Item, Measurement, World
from memrig_harness.measure.stats import by_case, rate
from memrig_harness.store.results import (
    Cost,
    Details,
    Environment,
    Outcome,
    RecordedConfig,
    Results,
    Verdict,
)

T = TypeVar("T")
_TRUNCATED = Column("truncated", "Truncated replies", SIDE_EFFECTS)


@frozen
class PanelResult:
    name: str
    measurement: Measurement
    declared: Sequence[Column] | None
    """The panel's `columns`."""

    @property
    def columns(self) -> list[Column]:
        metrics = self.measurement.metrics
        if self.declared is not None:
            measured = (c for c in self.declared if c.metric in metrics)
            return [evolve(column, table=column.table or self.name) for column in measured]
        columns = {name: Column(name, name, self.name, headline="") for name in metrics}
        for key in self.paired_sets:
            name = key.partition("/")[2]
            unmatched = Column("", f"{self.name}: {name}", self.name)
            columns[name] = evolve(columns.get(name, unmatched), paired_on=key)
        return list(columns.values())

    @property
    def paired_sets(self) -> dict[str, list[Item]]:
        """Unless it declares its columns, a set's name has the panel's before it."""
        wanted = {column.paired_on for column in self.declared or ()} - {""}
        if self.declared is not None and not wanted:
            return {}
        prefix = f"{self.name}/" if self.declared is None else ""
        sets = defaultdict(list)
        for item in self.measurement.items:
            if item.set in wanted or not item.variant:
                sets[prefix + item.set].append(item)
        return sets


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
        metrics=_merged("metric", (part.metrics for part in parts)),
        tables=_merged("table", (part.tables for part in parts)),
        columns=[*(column for panel in panels for column in panel.columns), _TRUNCATED],
        correct={name: "".join("01"[right] for right in by_case(s)) for name, s in sets.items()},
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
    asked = json.dumps([(item.id, item.prompt) for item in items])
    return hashlib.sha256(asked.encode()).hexdigest()[:16]


def _merged(kind: str, parts: Iterable[Mapping[str, T]]) -> dict[str, T]:
    merged: dict[str, T] = {}
    for part in parts:
        if repeated := merged.keys() & part.keys():
            raise MechanismError(f"two panels both report {min(repeated)!r}; rename one's {kind}")
        merged |= part
    return merged
