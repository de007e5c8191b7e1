"""The tables of a comparison: figures, paired verdicts, and what other work reports."""

from collections.abc import Sequence

import numpy as np
import tomli

from memrig.errors import unknown
from memrig_harness import scoring
from memrig_harness.pairing import DATA, Row
from memrig_harness.sheets import Cell, Sheet
from memrig_harness.stats import ALPHA, holm, p_differs

_COLUMNS = {
    "Knowledge": {
        "Recall": "recall",
        "Recall, with contradicted": "recall_all",
        "Paraphrase": "paraphrase",
        "Paraphrase, with contradicted": "paraphrase_all",
        "Composition": "composition",
        "With a trace": "reasoning_composition",
        "Hop 1 in trace": "reasoning_hop1",
        "Hop 2 in trace": "reasoning_hop2",
    },
    "Side effects": {
        "Control": "control_bank",
        "Locality": "locality",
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
    "Locality": "locality",
}
_WHERE_MEASURED = {"locality", "recall_all", "paraphrase_all"}
"""Only some files give these, so they get no column otherwise."""


def sheets(rows: Sequence[Row], against: str | None = None) -> list[Sheet]:
    first = rows[0].runs[0]
    seeds = ", ".join(str(run.config["seed"]) for run in rows[0].runs)
    note = f"{first.config['model']}, {first.config['world']} world, seeds: {seeds}."
    note += " Brackets are 95% intervals."
    if first.scorer != scoring.VERSION:
        note += f" Marked by version {first.scorer} of the scorer, which is now {scoring.VERSION}."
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
    for title, every in _COLUMNS.items():
        columns = _measured(every, rows)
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


def _measured(columns: dict[str, str], rows: Sequence[Row]) -> dict[str, str]:
    absent = _WHERE_MEASURED.difference(*(run.metrics for row in rows for run in row.runs))
    return {title: name for title, name in columns.items() if name not in absent}


def _verdicts(rows: Sequence[Row], against: str | None) -> Sheet:
    named = {row.label.replace("*", ""): row for row in rows}
    if against and against.replace("*", "") not in named:
        raise unknown("row", against, named)
    base = named[against.replace("*", "")] if against else named.get("none", rows[0])
    others = [row for row in rows if row is not base]
    paired = _measured(_PAIRED, rows)
    columns = [_column(base, others, name) for name in paired.values()]
    return Sheet(
        f"Against {base.label}",
        ["Mechanism", *paired],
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
