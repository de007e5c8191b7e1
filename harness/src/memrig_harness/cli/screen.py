"""What `harness run` prints when it ends: one screen, and with --verbose every figure before it."""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

from rich.cells import cell_len, set_cell_size
from rich.console import Console

from memrig.panels import Item, Metric
from memrig_harness.cli.display import say, show_table, show_tables
from memrig_harness.report import summary
from memrig_harness.report.numbers import amount, counts, figure
from memrig_harness.report.pairing import RunGroup
from memrig_harness.report.tables import TextTable, printable
from memrig_harness.store.folder import REPORT, FinishedRun
from memrig_harness.store.results import Cost, Results

LINES = 30
NARROWEST, WIDEST = 60, 100
MORE = "It has every figure, and --verbose prints them."


def show_summary(runs: Mapping[Path, FinishedRun]) -> None:
    width = min(max(Console().width, NARROWEST), WIDEST)
    lines = _several(runs, width) if len(runs) > 1 else _single(*next(iter(runs.items())), width)
    say("\n".join(lines))


def _single(path: Path, run: FinishedRun, width: int) -> list[str]:
    """What does not fit goes in this order: examples, figures, then the verdict's end."""
    shown = summary.summarise(run)
    title = _wrapped(f"{run.results.label} on {shown.setup}", width)[:2]
    ending = [*_wrapped(f"Cost: {shown.cost}.", width), printable(f"Report: {path / REPORT}"), MORE]
    room = LINES - len(title) - len(ending) - 1
    verdict = [line for paragraph in shown.verdict for line in _wrapped(paragraph, width)]
    table = _aligned(shown.figures, width) if shown.figures.rows else []
    verdict = _block(verdict, room - min(len(table) + 1, room // 2))
    table = _block(table, room - len(verdict))
    spare = (room - len(verdict) - len(table) - 2) // 2
    examples = [line for pair in shown.examples[: max(spare, 0)] for line in _example(*pair, width)]
    examples = ["", "Typical replies", *examples] if examples else []
    return [*title, *verdict, *table, *examples, "", *ending]


def _several(runs: Mapping[Path, FinishedRun], width: int) -> list[str]:
    all_results = [run.results for run in runs.values()]
    table = summary.side_by_side([RunGroup(results.label, [results]) for results in all_results])
    title = _wrapped(summary.setup(all_results[0]), width)[:2]
    folders = [str(path) for path in runs]
    ending = _wrapped(f"Each has a {REPORT}, in {', '.join(folders)}.", width)[:4]
    ending.append("`harness compare` on them gives intervals, tests and costs.")
    if any(results.outcome.uses_gold for results in all_results):
        ending.insert(0, f"* {summary.GOLD_NOTE}")
    room = LINES - len(title) - len(ending) - 1
    figures = _block(_aligned(table, width), room)
    verdicts = [
        line
        for results in all_results
        for paragraph in results.outcome.verdict.text.splitlines()[:1]
        for line in _wrapped(f"{results.label}: {paragraph}", width)
    ]
    fits = verdicts and len(verdicts) < room - len(figures)
    return [*title, *figures, *(["", *verdicts] if fits else []), "", *ending]


def _block(lines: Sequence[str], room: int) -> list[str]:
    """After a blank line, and cut to `room` lines in all."""
    if len(lines) >= room:
        lines = [*lines[: room - 2], "…"]
    return ["", *lines] if lines else []


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(printable(text), width, break_on_hyphens=False)


def _aligned(table: TextTable, width: int) -> list[str]:
    """A figure is shown whole or not at all. A last column of words is cut to fit."""
    rows = [[printable(cell) for cell in row] for row in (table.columns, *table.texts)]
    rows = [[_clipped(label, width // 3), *cells] for label, *cells in rows]
    sizes = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    ends = list(accumulate(size + 2 for size in sizes))
    if not table.columns[-1] and len(sizes) > 1:
        spare = width - ends[-2]
        for row in rows:
            row[-1] = _clipped(row[-1], spare) if spare > 12 else ""
    elif ends[-1] - 2 > width:
        fitting = sum(end < width for end in ends)
        rows = [[*row[:fitting], "…"] for row in rows]
    return ["  ".join(map(set_cell_size, row, sizes)).rstrip() for row in rows]


def _example(title: str, item: Item, width: int) -> list[str]:
    mark = "right" if item.correct else "wrong"
    expected = "" if item.correct else f" (expected {_clipped(item.expected, width // 4)})"
    reply = _clipped(item.output, width - len(mark) - cell_len(expected) - 6) or "(nothing)"
    return [f"  {_clipped(f'{title}: {item.prompt}', width - 2)}", f"    {mark}: {reply}{expected}"]


def _clipped(text: str, width: int) -> str:
    text = printable(" ".join(text.split()))
    return text if cell_len(text) <= width else set_cell_size(text, width - 1) + "…"


def show_everything(runs: Mapping[Path, FinishedRun]) -> None:
    """A column for each run, and then each one's tables and findings."""
    all_results = [run.results for run in runs.values()]
    rows, absent = [], []
    for name in dict.fromkeys(name for results in all_results for name in results.metrics):
        metrics = [results.metrics.get(name, Metric()) for results in all_results]
        if any(metric.value is not None for metric in metrics):
            rows.append([name, counts(metrics), *map(figure, metrics)])
        else:
            absent.append(name)
    costs = [_costs(results.cost) for results in all_results]
    for name in dict.fromkeys(name for cost in costs for name in cost):
        rows.append([name, "", *(amount(cost.get(name)) for cost in costs)])
    show_table(["metric [95% interval]", "n", *(r.label for r in all_results)], rows, wrap=False)
    if absent:
        say(f"n/a: {', '.join(absent)}")
    for path, run in runs.items():
        _show_findings(path, run.results)
    say("")


def _show_findings(path: Path, results: Results) -> None:
    say(f"{results.label}, on the {results.environment.path} path, is in {path}")
    show_tables(TextTable.of(title, table) for title, table in results.tables.items())
    for name, finding in results.outcome.findings.items():
        say(f"  {name}: {finding.text}")
    say(f"  verdict: {' '.join(summary.verdict(results))}")


def _costs(cost: Cost) -> dict[str, Any]:
    costs = {"parameters": cost.parameters, "saved_bytes": cost.saved_bytes, **cost.measured}
    costs = {name: value for name, value in costs.items() if not isinstance(value, Mapping)}
    costs["write_seconds"] = cost.seconds["write"]
    if cost.shared_seconds:
        costs["shared_seconds"] = cost.all_shared_seconds
    return costs
