"""Putting what the stages of a run measured into one `Results`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import attrs

from memrig import MechanismError, Memory
from memrig.panels import Finding, Item, Measurement, World
from memrig_harness.config import Job
from memrig_harness.environment import environment
from memrig_harness.results import Outcome, Results
from memrig_harness.stats import by_case, rate
from memrig_harness.verdict import judge

T = TypeVar("T")


@attrs.frozen(kw_only=True)
class Portrait:
    """What is recorded of a memory while it is still attached."""

    settings: Mapping[str, Any]
    environment: Mapping[str, Any]
    diagnostics: Mapping[str, Any]
    parameters: int
    uses_gold: bool

    @classmethod
    def of(cls, memory: Memory, job: Job, world: World) -> "Portrait":
        sites = {"sites": [str(site) for site in memory.sites]}
        return cls(
            settings=memory.settings,
            environment=environment(memory, job.config, world) | sites,
            diagnostics=memory.diagnostics(),
            parameters=sum(parameter.numel() for parameter in memory.parameters()),
            uses_gold=memory.plugin.uses_gold,
        )


def assemble(
    job: Job,
    world: World,
    portrait: Portrait,
    *,
    panels: Mapping[str, Measurement],
    stages: Sequence[Measurement],
    epochs: Sequence[Mapping[str, Any]],
    cost: Mapping[str, Any],
) -> Results:
    """`stages` are what the run itself measured and checked."""
    items = [item for each in panels.values() for item in each.items]
    parts = [*panels.values(), _decoding(items), *stages]
    metrics = _merged(each.metrics for each in parts)
    checks = {name: check for each in parts for name, check in each.checks.items()}
    findings = {"world": Finding(" ".join(world.notes))} if world.notes else {}
    findings |= {name: finding for each in parts for name, finding in each.findings.items()}
    # GOAL_6 asks for addresses that are learned, from its own examples and nothing else.
    learned = bool(epochs) and not (cost["shared_seconds"] or portrait.uses_gold)
    own_world = job.config.world == "default" and job.config.limit is None
    verdict = judge(metrics, findings, within_rules=learned and own_world)
    if job.config.protocol and (job.overrides or not job.preset):
        changed = ", ".join(job.overrides) or "no preset"
        verdict = attrs.evolve(verdict, text=f"Off-protocol ({changed}). {verdict.text}")
    return Results(
        mechanism=job.mechanism,
        config=job.described | {"settings": portrait.settings},
        environment=portrait.environment,
        cost={"parameters": portrait.parameters, **cost}
        | {name: value for each in panels.values() for name, value in each.cost.items()},
        outcome=Outcome(
            valid=all(check.passed is not False for check in checks.values()),
            uses_gold=portrait.uses_gold,
            verdict=verdict,
            checks=checks,
            findings=findings,
        ),
        metrics=metrics,
        tables=_merged(each.tables for each in parts),
        correct=_marks(items),
        details={
            "training": epochs,
            "mechanism": portrait.diagnostics,
            "panels": {name: each.details for name, each in panels.items() if each.details},
        },
    )


def _decoding(items: Sequence[Item]) -> Measurement:
    """How often the token cap, or a near-tie between two tokens, may have decided a reply."""
    scored = {(item.set, item.id): item for item in items if item.details.get("gate") == 1}
    asked = [
        item
        for item in scored.values()
        if not item.set.endswith(("_known_address", "_integer", "_trace"))
        and item.panel != "retention"
    ]
    return Measurement(
        metrics={
            "truncated": rate(item.truncated for item in asked),
            "near_ties": rate(item.near_tie for item in asked),
        }
    )


def _marks(items: Sequence[Item]) -> dict[str, str]:
    sets = defaultdict(list)
    for item in items:
        if item.panel in ("recall", "composition", "interference", "reasoning"):
            sets[item.set].append(item)
    return {name: "".join("01"[passed] for passed in by_case(own)) for name, own in sets.items()}


def _merged(parts: Iterable[Mapping[str, T]]) -> dict[str, T]:
    merged: dict[str, T] = {}
    for part in parts:
        if repeated := merged.keys() & part.keys():
            raise MechanismError(f"two panels both report {min(repeated)!r}; rename one's metric")
        merged |= part
    return merged
