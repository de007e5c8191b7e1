"""What the terminal shows. Every string goes through `Text`, so none is read as markup."""

from __future__ import annotations

import inspect
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from memrig.panels import Metric

if TYPE_CHECKING:
    from memrig import Epoch
    from memrig_harness.results import Results

GOLD_NOTE = "told which records answer each question"


def say(line: str, *, error: bool = False) -> None:
    Console(stderr=error).print(Text(line), soft_wrap=True)


def summary_of(documented: object) -> str:
    return (inspect.getdoc(documented) or "").partition("\n")[0]


def show_table(columns: Sequence[str], rows: Sequence[Sequence[str]], *, wrap: bool = True) -> None:
    """Without `wrap` it is as wide as it needs: a number broken over two lines reads as another."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, column in enumerate(columns):
        table.add_column(Text(column), overflow="fold", no_wrap=index == 0)
    for row in rows:
        table.add_row(*map(Text, row))
    Console(width=None if wrap else 10_000).print(table)


def show_overview(found: Mapping[str, Any]) -> None:
    show_table(["mechanism", "package"], [[m["name"], m["package"]] for m in found["mechanisms"]])
    for kind in ("panels", "worlds"):
        say(f"{kind.title()}: {', '.join(each['name'] for each in found[kind])}")
    say("`harness list NAME` shows a mechanism's settings.")
    for problem in found["problems"]:
        say(problem, error=True)


def show_mechanism(found: Mapping[str, Any]) -> None:
    say(f"{found['name']}: {found['summary']}")
    if found["settings"]:
        rows = [
            [key, "unset" if each["default"] is None else json.dumps(each["default"]), each["help"]]
            for key, each in found["settings"].items()
        ]
        show_table(["setting", "default", "meaning"], rows)
    for kind in ("abilities", "presets"):
        say(f"{kind.title()}: {', '.join(found[kind]) or '(none)'}")


def show_results(runs: Mapping[Path, Results]) -> None:
    """A column for each run, then what each one found."""
    every = list(runs.values())
    rows, absent = [], []
    for name in dict.fromkeys(name for results in every for name in results.metrics):
        metrics = [results.metrics.get(name, Metric()) for results in every]
        if any(metric.value is not None for metric in metrics):
            rows.append([name, _counts(metrics), *map(_figure, metrics)])
        else:
            absent.append(name)
    costs = [_costs(results.cost) for results in every]
    for name in dict.fromkeys(name for each in costs for name in each):
        rows.append([name, "", *(_amount(each.get(name)) for each in costs)])
    heads = [results.mechanism + "*" * results.outcome.uses_gold for results in every]
    show_table(["metric [95% interval]", "n", *heads], rows, wrap=False)
    if absent:
        say(f"n/a: {', '.join(absent)}")
    for path, results in runs.items():
        gold = f"* ({GOLD_NOTE})" if results.outcome.uses_gold else ""
        say(f"{results.mechanism}{gold}, on the {results.environment['path']} path, is in {path}")
        for title, table in results.tables.items():
            _show_figures(title, table)
        for name, finding in results.outcome.findings.items():
            say(f"  {name}: {finding.text}")
        last = results.details["training"][-1:]
        if last and last[0]["number"] < last[0]["of"]:
            say(f"  training: stopped early, after epoch {last[0]['number']} of {last[0]['of']}")


def _show_figures(title: str, table: Mapping[str, Mapping[str, Metric]]) -> None:
    columns = list(dict.fromkeys(column for row in table.values() for column in row))
    rows = [
        [name, _counts(row.values()), *(_figure(row.get(each, Metric())) for each in columns)]
        for name, row in table.items()
    ]
    show_table([title, "n", *columns], rows, wrap=False)


def _counts(metrics: Iterable[Metric]) -> str:
    """One n, or each figure's in turn where they differ."""
    counts = [str(metric.n) for metric in metrics if metric.value is not None]
    return ", ".join(counts if len(set(counts)) > 1 else counts[:1])


def _costs(cost: Mapping[str, Any]) -> dict[str, Any]:
    shared = {"shared_seconds": sum(parts.values())} if (parts := cost["shared_seconds"]) else {}
    single = {name: value for name, value in cost.items() if not isinstance(value, Mapping)}
    return single | {"write_seconds": cost["seconds"]["write"]} | shared


def _amount(value: Any) -> str:
    if value is None:
        return "n/a"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.1f}" if abs(value) >= 1 else f"{value:.2g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _figure(metric: Metric) -> str:
    if metric.value is None:
        return "n/a"
    if metric.low is None or metric.high is None:
        return f"{metric.value:.3g}" if isinstance(metric.value, float) else str(metric.value)
    if 0 < max(abs(metric.low), abs(metric.high)) < 0.05 and metric.value:  # or it would read as 0
        return f"{metric.value:.2g} [{metric.low:.2g}, {metric.high:.2g}]"
    return f"{metric.value:.3f} [{metric.low:.3f}, {metric.high:.3f}]"


class Bars:
    """A bar for each stage. Where standard error is no terminal, a line for each."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self.label = ""

    def waiting(self, name: str) -> None:
        """A bar with no line, for work that may still end in a one-line refusal."""
        for task in self._progress.tasks:
            self._progress.update(task.id, total=1, completed=1)
        self._name = name
        self._task = self._progress.add_task(name, total=None)

    def stage(self, name: str) -> None:
        self.waiting(f"{self.label}: {name}")
        self._log(self._name)

    def epoch(self, epoch: Epoch) -> None:
        if epoch.loss is not None:
            line = f"{self._name}, epoch {epoch.number}/{epoch.of}, loss {epoch.loss:.3f}"
            self._progress.update(
                self._task, total=epoch.of, completed=epoch.number, description=line
            )
            self._log(line)

    def _log(self, line: str) -> None:
        if self._progress.disable:
            say(line, error=True)


@contextmanager
def bars() -> Iterator[Bars]:
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(
        *columns,
        console=console,
        transient=True,
        disable=not console.is_terminal,
        refresh_per_second=2,
    ) as progress:
        yield Bars(progress)
