"""Finding runs, checking that they can be paired, and pooling their seeds into rows."""

import json
import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from attrs import frozen

from memrig import InputError
from memrig.panels import Column, Metric
from memrig_harness.measure.stats import clustered_rate, successes
from memrig_harness.store.commit import WORK
from memrig_harness.store.folder import RESULTS, SUMMARIES, tidy
from memrig_harness.store.results import Results, read_results

DATA = Path(__file__).parents[1] / "data"
_ALIKE: dict[str, Callable[[Results], Any]] = {
    "model": lambda run: run.environment.model_fingerprint,
    "format": lambda run: run.config.format,
    "tokenizer or chat template": lambda run: run.environment.chat_fingerprint,
    "the scorer's version": lambda run: run.environment.scorer,
    "the template's date": lambda run: run.environment.chat_date,
    "offset": lambda run: run.config.offset,
    "shuffle": lambda run: run.config.shuffle,
    "world": lambda run: _world(run),
    "limit": lambda run: run.config.limit or "none",
    "max_new_tokens": lambda run: run.config.max_new_tokens,
}
"""What paired runs must share. None is not held against a run."""


@frozen
class RunGroup:
    """One mechanism with one set of settings: a row of a comparison."""

    label: str
    runs: Sequence[Results]
    """One for each seed, in order."""

    @property
    def tested(self) -> Sequence[Results]:
        """Those of a paired test. Shuffled seeds share some questions, and in other places."""
        return self.runs[:1] if self.runs[0].config.shuffle else self.runs

    def metric(self, column: Column) -> Metric:
        """n/a unless every seed has it. Other than a count, it is a mean, and so are its bounds."""
        metrics = [_figures(run).get(column.metric, Metric()) for run in self.runs]
        values = [metric.value for metric in metrics if metric.value is not None]
        if len(values) < len(metrics):
            return Metric()
        if len(metrics) == 1:
            return metrics[0]
        if self._adds_up(column):
            total = sum(metric.n for metric in metrics)
            return clustered_rate(sum(map(successes, metrics)), total, total)
        ends = [[metric.low for metric in metrics], [metric.high for metric in metrics]]
        low, high = (None if None in end else statistics.mean(end) for end in ends)  # type: ignore[type-var]
        return Metric(statistics.mean(values), metrics[0].n, low, high)

    def spread(self, column: Column) -> Metric:
        """The standard deviation between its seeds."""
        values = [_figures(run).get(column.metric, Metric()).value for run in self.runs]
        measured = [value for value in values if value is not None]
        if len(measured) < max(len(values), 2):
            return Metric()
        return Metric(statistics.stdev(measured), len(values))

    def outcomes(self, column: Column) -> list[int] | None:
        """How often each independent question was right. The controls are the same in all seeds."""
        marks = [run.correct.get(column.paired_on, "") for run in self.runs]
        if not all(marks):
            return None
        if self._adds_up(column):
            return [int(mark) for mark in "".join(marks)]
        marks = marks[: len(self.tested)]
        if len(set(map(len, marks))) > 1:
            return None
        return [question.count("1") for question in zip(*marks, strict=True)]

    def was_asked_like(self, other: "RunGroup", name: str) -> bool:
        """A panel may choose its questions by what a mechanism says."""
        return all(
            len(ours.correct[name]) == len(theirs.correct[name])
            and len({ours.questions.get(name), theirs.questions.get(name)} - {None}) < 2
            for ours, theirs in zip(self.runs, other.runs, strict=True)
        )

    def _adds_up(self, column: Column) -> bool:
        return column.new_per_seed and not self.runs[0].from_file


@cache
def shipped() -> Mapping[Path, Results]:
    """The project's own measurements, from `harness sweep benchmarks/all.toml`."""
    return {file: read_results(file) for file in sorted(DATA.glob("measured/*.json"))}


def shipped_like(results: Results) -> list[RunGroup]:
    """Those on this run's model and world, under the same scorer and token cap."""
    alike = {
        path: run
        for path, run in shipped().items()
        if all(read(run) == read(results) for read in _ALIKE.values())
    }
    return rows_of(alike)


