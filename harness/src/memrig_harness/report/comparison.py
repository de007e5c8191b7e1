"""The tables of a comparison: figures, paired tests, and what other work reports.

Their columns are those that the runs' panels declared, so no panel is known here by name.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import tomli

from memrig.errors import unknown
from memrig.panels import COST, KNOWLEDGE, SIDE_EFFECTS, Column
from memrig_harness.measure import scoring
from memrig_harness.measure.stats import ALPHA, holm, mcnemar_p
from memrig_harness.report.pairing import DATA, RunGroup, panel_setting
from memrig_harness.report.tables import Cell, TextTable
from memrig_harness.store.results import Results

GOLD_FOOTNOTE = "* Told which records answer each question."
_COST_COLUMNS = (
    Column("parameters", "Parameters", COST),
    Column("saved_bytes", "Saved bytes", COST),
    Column("write_seconds", "Write, s", COST),
    Column("shared_seconds", "Shared training, s", COST),
    Column("added_ms", "Added ms a token", COST),
)
_TABLE_ORDER = {KNOWLEDGE: -2, SIDE_EFFECTS: -1, COST: 1}
"""The panels' own tables go between."""


def tables(rows: Sequence[RunGroup], against: str | None = None) -> list[TextTable]:
    runs = [run for row in rows for run in row.runs]
    columns = columns_of(runs)
    shown = [column for column in (*_COST_COLUMNS, *columns) if column.metric]
    titles = sorted(dict.fromkeys(c.table for c in shown), key=lambda t: _TABLE_ORDER.get(t, 0))
    notes = {COST: _cost_note(runs), titles[0]: _setup_note(rows)}
    made = [
        _figures(title, [c for c in shown if c.table == title], rows, notes.get(title, ""))
        for title in titles
    ]
    if len(rows) > 1 or against:
        made.append(_paired_tests([c for c in columns if c.paired_on], rows, against))
    return made


def columns_of(runs: Iterable[Results]) -> list[Column]:
    """Each once, table by table, in the order in which the runs have them."""
    columns: dict[tuple[str, str], Column] = {}
    for column in (column for run in runs for column in run.columns):
        columns.setdefault((column.table, column.title), column)
    return sorted(columns.values(), key=lambda column: _TABLE_ORDER.get(column.table, 0))


def _figures(
    title: str, columns: Sequence[Column], rows: Sequence[RunGroup], note: str = ""
) -> TextTable:
    body = [[row.metric(column) for column in columns] for row in rows]
    sizes = [max(metric.n for metric in metrics) for metrics in zip(*body, strict=True)]
    heads = [
        f"{column.title} (n={n})" if n and title != COST else column.title
        for column, n in zip(columns, sizes, strict=True)
    ]
    cells: list[Sequence[Cell]] = [[row.label, *line] for row, line in zip(rows, body, strict=True)]
    return TextTable(title, ["Mechanism", *heads], cells, note)


def reported() -> TextTable:
    entries = tomli.loads((DATA / "reported.toml").read_text(encoding="utf-8"))
    return TextTable(
        "Reported elsewhere",
        ["System", "Measure", "Reported", "Source"],
        [
            [system["name"], measure, text, entries["sources"][system["source"]]]
            for system in entries["systems"]
            for measure, text in system["figures"].items()
        ],
        "Not measured by memrig. Models, worlds and scorers differ, so nothing is paired.",
    )


def _setup_note(rows: Sequence[RunGroup]) -> str:
    runs = [run for row in rows for run in row.runs]
    config, scorer = runs[0].config, runs[0].environment.scorer
    seeds = ", ".join(str(run.config.seed) for run in rows[0].runs)
    notes = [f"{config.model}, {config.world} world, seeds: {seeds}. Brackets are 95% intervals."]
    if scorer != scoring.VERSION:
        notes.append(f"Marked by version {scorer} of the scorer, which is now {scoring.VERSION}.")
    if any(run.outcome.uses_gold for run in runs):
        notes.append(GOLD_FOOTNOTE)
    if len(rows[0].runs) > 1:
        notes.append(
            "They leave out the spread between seeds, and for controls they are one seed's mean "
            "width."
        )
    sources = {pair for run in runs for pair in run.environment.source.items()}
    if len(sources) > len(dict(sources)):
        notes.append("The runs were made by different code.")
    if len({run.config.bfloat16_training for run in runs}) > 1:
        notes.append("They differ in bfloat16_training.")
    names = {name for run in runs for panel in run.config.panel_settings.values() for name in panel}
    for name in sorted(names):
        if len({repr(panel_setting(name, run)) for run in runs} - {"None"}) > 1:
            notes.append(f"They differ in the panel setting {name}.")
    return " ".join(notes)


def _cost_note(runs: Sequence[Results]) -> str:
    machines = {(e.device, e.hardware, e.threads) for e in (run.environment for run in runs)}
    return "The times come from different machines." if len(machines) > 1 else ""


def _paired_tests(
    columns: Sequence[Column], rows: Sequence[RunGroup], against: str | None
) -> TextTable:
    named = {row.label.replace("*", ""): row for row in rows}
    if against and against.replace("*", "") not in named:
        raise unknown("row", against, named)
    base = named[against.replace("*", "")] if against else named.get("none", rows[0])
    others = [row for row in rows if row is not base]
    tested = [_test_column(base, others, column) for column in columns]
    return TextTable(
        f"Against {base.label}",
        ["Mechanism", *(column.title for column in columns)],
        [[row.label, *cells] for row, *cells in zip(others, *tested, strict=True)],
        "Exact sign tests on the same questions, with Holm's correction down each column.",
    )


def _test_column(base: RunGroup, others: Sequence[RunGroup], column: Column) -> list[str]:
    theirs, name = base.outcomes(column), column.paired_on
    cells, tests = ["n/a"] * len(others), {}
    for index, row in enumerate(others):
        if not (theirs and (ours := row.outcomes(column))):
            continue
        if not row.was_asked_like(base, name):
            cells[index] = "n/a: other questions"
            continue
        gaps = np.subtract(ours, theirs)
        change = gaps.sum() / sum(len(run.correct[name]) for run in row.runs)
        leading = (gaps > 0).sum() > (gaps < 0).sum()
        tests[index] = change, leading, mcnemar_p((gaps > 0).tolist(), (gaps < 0).tolist())
    corrected = holm([p for _, _, p in tests.values()])
    for (index, (change, leading, _)), p in zip(tests.items(), corrected, strict=True):
        word = "within noise" if p >= ALPHA else "higher" if leading else "lower"
        cells[index] = f"{word} ({change:+.2f}, p = {p:.2g})"
    return cells
