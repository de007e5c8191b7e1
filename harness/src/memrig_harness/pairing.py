"""Finding runs, checking that they can be paired, and pooling their seeds into rows."""

import json
import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from attrs import frozen

from memrig import InputError
from memrig.panels import Metric
from memrig_harness.commit import WORK
from memrig_harness.folder import RESULTS, SUMMARIES, tidy
from memrig_harness.results import Results, read_results
from memrig_harness.stats import share

DATA = Path(__file__).parent / "data"
_ALIKE: dict[str, Callable[[Results], Any]] = {
    "model": lambda run: run.environment["model_fingerprint"],
    "tokenizer or chat template": lambda run: run.environment["chat_fingerprint"],
    "the scorer's version": lambda run: run.scorer,
    "the template's date": lambda run: run.environment.get("chat_date"),
    "world": lambda run: (
        f"a file with contents {run.environment['world_fingerprint'][:12]}"
        if run.from_file
        else run.config["world"]
    ),
    "limit": lambda run: run.config.get("limit") or "none",
    "max_new_tokens": lambda run: run.config.get("max_new_tokens"),
    "reasoning_tokens": lambda run: (
        run.config["panel_settings"].get("reasoning", {}).get("reasoning_tokens")
    ),
}
"""What paired runs must share. None is not held against a run."""
_DRAWN_ANEW = {
    *("recall", "paraphrase", "composition"),
    *(f"reasoning_{name}" for name in ("composition", "hop1", "hop2", "truncated")),
}
"""The rates whose questions each seed invents for itself, so that their counts add up."""


@frozen
class Row:
    label: str
    runs: Sequence[Results]
    """One for each seed, in order."""

    def metric(self, name: str) -> Metric:
        """n/a unless every seed has it. Other than a count, it is a mean, and so are its bounds."""
        found = [_metrics(run).get(name, Metric()) for run in self.runs]
        values = [each.value for each in found if each.value is not None]
        if len(found) == 1 or len(values) < len(found):
            return found[0] if values == [found[0].value] * len(found) else Metric()
        if self._adds_up(name):
            total = sum(each.n for each in found)
            count = sum(round(value * each.n) for value, each in zip(values, found, strict=True))
            return share(count, total, total)
        ends = [[each.low for each in found], [each.high for each in found]]
        low, high = (None if None in own else statistics.mean(own) for own in ends)  # type: ignore[type-var]
        return Metric(statistics.mean(values), found[0].n, low, high)

    def outcomes(self, name: str) -> list[int] | None:
        """How often each independent question was right. The controls are the same in all seeds."""
        if not all(run.correct.get(name) for run in self.runs):
            return None
        marks = np.array([[int(mark) for mark in run.correct[name]] for run in self.runs])
        return list((marks.ravel() if self._adds_up(name) else marks.sum(0)).tolist())

    def _adds_up(self, name: str) -> bool:
        return name in _DRAWN_ANEW and not self.runs[0].from_file


def gather(places: Sequence[Path]) -> dict[Path, Results]:
    """Every run in or below these folders. With none, the project's own."""
    files: list[Path] = []
    for place in places:
        if not place.exists():
            raise InputError(f"there is no folder {place}")
        for work in [*place.rglob(WORK)]:
            tidy(work.parent)
        below = [place] if place.is_file() else sorted(place.rglob(RESULTS))
        below = below or sorted(place.glob(SUMMARIES))
        unfinished = {WORK, ".draft"}
        if not (found := [e for e in below if e.exists() and unfinished.isdisjoint(e.parts)]):
            raise InputError(f"{place} holds no finished run")
        files += found
    unique = {file.resolve(): file for file in files or sorted(DATA.glob("measured/*.json"))}
    if not unique:
        raise InputError("name the folders of the runs to compare")
    return {file: read_results(file) for file in unique.values()}


def rows_of(runs: Mapping[Path, Results]) -> list[Row]:
    """A row for each mechanism and setting. It refuses runs that cannot be paired."""
    groups: dict[str, dict[int, Path]] = defaultdict(dict)
    for path, run in runs.items():
        if not run.outcome.valid:
            raise InputError(f"{path} failed a check, so its figures must not be used")
    for what, read in _ALIKE.items():
        _require_alike(what, runs, read)
    for seed in {run.config["seed"] for run in runs.values()}:
        own = {path: run for path, run in runs.items() if run.config["seed"] == seed}
        _require_alike("world's contents", own, lambda run: run.environment["world_fingerprint"])
    for name in {name for run in runs.values() for name in run.correct}:
        asked = {path: len(run.correct.get(name, "")) or None for path, run in runs.items()}
        _require_alike(f"the number of {name} questions", asked, lambda count: count)
    for path, run in runs.items():
        seeds = groups[json.dumps([run.mechanism, run.config["settings"]], sort_keys=True)]
        if (first := seeds.setdefault(run.config["seed"], path)) != path:
            raise InputError(f"{first} and {path} are the same mechanism, settings and seed")
    drawn = {next(iter(seeds.values())): sorted(seeds) for seeds in groups.values()}
    _require_alike("seeds, and so worlds", drawn, lambda seeds: seeds)
    rows: list[Row] = []
    for seeds in groups.values():
        pooled = [runs[seeds[seed]] for seed in sorted(seeds)]
        earlier = sum(row.runs[0].label == pooled[0].label for row in rows)
        rows.append(Row(pooled[0].label + (f" ({earlier + 1})" if earlier else ""), pooled))
    return rows


def _require_alike(what: str, runs: Mapping[Path, Any], read: Callable[[Any], Any]) -> None:
    found = [(path, run, own) for path, run in runs.items() if (own := read(run)) is not None]
    for path, run, own in found[1:]:
        if own != found[0][2]:
            pair = [found[0][1], run]
            shown = [
                f"{each.config['model']} in {each.config.get('dtype')}, weights {read(each)[:8]}"
                if what == "model"
                else str(read(each))[:40]
                for each in pair
            ]
            raise InputError(
                f"cannot pair {found[0][0].parent} with {path.parent}: they differ in {what} "
                f"({shown[0]}; {shown[1]})"
            )


def _metrics(run: Results) -> dict[str, Metric]:
    cost, added = run.cost, run.cost.get("added_seconds_per_token")
    own = {
        "parameters": cost.get("parameters"),
        "saved_bytes": cost.get("saved_bytes"),
        "write_seconds": cost["seconds"].get("write"),
        "shared_seconds": sum(cost["shared_seconds"].values()),
        "added_ms": None if added is None else round(1e3 * added, 1),
    }
    return {**run.metrics, **{name: Metric(value, 1) for name, value in own.items()}}
