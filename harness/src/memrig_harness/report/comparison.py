"""The tables of a comparison: figures, paired tests, and what other work reports.

Their columns are those that the runs' panels declared, so no panel is known here by name.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath

import numpy as np
import tomli
from attrs import evolve

from memrig.errors import InputError, unknown
from memrig.panels import COST, KNOWLEDGE, SIDE_EFFECTS, Column, Metric
from memrig_harness.measure import scoring
from memrig_harness.measure.stats import ALPHA, holm, mcnemar_p
from memrig_harness.report.pairing import DATA, RunGroup, panel_setting
from memrig_harness.report.tables import Cell, TextTable
from memrig_harness.store.results import Results, file_name

GOLD_FOOTNOTE = "* Told which records answer each question."
_COST_COLUMNS = (
    Column("parameters", "Parameters", COST),
    Column("saved_bytes", "Saved bytes", COST),
    Column("write_seconds", "Write, s", COST),
    Column("shared_seconds", "Shared training, s", COST),
    Column("added_ms", "Added ms a token", COST),
)
_COSTS = {column.metric for column in _COST_COLUMNS}
CHOSEN = "Figures"
_TABLE_ORDER = {KNOWLEDGE: -2, SIDE_EFFECTS: -1, COST: 1}
"""The panels' own tables go between."""


def tables(
    rows: Sequence[RunGroup], against: str | None = None, metrics: Sequence[str] = ()
) -> list[TextTable]:
    """With `metrics`, one table of those, in that order. A column of n/a alone is left out."""
    runs = [run for row in rows for run in row.runs]
    columns = _chosen(runs, metrics) if metrics else [*_COST_COLUMNS, *columns_of(runs)]
    shown = _measured(columns, rows)
    titles = sorted(dict.fromkeys(c.table for c in shown), key=lambda t: _TABLE_ORDER.get(t, 0))
    made = [_figures(title, [c for c in shown if c.table == title], rows) for title in titles]
    made = [_noted(table, _cost_note(runs)) if table.title == COST else table for table in made]
    made[0] = _with_inputs(_noted(made[0], _setup_note(rows)), rows)
    if len(rows[0].runs) > 1 and (varying := [c for c in shown if c.table != COST]):
        made.append(_spread(varying, rows))
    paired = [c for c in columns if c.paired_on and any(row.outcomes(c) for row in rows)]
    if against or (len(rows) > 1 and paired):
        made.append(_paired_tests(paired, rows, against))
    return made


def across_worlds(worlds: Sequence[Sequence[RunGroup]], metrics: Sequence[str]) -> TextTable:
    """One row for each mechanism, with each world's figures in turn."""
    every = [row for rows in worlds for row in rows]
    columns = _chosen([run for row in every for run in row.runs], metrics or ["score"])
    firsts = {row.label: next(r for r in every if r.label == row.label) for row in every}
    heads, cells = ["Mechanism"], {label: list[Cell]([label]) for label in firsts}
    stems = [PurePath(rows[0].runs[0].world_name).stem for rows in worlds]
    notes = [_setup_note(every)]
    for rows, stem in zip(worlds, stems, strict=True):
        name = stem if stems.count(stem) == 1 else rows[0].runs[0].facts
        part = _figures("", _measured(columns, rows, required=False), rows)
        heads += [f"{name}: {column}" for column in part.columns[1:]]
        notes += [f"In {name}: {part.note}"] if part.note else []
        figures = {row[0]: row[1:] for row in part.rows}
        for label, line in cells.items():
            line += figures.get(label, [Metric()] * (len(part.columns) - 1))
    table = TextTable("By world", heads, [*cells.values()], " ".join(notes), decimals=2)
    return _with_inputs(table, [*firsts.values()])


def columns_of(runs: Iterable[Results]) -> list[Column]:
    """Each once, table by table, in the order in which the runs have them."""
    columns: dict[tuple[str, str], Column] = {}
    for column in (column for run in runs for column in run.columns):
        columns.setdefault((column.table, column.title), column)
    return sorted(columns.values(), key=lambda column: _TABLE_ORDER.get(column.table, 0))


def _chosen(runs: Sequence[Results], metrics: Sequence[str]) -> list[Column]:
    """Any metric of results.json may be asked for, also one that no panel gives a column."""
    known = {name: Column(name, name) for run in runs for name in run.metrics}
    known |= {c.metric: c for c in (*_COST_COLUMNS, *columns_of(runs)) if c.metric}
    if strange := [name for name in metrics if name not in known]:
        raise unknown("metric", strange[0], known)
    return [evolve(known[name], table=CHOSEN) for name in dict.fromkeys(metrics)]


def _measured(
    columns: Sequence[Column], rows: Sequence[RunGroup], *, required: bool = True
) -> list[Column]:
    measured = [c for c in columns if any(row.metric(c).value is not None for row in rows)]
    if required and not measured:
        raise InputError(f"no row has a figure for {', '.join(c.metric for c in columns)}")
    return measured


