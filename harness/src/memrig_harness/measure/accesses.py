"""A reply's accesses as plain data, for items.jsonl, the report and `harness ask`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from memrig import Access

_BY_STEP = ("step", "weight", "measures")


def summary(access: Access) -> dict[str, Any]:
    fields = {
        "site": access.site,
        "step": access.step,
        "hop": access.hop,
        "status": access.status.value,
        "slot": access.top_slot,
        "weight": None if access.weights is None else round(float(access.weights.max()), 4),
        "key": None if access.key is None else str(access.key),
        "records": access.records or None,
        "forced": access.forced or None,
        "measures": {name: float(f"{x:.6g}") for name, x in access.measures.items()} or None,
    }
    return {name: value for name, value in fields.items() if value is not None}


def merge_steps(summaries: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Merges consecutive steps with the same address and reading into a run with a `last_step`."""

    def without_step(access: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in access.items() if name not in _BY_STEP}

    runs = []
    by_site = sorted(summaries, key=lambda access: (access["site"], access["hop"]))
    for shared, group in groupby(by_site, without_step):
        steps = [access["step"] for access in group]
        runs.append(shared | {"step": steps[0], "last_step": steps[-1]})
    return sorted(runs, key=lambda run: (run["step"], run["hop"]))


def format_access(run: Mapping[str, Any]) -> str:
    steps = f"step {run['step']}"
    if run["last_step"] != run["step"]:
        steps += f" to {run['last_step']}"
    parts = [run["site"]]
    if run["hop"]:
        parts.append(f"hop {run['hop'] + 1}")
    parts += [f"{name} {run[name]}" for name in ("slot", "key") if name in run]
    if run["status"] != "none" or not run.get("forced"):
        parts.append(run["status"])
    if run.get("forced"):
        parts.append("token forced")
    if records := run.get("records"):
        parts.append(", ".join(records) if len(records) <= 8 else f"{len(records)} records")
    return f"{steps}: {' · '.join(parts)}"
