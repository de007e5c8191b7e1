"""A reply's accesses as plain data, for items.jsonl, the report and `harness ask`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from memrig import Access


def summary(access: Access) -> dict[str, Any]:
    found = {
        "site": access.site,
        "step": access.step,
        "hop": access.hop,
        "status": access.status.value,
        "slot": access.top_slot,
        "weight": None if access.weights is None else round(float(access.weights.max()), 4),
        "key": None if access.key is None else str(access.key),
        "records": access.records or None,
        "forced": access.forced or None,
    }
    return {name: value for name, value in found.items() if value is not None}


def runs_of(summaries: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Neighbouring steps with the same address and reading as one, with its `last_step`."""

    def what(access: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in access.items() if name not in ("step", "weight")}

    runs = []
    for same, own in groupby(sorted(summaries, key=lambda each: (each["site"], each["hop"])), what):
        steps = [each["step"] for each in own]
        runs.append(same | {"step": steps[0], "last_step": steps[-1]})
    return sorted(runs, key=lambda each: (each["step"], each["hop"]))


def described(run: Mapping[str, Any]) -> str:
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