def gather(places: Sequence[Path]) -> Mapping[Path, Results]:
    """Every run in or below these folders. With none, the project's own."""
    if not places:
        if runs := shipped():
            return runs
        raise InputError("name the folders of the runs to compare")
    files: list[Path] = []
    for place in places:
        if not place.exists():
            raise InputError(f"there is no folder {place}")
        for work in [*place.rglob(WORK)]:
            tidy(work.parent)
        below = [place] if place.is_file() else sorted(place.rglob(RESULTS))
        below = below or sorted(place.glob(SUMMARIES))
        unfinished = {WORK, ".draft"}
        finished = [file for file in below if file.exists() and unfinished.isdisjoint(file.parts)]
        if not finished:
            raise InputError(f"{place} holds no finished run")
        files += finished
    unique = {file.resolve(): file for file in files}
    return {file: read_results(file) for file in unique.values()}


def rows_of(runs: Mapping[Path, Results]) -> list[RunGroup]:
    """A row for each mechanism and setting. It refuses runs that cannot be paired."""
    groups: dict[str, dict[int, Path]] = defaultdict(dict)
    for path, run in runs.items():
        if not run.outcome.valid:
            raise InputError(f"{path} failed a check, so its figures must not be used")
    for what, read in _ALIKE.items():
        _require_alike(what, runs, read)
    for seed in {run.config.seed for run in runs.values()}:
        same_seed = {path: run for path, run in runs.items() if run.config.seed == seed}
        _require_alike("world's contents", same_seed, lambda run: run.environment.world_fingerprint)
    for name in {name for run in runs.values() for c in run.columns for name in c.depends_on}:
        _require_alike(name, runs, partial(panel_setting, name))
    for path, run in runs.items():
        # A setting that is unset may be one that an earlier release did not have.
        settings = {name: value for name, value in run.config.settings.items() if value is not None}
        seeds = groups[json.dumps([run.mechanism, settings, run.config.write_size], sort_keys=True)]
        if (first := seeds.setdefault(run.config.seed, path)) != path:
            raise InputError(f"{first} and {path} are the same mechanism, settings and seed")
    drawn = {next(iter(seeds.values())): sorted(seeds) for seeds in groups.values()}
    _require_alike("seeds, and so worlds", drawn, lambda seeds: seeds)
    rows: list[RunGroup] = []
    for seeds in groups.values():
        pooled = [runs[seeds[seed]] for seed in sorted(seeds)]
        earlier = sum(row.runs[0].label == pooled[0].label for row in rows)
        rows.append(RunGroup(pooled[0].label + (f" ({earlier + 1})" if earlier else ""), pooled))
    return rows


def by_world(runs: Mapping[Path, Results]) -> list[list[RunGroup]]:
    """Each world's rows. The worlds must share a model, a format and a scorer."""
    for what in ("model", "format", "tokenizer or chat template", "the scorer's version"):
        _require_alike(what, runs, _ALIKE[what])
    worlds: dict[object, dict[Path, Results]] = defaultdict(dict)
    for path, run in runs.items():
        worlds[_world(run), run.config.offset, run.config.limit][path] = run
    return [rows_of(world) for world in worlds.values()]


def _world(run: Results) -> str:
    contents = run.environment.world_file or run.environment.world_fingerprint
    return f"a file with contents {contents[:12]}" if run.from_file else run.config.world


def panel_setting(name: str, run: Results) -> Any:
    """None if none of the run's panels has it."""
    panels = run.config.panel_settings.values()
    return next((settings[name] for settings in panels if name in settings), None)


def _require_alike(what: str, runs: Mapping[Path, Any], read: Callable[[Any], Any]) -> None:
    recorded = [(path, run) for path, run in runs.items() if read(run) is not None]
    for path, run in recorded[1:]:
        first_path, first = recorded[0]
        if read(run) != read(first):
            shown = [
                f"{r.config.model} in {r.config.dtype}, weights {read(r)[:8]}"
                if what == "model"
                else str(read(r))[:40]
                for r in (first, run)
            ]
            raise InputError(
                f"cannot pair {first_path.parent} with {path.parent}: they differ in {what} "
                f"({shown[0]}; {shown[1]})"
            )


def _figures(run: Results) -> dict[str, Metric]:
    """Its metrics, and its costs in the same form."""
    cost = run.cost
    costs = {
        "parameters": cost.parameters,
        "saved_bytes": cost.saved_bytes,
        "write_seconds": cost.seconds.get("write"),
        "shared_seconds": cost.all_shared_seconds,
        "added_ms": None if cost.added_ms is None else round(cost.added_ms, 1) + 0.0,  # never -0
    }
    return {**run.metrics, **{name: Metric(value, 1) for name, value in costs.items()}}
