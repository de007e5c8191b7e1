"""report.html: one file, with nothing to fetch, for a run or a comparison."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import jinja2
from attrs import frozen

from memrig.panels import Item
from memrig_harness.answers import UNMEASURED, answers
from memrig_harness.figures import amount, counts
from memrig_harness.pairing import Row
from memrig_harness.report import charts
from memrig_harness.results import Results
from memrig_harness.sheets import Cell, Sheet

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
    return {
        "results": results,
        "items": shown.items,
        "sets": list(dict.fromkeys(item.set for item in shown.items)),
        "addressing": [
            each for draw in (charts.heat_map, charts.epochs) if (each := draw(results))
        ],
        "behaviour": [each for draw in (charts.taxonomy, charts.gates) if (each := draw(results))],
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


def _accesses(item: Item) -> list[str]:
    """Neighbouring steps with the same address and reading are shown as one."""

    def what(access: dict[str, Any]) -> str:
        parts = [access["site"], *[f"hop {access['hop'] + 1}"] * bool(access["hop"])]
        parts += [f"{name} {access[name]}" for name in ("slot", "key") if name in access]
        records = access.get("records", ())
        read = ", ".join(records) if len(records) <= 8 else f"{len(records)} records"
        return " · ".join([*parts, access["status"], *[read] * bool(read)])

    ordered = sorted(item.details.get("accesses", ()), key=lambda each: (each["site"], each["hop"]))
    lines = []
    for text, same in groupby(ordered, what):
        first, *rest = (each["step"] for each in same)
        lines.append(f"step {first}{f' to {rest[-1]}' if rest else ''}: {text}")
    return lines
