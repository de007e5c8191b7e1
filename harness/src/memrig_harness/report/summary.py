"""What a reader should see first: the end of `harness run`, and the top of report.html."""

from collections import defaultdict
from collections.abc import Sequence

from attrs import frozen
from rich import filesize

from memrig.panels import Column, Item, Metric
from memrig_harness.measure.stats import marks_of, successes
from memrig_harness.report.comparison import columns_of
from memrig_harness.report.numbers import amount, figure
from memrig_harness.report.pairing import RunGroup
from memrig_harness.report.tables import TextTable
from memrig_harness.store.folder import FinishedRun
from memrig_harness.store.results import Cost, Results

GOLD_NOTE = "It was told which records answer each question."


@frozen
class Summary:
    setup: str
    verdict: Sequence[str]
    """Paragraphs."""
    figures: TextTable
    examples: Sequence[tuple[str, Item]]
    """After the title of the figure that each counts towards."""
    cost: str


def summarise(run: FinishedRun) -> Summary:
    results, columns = run.results, headlines([run.results])
    rows = [
        [
            column.title,
            _measured(RunGroup("", [results]), column, interval=True),
            *_references(results, column),
            column.headline or "",
        ]
        for column in columns
    ]
    typical = ((column.title, _typical(run, column)) for column in columns)
    return Summary(
        setup=setup(results),
        verdict=verdict(results),
        figures=TextTable("", ["", "Memory [95%]", "Bare", "Chance", ""], rows),
        examples=[(title, item) for title, item in typical if item],
        cost=_cost(results.cost),
    )


def side_by_side(rows: Sequence[RunGroup], *, interval: bool = False) -> TextTable:
    """The headline figures of runs on one world, under the bare model's and chance."""
    columns = headlines([run for row in rows for run in row.runs])
    references = [_references(rows[0].runs[0], column) for column in columns]
    lines = [
        [label, *cells]
        for label, *cells in zip(("(bare model)", "(chance)"), *references, strict=True)
        if any(cells)
    ]
    lines += [[row.label, *(_measured(row, c, interval=interval) for c in columns)] for row in rows]
    return TextTable("", ["", *(column.title for column in columns)], lines)


def headlines(runs: Sequence[Results]) -> list[Column]:
    return [column for column in columns_of(runs) if column.headline is not None]


def setup(results: Results) -> str:
    return f"{results.model_name}, {results.facts}, seed {results.config.seed}"


def verdict(results: Results) -> list[str]:
    """With anything that limits it."""
    paragraphs = results.outcome.verdict.text.splitlines()
    if not results.outcome.valid:
        paragraphs.insert(0, "This run failed a check. Do not use its figures.")
    if results.outcome.uses_gold:
        paragraphs.append(GOLD_NOTE)
    if results.details.changes:
        paragraphs.append("The saved memory has been changed since it was measured.")
    if (epochs := results.details.training) and epochs[-1].number < epochs[-1].of:
        paragraphs.append(
            f"Training stopped early, after epoch {epochs[-1].number} of {epochs[-1].of}."
        )
    return paragraphs


def _measured(row: RunGroup, column: Column, *, interval: bool) -> str:
    metric = row.metric(column)
    if metric.value is None:
        return "n/a"
    if not _is_count(row.runs[0], column):
        if metric.low is not None:
            text = figure(metric, decimals=2)
            return text if interval else text.partition(" ")[0]
        return f"{figure(metric)} (n={metric.n:,})" if interval and metric.n else figure(metric)
    if interval and metric.low is not None:
        return f"{_fraction(metric)} [{metric.low:.2f}, {metric.high:.2f}]"
    return _fraction(metric)


def _references(results: Results, column: Column) -> tuple[str, str]:
    """The bare model's figure and chance, where they were measured."""
    bare, chance = (
        results.metrics.get(f"{r}_{column.metric}", Metric()) for r in ("bare", "chance")
    )
    shown = _fraction(bare) if _is_count(results, column) else amount(bare.value)
    return (
        "" if bare.value is None else shown,
        "" if chance.value is None else amount(float(round(chance.value, 3) or chance.value)),
    )


def _is_count(results: Results, column: Column) -> bool:
    """Whether its figure is the share of right marks in its set, and so can be shown as k/n."""
    marks, metric = results.correct.get(column.paired_on), results.metrics.get(column.metric)
    if not (marks and metric):
        return False
    return (metric.value, metric.n) == (marks.count("1") / len(marks), len(marks))


def _fraction(metric: Metric) -> str:
    return f"{successes(metric):,}/{metric.n:,}"


def _typical(run: FinishedRun, column: Column) -> Item | None:
    """The first reply with the commoner mark, so that no example flatters."""
    name, marks = column.paired_on.rpartition("/")[2], run.results.correct.get(column.paired_on)
    by_panel = defaultdict(list)
    for item in run.items:
        if item.set == name:
            by_panel[item.panel].append(item)
    # Other panels may have asked the set too, and marked it in their own way.
    for items in by_panel.values():
        if marks and marks_of(items) == marks:
            mostly_right = 2 * marks.count("1") > len(marks)
            return next(item for item in items if bool(item.correct) == mostly_right)
    return None


def _cost(cost: Cost) -> str:
    parts = [f"{amount(cost.seconds.get('write', 0.0))} s to write"]
    if cost.shared_seconds:
        parts.append(f"{amount(cost.all_shared_seconds)} s of training once per model")
    parts.append(f"{cost.parameters:,} parameters")
    if cost.saved_bytes is not None:
        parts.append(f"{filesize.decimal(cost.saved_bytes)} saved")
    if cost.added_ms is not None:
        parts.append(f"{cost.added_ms:+.1f} ms a token")
    return ", ".join(parts)
