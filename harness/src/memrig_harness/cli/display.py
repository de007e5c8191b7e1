"""What the terminal shows. Every string goes through `Text`, so none is read as markup."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from memrig.panels import World
from memrig_harness.measure.accesses import format_access
from memrig_harness.report.tables import TextTable, printable

if TYPE_CHECKING:
    from memrig import Reply

MOST_STATEMENTS = 8


def say(line: str, *, error: bool = False) -> None:
    shown = "\n".join(map(printable, line.split("\n")))
    Console(stderr=error).print(Text(shown), soft_wrap=True)


def show_table(columns: Sequence[str], rows: Sequence[Sequence[str]], *, wrap: bool = True) -> None:
    """Without `wrap` it is as wide as it needs: a number broken over two lines reads as another."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, column in enumerate(columns):
        table.add_column(Text(printable(column)), overflow="fold", no_wrap=index == 0)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if wrap else 10_000).print(table)


def show_overview(overview: Mapping[str, Any]) -> None:
    show_table(
        ["mechanism", "package"], [[m["name"], m["package"]] for m in overview["mechanisms"]]
    )
    for kind in ("panels", "worlds", "readers", "models"):
        say(f"{kind.title()}: {', '.join(entry['name'] for entry in overview[kind]) or '(none)'}")
    say("`harness list NAME` shows a mechanism's settings.")
    for problem in overview["problems"]:
        say(problem, error=True)


def show_mechanism(mechanism: Mapping[str, Any]) -> None:
    say(f"{mechanism['name']}: {mechanism['summary']}")
    if mechanism["settings"]:
        rows = [
            [
                key,
                "unset" if setting["default"] is None else json.dumps(setting["default"]),
                setting["help"],
            ]
            for key, setting in mechanism["settings"].items()
        ]
        show_table(["setting", "default", "meaning"], rows)
    for kind in ("given", "abilities", "presets"):
        say(f"{kind.title()}: {', '.join(mechanism[kind]) or '(none)'}")


def show_world(world: World) -> None:
    """A line for each record: a table of thousands takes seconds to lay out."""
    width = max(len(record.id) for record in world.records)
    print("\n".join(printable(f"{record.id:<{width}}  {record.text}") for record in world.records))
    say("\nProbes: " + ", ".join(f"{len(probes)} {name}" for name, probes in world.probes.items()))


def show_answer(reply: Reply, runs: Sequence[Mapping[str, Any]]) -> None:
    say(f"{reply.text} […]\n" if reply.truncated else f"{reply.text}\n")
    # A site at which nothing was looked up says little beside one where something was.
    looked = [run for run in runs if run["status"] != "none" or run.get("forced")]
    previous = None
    for run in looked or runs[:1]:
        say(format_access(run))
        if run["reading"] and run["reading"] != previous:
            previous = run["reading"]
            for statement in previous[:MOST_STATEMENTS]:
                say(f"  {printable(statement)}")
    if not looked:
        say("Nothing was read, so this is the bare model's reply.")


def show_tables(tables: Iterable[TextTable]) -> None:
    for table in tables:
        if table.title:
            say(table.title)
        show_table(table.columns, table.texts, wrap=False)
        if table.note:
            say(table.note + "\n")
