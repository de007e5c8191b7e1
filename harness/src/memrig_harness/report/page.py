"""report.html: one file, with nothing to fetch, for a run or a comparison."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
from attrs import evolve, field, frozen

from memrig.panels import Item
from memrig_harness.measure import accesses
from memrig_harness.report import charts, summary
from memrig_harness.report.comparison import GOLD_FOOTNOTE
from memrig_harness.report.numbers import amount, counts
from memrig_harness.report.pairing import RunGroup, shipped_like
from memrig_harness.report.tables import Cell, TextTable
from memrig_harness.store.folder import FinishedRun
from memrig_harness.store.results import as_json, fields_of

MOST_ITEMS = 256
"""Of each set. A page with all of a large file's would not open."""
_PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader("memrig_harness.report", "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@frozen
class Section:
    run: FinishedRun
    questions: Mapping[str, Sequence[tuple[int, str, str]]] = field(factory=dict)
    """By title, lists of numbered questions with their answers."""


def of_run(section: Section) -> str:
    """Where memrig ships results for its model and world, the run is set among them."""
    results = section.run.results
    ours = RunGroup(f"{results.label} (this run)", [results])
    among = None
    if others := shipped_like(results):
        seed = others[0].runs[0].config.seed
        note = f"The other rows ship with memrig, and were measured on this model with seed {seed}."
        if seed != results.config.seed:
            note += " This run's seed invents other facts of the same kind."
        if any(row.runs[0].outcome.uses_gold for row in (ours, *others)):
            note += f" {GOLD_FOOTNOTE}"
        among = evolve(summary.side_by_side([ours, *others], interval=True), note=note)
    return _PAGES.get_template("run.html").render(
        title=results.label,
        run=_context(section),
        label=ours.label,
        among=among,
        trade_off=charts.trade_off([ours, *others], highlighted=ours),
        accesses=_accesses,
    )


def of_comparison(
    sections: Sequence[Section],
    rows: Sequence[RunGroup],
    tables: Sequence[TextTable],
    pictures: Sequence[charts.Chart],
) -> str:
    labels = {row.label for row in rows}
    return _PAGES.get_template("comparison.html").render(
        title=f"{len(labels)} mechanisms" if len(labels) > 1 else rows[0].label,
        runs=[_context(section) for section in sections],
        tables=tables,
        pictures=pictures,
        accesses=_accesses,
    )


def _context(section: Section) -> dict[str, Any]:
    results, items = section.run.results, section.run.items
    metrics: list[list[Cell]] = [
        [name, counts([metric]), metric] for name, metric in results.metrics.items()
    ]
    config = {k: v for k, v in fields_of(results.config).items() if not isinstance(v, dict)}
    setup = json.loads(
        as_json(config | dict(results.config.settings) | fields_of(results.environment))
    )
    drawings = charts.retention, charts.gate_sweep, charts.taxonomy, charts.epochs, charts.heat_map
    return {
        "results": results,
        "summary": summary.summarise(section.run),
        "questions": section.questions,
        "items": _first_of_each_set(items),
        "all_items": len(items),
        "sets": list(dict.fromkeys(item.set for item in items)),
        "charts": [chart for draw in drawings if (chart := draw(results))],
        "tables": [
            TextTable("", ["Metric", "n", "Value [95% interval]"], metrics),
            *(TextTable.of(title, table) for title, table in results.tables.items()),
        ],
        "setup": TextTable(
            "",
            ["Name", "Value"],
            [[name, str(value)] for name, value in setup.items()]
            + [[name, amount(value)] for name, value in fields_of(results.cost).items()],
        ),
    }


def _first_of_each_set(items: Sequence[Item]) -> list[Item]:
    seen: Counter[tuple[str, str]] = Counter()
    kept = []
    for item in items:
        seen[item.panel, item.set] += 1
        if seen[item.panel, item.set] <= MOST_ITEMS:
            kept.append(item)
    return kept


def _accesses(item: Item) -> list[str]:
    return [
        accesses.format_access(run)
        for run in accesses.merge_steps(item.details.get("accesses", ()))
    ]
