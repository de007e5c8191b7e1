"""`harness compare`."""

import os
import re
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from memrig import InputError
from memrig.storage.files import write_atomically
from memrig_harness.cli import display
from memrig_harness.report.tables import comma_separated, latex, markdown
from memrig_harness.store import folder
from memrig_harness.store.results import read_items

Format = Literal["table", "markdown", "csv", "latex", "html"]


def compare(
    folders: Annotated[list[Path] | None, Argument(metavar="[DIR]...")] = None,
    history: Annotated[bool, Option("--history", help="Add figures reported elsewhere.")] = False,
    form: Annotated[Format, Option("--format", help="What to print.")] = "table",
    against: Annotated[
        str | None, Option(metavar="ROW", help="The reference. Default: none, or the first.")
    ] = None,
    metrics: Annotated[
        list[str] | None, Option(metavar="A,B", help="One table, of these metrics.")
    ] = None,
    by_world: Annotated[
        bool, Option("--by-world", help="One table across worlds. Default metric: score.")
    ] = False,
    charts_folder: Annotated[
        Path | None, Option("--charts", metavar="DIR", help="Write the charts there too.")
    ] = None,
    chart_format: Annotated[Literal["svg", "pdf"], Option(help="Of those files.")] = "svg",
) -> None:
    """Show the runs in or below these folders side by side. With none, the shipped ones."""
    from memrig_harness.report import comparison, pairing

    names = [name.strip() for name in ",".join(metrics or ()).split(",") if name.strip()]
    if by_world and (against or charts_folder):
        raise InputError("--against and --charts are for one world's runs, without --by-world")
    runs = pairing.gather(folders or [])
    if by_world:
        worlds = pairing.by_world(runs)
        rows = [row for world in worlds for row in world]
        shown = [comparison.across_worlds(worlds, names)]
    else:
        rows = pairing.rows_of(runs)
        shown = comparison.tables(rows, against, names)
    if history:
        shown.append(comparison.reported())
    pictures = []
    if charts_folder or (form == "html" and not by_world):
        from memrig_harness.report import charts  # matplotlib is slow to import

        pictures = charts.of_comparison(rows)
    if charts_folder:
        if not pictures:
            raise InputError("there is no chart: they need two rows with recall, or retention")
        for chart in pictures:
            name = re.sub(r"\W+", "-", chart.title.lower())
            path = Path(os.path.expanduser(charts_folder), f"{name}.{chart_format}")
            write_atomically(path, chart.drawn(chart_format))
            display.say(f"Wrote {path}.", error=True)
    if form == "table":
        display.show_tables(shown)
        return
    if form == "html":
        from memrig_harness.report import page
        from memrig_harness.run.outputs import section_of

        sections = [
            section_of(folder.FinishedRun(results, [*read_items(path.with_name(folder.ITEMS))]))
            for path, results in runs.items()
        ]
        text = page.of_comparison(sections, rows, shown, pictures)
    else:
        text = {"markdown": markdown, "csv": comma_separated, "latex": latex}[form](shown)
    sys.stdout.buffer.write(text.encode(errors="replace"))  # UTF-8, whatever the console's is