def _figures(title: str, columns: Sequence[Column], rows: Sequence[RunGroup]) -> TextTable:
    body = [[row.metric(column) for column in columns] for row in rows]
    heads, references = [], defaultdict(list)
    for column, metrics in zip(columns, zip(*body, strict=True), strict=True):
        n = max(metric.n for metric in metrics)
        counted = n and title != COST and column.metric not in _COSTS
        heads.append(f"{column.title} (n={n})" if counted else column.title)
        for name in ("chance", "bare"):
            levels = (row.metric(Column(f"{name}_{column.metric}", "")).value for row in rows)
            if (level := next((x for x in levels if x is not None), None)) is not None:
                references[name].append(f"{column.title} {level:.3g}")
    cells: list[Sequence[Cell]] = [[row.label, *line] for row, line in zip(rows, body, strict=True)]
    note = " ".join(f"{name.title()}: {', '.join(texts)}." for name, texts in references.items())
    return TextTable(title, ["Mechanism", *heads], cells, note)


def _noted(table: TextTable, note: str) -> TextTable:
    return evolve(table, note=f"{note} {table.note}".strip())


def _with_inputs(table: TextTable, rows: Sequence[RunGroup]) -> TextTable:
    """Beside the figures, what each mechanism was given, what helped it, and where it is read."""
    lines = [_inputs(row.runs[0]) for row in rows]
    heads = [head for head in lines[0] if any(line[head] != "n/a" for line in lines)]
    cells = [
        [*row, *map(line.__getitem__, heads)] for row, line in zip(table.rows, lines, strict=True)
    ]
    return evolve(table, columns=[*table.columns, *heads], rows=cells)


def _inputs(run: Results) -> dict[str, str]:
    given = helpers = "n/a"
    if inputs := run.inputs:
        given = ", ".join(inputs.given) or "nothing"
        sizes = (f"{file_name(name)} ({size / 1e6:.3g}M)" for name, size in inputs.helpers.items())
        helpers = ", ".join(sizes) or "none"
    kinds = dict.fromkeys(site.partition(":")[0] for site in run.environment.sites)
    return {"Given": given, "Helpers": helpers, "Read at": ", ".join(kinds) or "nowhere"}


def _spread(columns: Sequence[Column], rows: Sequence[RunGroup]) -> TextTable:
    return TextTable(
        "Between seeds",
        ["Mechanism", *(column.title for column in columns)],
        [[row.label, *map(row.spread, columns)] for row in rows],
        f"The standard deviation of each figure over {len(rows[0].runs)} seeds.",
    )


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
    first, scorer = runs[0], runs[0].environment.scorer
    seeds = ", ".join(map(str, sorted({run.config.seed for run in runs})))
    worlds = ", ".join(dict.fromkeys(run.facts for run in runs))
    notes = [f"{first.model_name}, {worlds}, seeds: {seeds}. Brackets are 95% intervals."]
    if first.config.format == "raw":
        notes.append("Prompts were continued as plain text.")
    if scorer != scoring.VERSION:
        notes.append(f"Marked by version {scorer} of the scorer, which is now {scoring.VERSION}.")
    if any(run.outcome.uses_gold for run in runs):
        notes.append(GOLD_FOOTNOTE)
    if len(rows[0].runs) > 1:
        notes.append("Where seeds share their questions, they have one seed's mean width.")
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
    base = _row_called(against.replace("*", ""), named) if against else named.get("none", rows[0])
    others = [row for row in rows if row is not base]
    tested = [_test_column(base, others, column) for column in columns]
    return TextTable(
        f"Against {base.label}",
        ["Mechanism", *(column.title for column in columns)],
        [[row.label, *cells] for row, *cells in zip(others, *tested, strict=True)],
        "Exact sign tests on the same questions, with Holm's correction down each column.",
    )


def _row_called(name: str, named: Mapping[str, RunGroup]) -> RunGroup:
    """By its label, or by its mechanism if no other row has that."""
    if name in named:
        return named[name]
    labels = [label for label, row in named.items() if row.runs[0].mechanism == name]
    if len(labels) > 1:
        raise InputError(f"several rows are of {name}; choose from: {', '.join(labels)}")
    if not labels:
        raise unknown("row", name, named)
    return named[labels[0]]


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
        change = gaps.sum() / sum(len(run.correct[name]) for run in row.tested)
        leading = (gaps > 0).sum() > (gaps < 0).sum()
        tests[index] = change, leading, mcnemar_p((gaps > 0).tolist(), (gaps < 0).tolist())
    corrected = holm([p for _, _, p in tests.values()])
    for (index, (change, leading, _)), p in zip(tests.items(), corrected, strict=True):
        word = "within noise" if p >= ALPHA else "higher" if leading else "lower"
        cells[index] = f"{word} ({change:+.2f}, p = {p:.2g})"
    return cells
