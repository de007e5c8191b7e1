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

from memrig.panels import Metric, World
from memrig_harness.accesses import described
from memrig_harness.figures import amount, counts, figure
from memrig_harness.sheets import Sheet, printable

if TYPE_CHECKING:
    from memrig import Epoch, Reply
    from memrig_harness.results import Results

MOST_STATEMENTS = 8
GOLD_NOTE = "told which records answer each question"


def say(line: str, *, error: bool = False) -> None:
    shown = "\n".join(map(printable, line.split("\n")))
    Console(stderr=error).print(Text(shown), soft_wrap=True)


def summary_of(documented: object) -> str:
    return (inspect.getdoc(documented) or "").partition("\n")[0]


def show_table(columns: Sequence[str], rows: Sequence[Sequence[str]], *, wrap: bool = True) -> None:
    """Without `wrap` it is as wide as it needs: a number broken over two lines reads as another."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, column in enumerate(columns):
        table.add_column(Text(printable(column)), overflow="fold", no_wrap=index == 0)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if wrap else 10_000).print(table)


def show_overview(found: Mapping[str, Any]) -> None:
    show_table(["mechanism", "package"], [[m["name"], m["package"]] for m in found["mechanisms"]])
    for kind in ("panels", "worlds", "readers"):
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


def show_world(world: World) -> None:
    """A line for each record: a table of thousands takes seconds to lay out."""
    width = max(len(record.id) for record in world.records)
    print("\n".join(printable(f"{each.id:<{width}}  {each.text}") for each in world.records))
    say("\nProbes: " + ", ".join(f"{len(own)} {name}" for name, own in world.probes.items()))


def show_answer(reply: Reply, runs: Sequence[Mapping[str, Any]]) -> None:
    say(reply.text + " […]" * reply.truncated + "\n")
    # A site at which nothing was looked up says little beside one where something was.
    looked = [run for run in runs if run["status"] != "none"]
    for run in looked or runs[:1]:
        say(described(run))
        for statement in run["reading"][:MOST_STATEMENTS]:
            say(f"  {printable(statement)}")
    if not looked:
        say("Nothing was read, so this is the bare model's reply.")


def show_results(runs: Mapping[Path, Results]) -> None:
    """A column for each run, then what each one found."""
    every = list(runs.values())
    rows, absent = [], []
    for name in dict.fromkeys(name for results in every for name in results.metrics):
        metrics = [results.metrics.get(name, Metric()) for results in every]
        if any(metric.value is not None for metric in metrics):
            rows.append([name, counts(metrics), *map(figure, metrics)])
        else:
            absent.append(name)
    costs = [_costs(results.cost) for results in every]
    for name in dict.fromkeys(name for each in costs for name in each):
        rows.append([name, "", *(amount(each.get(name)) for each in costs)])
    heads = [results.mechanism + "*" * results.outcome.uses_gold for results in every]
    show_table(["metric [95% interval]", "n", *heads], rows, wrap=False)
    if absent:
        say(f"n/a: {', '.join(absent)}")
    for path, results in runs.items():
        gold = f"* ({GOLD_NOTE})" if results.outcome.uses_gold else ""
        say(f"{results.mechanism}{gold}, on the {results.environment['path']} path, is in {path}")
        show_sheets(Sheet.of(*each) for each in results.tables.items())
        for name, finding in results.outcome.findings.items():
            say(f"  {name}: {finding.text}")
        last = results.details["training"][-1:]
        if last and last[0]["number"] < last[0]["of"]:
            say(f"  training: stopped early, after epoch {last[0]['number']} of {last[0]['of']}")
        say(f"  verdict: {results.outcome.verdict.text}")


def show_sheets(sheets: Iterable[Sheet]) -> None:
    for sheet in sheets:
        if sheet.title:
            say(sheet.title)
        show_table(sheet.columns, sheet.texts, wrap=False)
        if sheet.note:
            say(sheet.note + "\n")


def _costs(cost: Mapping[str, Any]) -> dict[str, Any]:
    shared = {"shared_seconds": sum(parts.values())} if (parts := cost["shared_seconds"]) else {}
    single = {name: value for name, value in cost.items() if not isinstance(value, Mapping)}
    return single | {"write_seconds": cost["seconds"]["write"]} | shared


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

    def progress(self, done: int, total: int) -> None:
        self._progress.update(self._task, total=total, completed=done)
        if done % 10 == 0:
            self._log(f"{self._name}, {done}/{total}")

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
