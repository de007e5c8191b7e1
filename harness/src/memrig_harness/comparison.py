"""Runs side by side: checking that they can be paired, pooling their seeds, and the verdicts."""

import json
import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tomli
from attrs import frozen

from memrig import InputError
from memrig.errors import unknown
from memrig.panels import Metric
from memrig_harness.folder import RESULTS, SUMMARIES
from memrig_harness.results import Results, read_results
from memrig_harness.sheets import Cell, Sheet
from memrig_harness.stats import ALPHA, holm, p_differs, share

DATA = Path(__file__).parent / "data"
_ALIKE: dict[str, Callable[[Results], Any]] = {
    "model": lambda run: run.environment["model_fingerprint"],
    "tokenizer or chat template": lambda run: run.environment["chat_fingerprint"],
    "world": lambda run: run.config["world"],
    "limit": lambda run: run.config.get("limit") or "none",
    "max_new_tokens": lambda run: run.config.get("max_new_tokens"),
    "reasoning_tokens": lambda run: (
        run.config["panel_settings"].get("reasoning", {}).get("reasoning_tokens")
    ),
}
"""What paired runs must share. None is not held against a run."""
_COLUMNS = {
    "Knowledge": {
        "Recall": "recall",
        "Paraphrase": "paraphrase",
        "Composition": "composition",
        "With a trace": "reasoning_composition",
        "Hop 1 in trace": "reasoning_hop1",
        "Hop 2 in trace": "reasoning_hop2",
    },
    "Side effects": {
        "Control": "control_bank",
        "Interference": "interference_bank",
        "Substantive churn": "substantive_churn_bank",
        "Leakage": "leakage_bank",
        "Reasoning tokens": "reasoning_tokens",
        "Truncated traces": "reasoning_truncated",
        "Truncated replies": "truncated",
    },
    "Cost": {
        "Parameters": "parameters",
        "Dominant slots": "distinct_slots",
        "Saved bytes": "saved_bytes",
        "Write, s": "write_seconds",
        "Shared training, s": "shared_seconds",
        "Added ms a token": "added_ms",
    },
}
_MACHINE = ("device", "hardware", "threads")
_POOLED = (
    " They leave out the spread between seeds, and for controls they are one seed's mean width."
)
_PAIRED = {
    "Recall": "recall",
    "Paraphrase": "paraphrase",
    "Composition": "composition",
    "Control": "control_bank",
}
_DRAWN_ANEW = {*_COLUMNS["Knowledge"].values(), "reasoning_truncated"}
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
        if name in _DRAWN_ANEW:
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
        return list((marks.ravel() if name in _DRAWN_ANEW else marks.sum(0)).tolist())


def gather(places: Sequence[Path]) -> dict[Path, Results]:
    """Every run in or below these folders. With none, the project's own."""
    files: list[Path] = []
    for place in places:
        if not place.exists():
            raise InputError(f"there is no folder {place}")
        below = [place] if place.is_file() else sorted(place.rglob(RESULTS))
        below = below or sorted(place.glob(SUMMARIES))
        if not (found := [each for each in below if ".draft" not in each.parts]):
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
    for name in _PAIRED.values():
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


def sheets(rows: Sequence[Row], against: str | None = None) -> list[Sheet]:
    first = rows[0].runs[0]
    seeds = ", ".join(str(run.config["seed"]) for run in rows[0].runs)
    note = f"{first.config['model']}, {first.config['world']} world, seeds: {seeds}."
    note += " Brackets are 95% intervals."
    note += " * Told which records answer each question." * any("*" in r.label for r in rows)
    note += _POOLED * (len(rows[0].runs) > 1)
    runs = [run for row in rows for run in row.runs]
    sources = {pair for run in runs for pair in run.environment.get("source", {}).items()}
    note += " The runs were made by different code." * (len(sources) > len(dict(sources)))
    machines = {tuple(str(run.environment.get(name)) for name in _MACHINE) for run in runs}
    notes = {
        "Knowledge": note,
        "Cost": "The times come from different machines." * (len(machines) > 1),
    }
    found: list[Sheet] = []
    for title, columns in _COLUMNS.items():
        body = [[row.metric(name) for name in columns.values()] for row in rows]
        sizes = [max(each.n for each in column) for column in zip(*body, strict=True)]
        heads = [
            f"{c} (n={n})" if n and title != "Cost" else c
            for c, n in zip(columns, sizes, strict=True)
        ]
        cells: list[Sequence[Cell]] = [[r.label, *own] for r, own in zip(rows, body, strict=True)]
        found.append(Sheet(title, ["Mechanism", *heads], cells, notes.get(title, "")))
    return found + ([_verdicts(rows, against)] if len(rows) > 1 or against else [])


def reported() -> Sheet:
    entries = tomli.loads((DATA / "reported.toml").read_text(encoding="utf-8"))
    return Sheet(
        "Reported elsewhere",
        ["System", "Measure", "Reported", "Source"],
        [
            [system["name"], measure, text, entries["sources"][system["source"]]]
            for system in entries["systems"]
            for measure, text in system["figures"].items()
        ],
        "Not measured by memrig. Models, worlds and scorers differ, so nothing is paired.",
    )


def _verdicts(rows: Sequence[Row], against: str | None) -> Sheet:
    named = {row.label.replace("*", ""): row for row in rows}
    if against and against.replace("*", "") not in named:
        raise unknown("row", against, named)
    base = named[against.replace("*", "")] if against else named.get("none", rows[0])
    others = [row for row in rows if row is not base]
    columns = [_column(base, others, name) for name in _PAIRED.values()]
    return Sheet(
        f"Against {base.label}",
        ["Mechanism", *_PAIRED],
        [[row.label, *cells] for row, *cells in zip(others, *columns, strict=True)],
        "Exact sign tests on the same questions, with Holm's correction down each column.",
    )


def _column(base: Row, others: Sequence[Row], name: str) -> list[str]:
    theirs, tests = base.outcomes(name), {}
    for index, row in enumerate(others):
        if theirs and (ours := row.outcomes(name)):
            gaps = np.subtract(ours, theirs)
            change = gaps.sum() / sum(len(run.correct[name]) for run in row.runs)
            leading = (gaps > 0).sum() > (gaps < 0).sum()
            tests[index] = change, leading, p_differs((gaps > 0).tolist(), (gaps < 0).tolist())
    cells = ["n/a"] * len(others)
    corrected = holm([p for _, _, p in tests.values()])
    for (index, (change, leading, _)), p in zip(tests.items(), corrected, strict=True):
        word = "within noise" if p >= ALPHA else "higher" if leading else "lower"
        cells[index] = f"{word} ({change:+.2f}, p = {p:.2g})"
    return cells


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
