"""report.html: one file, with nothing to fetch, for a run or a comparison."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import jinja2
from attrs import frozen

from memrig.panels import Item
from memrig_harness import accesses
from memrig_harness.answers import UNMEASURED, answers
from memrig_harness.figures import amount, counts
from memrig_harness.pairing import Row
from memrig_harness.report import charts
from memrig_harness.results import Results
from memrig_harness.sheets import Cell, Sheet

MOST_ITEMS = 256
"""Of each set. A page with all of a large file's would not open."""
_PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader("memrig_harness", "report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@frozen
class Shown:
    results: Results
    items: Sequence[Item]


def page(runs: Sequence[Shown], rows: Sequence[Row], sheets: Sequence[Sheet] = ()) -> str:
    """`rows` are the points of the recall-against-interference chart."""
    return _PAGES.get_template("page.html").render(
        title=f"{len(rows)} mechanisms" if len(rows) > 1 else rows[0].label,
        runs=[_section(each) for each in runs],
        sheets=sheets,
        trade_off=charts.trade_off(rows),
        accesses=_accesses,
    )


def _section(shown: Shown) -> dict[str, Any]:
    results = shown.results
    metrics: list[list[Cell]] = [
        [name, counts([each]), each] for name, each in results.metrics.items()
    ]
    settings = {k: v for k, v in results.config.items() if not isinstance(v, dict)}
    described = {**settings, **results.config["settings"], **results.environment}
    behaviour = charts.retention, charts.taxonomy, charts.gates
    return {
        "results": results,
        "items": _first_of_each_set(shown.items),
        "all_items": len(shown.items),
        "sets": list(dict.fromkeys(item.set for item in shown.items)),
        "addressing": [
            each for draw in (charts.heat_map, charts.epochs) if (each := draw(results))
        ],
        "behaviour": [each for draw in behaviour if (each := draw(results))],
        "answers": [
            (number, *pair)
            for number, pair in enumerate(answers(results), 1)
            if pair[1] != UNMEASURED
        ],
        "sheets": [
            Sheet("", ["Metric", "n", "Value [95% interval]"], metrics),
            *(Sheet.of(*each) for each in results.tables.items()),
        ],
        "setup": Sheet(
            "",
            ["Name", "Value"],
            [[name, str(value)] for name, value in described.items()]
            + [[name, amount(value)] for name, value in results.cost.items()],
        ),
    }


def _first_of_each_set(items: Sequence[Item]) -> list[Item]:
    seen: Counter[tuple[str, str]] = Counter()
    kept = []
    for item in items:
        seen[item.panel, item.set] += 1
        kept += [item] * (seen[item.panel, item.set] <= MOST_ITEMS)
    return kept


def _accesses(item: Item) -> list[str]:
    return [accesses.described(run) for run in accesses.runs_of(item.details.get("accesses", ()))]
