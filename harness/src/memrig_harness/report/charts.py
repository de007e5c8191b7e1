"""The report's charts. Each is None where a run has no data for it."""

import base64
import io
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from attrs import frozen
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from memrig.panels import Metric
from memrig_harness.measure.score import SCORE
from memrig_harness.measure.stats import successes
from memrig_harness.report.comparison import columns_of
from memrig_harness.report.pairing import RunGroup
from memrig_harness.report.tables import printable
from memrig_harness.store.results import Results

BLUE, ORANGE, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#59636e"
NARROW = 5.2
"""Inches. At a phone's width, a wider chart's text is too small to read."""
MOST_FACTS, MOST_SLOTS = 96, 128


@frozen
class Chart:
    title: str
    caption: str
    figure: Figure

    def drawn(self, form: str) -> bytes:
        """As "svg" or "pdf". The same chart gives the same bytes."""
        output = io.BytesIO()
        style: Any = {"svg.fonttype": "none", "svg.hashsalt": "memrig", "pdf.fonttype": 42}
        undated = {"Date" if form == "svg" else "CreationDate": None, "Creator": None}
        with rc_context(style), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # a browser draws text in its own fonts
            self.figure.savefig(output, format=form, metadata=undated)
        return output.getvalue()

    @property
    def uri(self) -> str:
        """As an image, so that nothing in it can act on the page."""
        return "data:image/svg+xml;base64," + base64.b64encode(self.drawn("svg")).decode()


def heat_map(results: Results) -> Chart | None:
    probes = results.details.panels.get("addressing", {}).get("probes", ())
    by_fact: dict[str, list[dict[int, float]]] = defaultdict(list)
    for probe in (p for p in probes if p["trained"]):
        by_fact[probe["record"]].append(dict(zip(probe["slots"], probe["weights"], strict=True)))
    if not by_fact:
        return None
    facts = sorted(by_fact)[:MOST_FACTS]
    slots = sorted({slot for fact in facts for address in by_fact[fact] for slot in address})
    grid = np.array(
        [
            np.mean([[address.get(s, 0) for s in slots] for address in by_fact[f]], axis=0)
            for f in facts
        ]
    )
    # Slots come in the order of the facts that they dominate, so distinct ones form a diagonal.
    order = list(dict.fromkeys([*grid.argmax(1).tolist(), *np.argsort(-grid.sum(0)).tolist()]))
    figure, axes = _blank(NARROW, 1.4 + 0.11 * len(facts))
    image = axes.imshow(
        grid[:, order[:MOST_SLOTS]], cmap="Blues", vmin=0, aspect="auto", interpolation="none"
    )
    axes.set_yticks(range(len(facts)), map(_label, facts), fontsize=6, parse_math=False)
    axes.set(xticks=[], xlabel=f"{min(len(slots), MOST_SLOTS)} slots, in order of first use")
    figure.colorbar(image, label="weight", shrink=0.6)
    caption = "Each fact's three heaviest slots, averaged over its trained phrasings."
    return Chart("Facts by slot", f"{caption} One dark column is collapse.", figure)


def epochs(results: Results) -> Chart | None:
    looks = results.details.panels.get("addressing", {}).get("epochs")
    if not looks:
        return None
    figure = Figure(figsize=(NARROW, 4.4), layout="constrained")
    upper, lower = figure.subplots(2, 1, sharex=True)
    numbers = [look["epoch"] for look in looks]
    upper.plot(numbers, [look["distinct_slots"] for look in looks], "o-", color=BLUE)
    upper.set(ylabel="dominant slots", ylim=(0, None))
    for name, colour in (
        ("within_fact_similarity", BLUE),
        ("between_fact_similarity", ORANGE),
        ("top_slot_share", GREEN),
    ):
        label = name.replace("_", " ")
        lower.plot(numbers, [look[name] for look in looks], "o-", color=colour, label=label)
    lower.set(xlabel="epoch", ylim=(-0.03, 1.03))
    lower.legend(fontsize="small")
    caption = "Addresses follow the fact when the similarity within facts is above that between."
    return Chart("Addressing over epochs", caption, figure)


def trade_off(rows: Sequence[RunGroup], highlighted: RunGroup | None = None) -> Chart | None:
    """A line for each row, with what it gains on the left and what it costs on the right."""
    columns = {c.metric: c for c in columns_of(run for row in rows for run in row.runs)}
    if len(rows) < 2 or not columns.keys() >= {"recall", "paraphrase", "interference_bank"}:
        return None
    figure = Figure(figsize=(NARROW, 1.1 + 0.24 * len(rows)), layout="constrained")
    gains, losses = figure.subplots(1, 2, sharey=True, width_ratios=(3, 2))
    for axes, name, style, colour, offset in (
        (gains, "recall", "o", BLUE, -0.17),
        (gains, "paraphrase", "s", GREEN, 0.17),
        (losses, "interference_bank", "D", ORANGE, 0),
    ):
        points = [(n, row.metric(columns[name])) for n, row in enumerate(rows)]
        points = [(n, metric) for n, metric in points if metric.value is not None]
        axes.errorbar(
            [metric.value or 0 for _, metric in points],
            [n + offset for n, _ in points],
            xerr=_bars([metric for _, metric in points]),
            fmt=style,
            color=colour,
            markersize=4,
            elinewidth=0.7,
            label=columns[name].title.lower(),
        )
    gains.set_yticks(range(len(rows)), [_label(row.label) for row in rows], parse_math=False)
    gains.set(xlim=(-0.06, 1.06), ylim=(len(rows) - 0.5, -0.5), xlabel="share right")
    losses.set(xlabel="accuracy lost")
    losses.axvline(0, color=GREY, linewidth=0.6)
    for n, row in enumerate(rows):
        if row is highlighted:
            gains.get_yticklabels()[n].set_fontweight("bold")
        if row is highlighted or n % 2:
            for axes in (gains, losses):
                shade = "#ffe9a8" if row is highlighted else "#f2f4f6"
                axes.axhspan(n - 0.5, n + 0.5, color=shade, linewidth=0, zorder=0)
    figure.legend(loc="outside upper right", ncols=3, frameon=False, handletextpad=0.1)
    caption = "Interference is the accuracy lost on unrelated questions. Bars are 95% intervals."
    return Chart("Recall against interference", caption, figure)


def score(rows: Sequence[RunGroup]) -> Chart | None:
    bars = {row.label: m for row in rows if (m := row.metric(SCORE)).value is not None}
    if len(bars) < 2:
        return None
    figure, axes = _blank(NARROW, 0.8 + 0.24 * len(bars))
    metrics = [*bars.values()]
    axes.barh(range(len(bars)), [m.value or 0 for m in metrics], xerr=_bars(metrics), color=BLUE)
    axes.set_yticks(range(len(bars)), map(_label, bars), parse_math=False)
    axes.set(xlim=(0, 1.03), ylim=(len(bars) - 0.5, -0.5), xlabel="score")
    caption = "The harmonic mean of recall, paraphrase, specificity, and locality or kept controls."
    return Chart("Score", caption, figure)


def taxonomy(results: Results) -> Chart | None:
    if not (table := results.tables.get("failure class")):
        return None
    figure, axes = _blank(NARROW, 2.8)
    counts = [successes(row["share"]) for row in table.values()]
    colours = [ORANGE] * (len(counts) - 1) + [GREEN]
    axes.bar_label(axes.barh(range(len(counts)), counts, color=colours), padding=3)
    axes.set_yticks(range(len(counts)), map(_label, table), parse_math=False)
    axes.set(xlabel="two-hop questions", xlim=(0, 1.1 * sum(counts)))
    axes.invert_yaxis()
    return Chart("Where composition fails", "Each reply, at the first link that broke.", figure)


def gate_sweep(results: Results) -> Chart | None:
    if not (table := results.tables.get("gate")):
        return None
    figure, axes = _blank(NARROW, 2.8)
    for name, colour in (("recall", BLUE), ("control", ORANGE)):
        metrics = [row[name] for row in table.values()]
        values = [metric.value or 0 for metric in metrics]
        axes.errorbar(
            [*map(float, table)], values, _bars(metrics), fmt="o-", color=colour, label=name
        )
    axes.set(xlabel="gate", ylabel="accuracy", ylim=(-0.03, 1.03))
    axes.legend(fontsize="small")
    return Chart("The gate sweep", "Bars are 95% intervals.", figure)


def retention(results: Results) -> Chart | None:
    if not (table := results.tables.get("records written")):
        return None
    names = next(iter(table.values()))
    curves = {name: {int(n): row[name] for n, row in table.items()} for name in names}
    return _curves(curves, "Bars are 95% intervals.")


def retention_by_row(rows: Sequence[RunGroup]) -> Chart | None:
    tables = {row.label: row.runs[0].tables.get("records written") for row in rows}
    curves = {
        label: {int(n): row["recall"] for n, row in table.items()}
        for label, table in tables.items()
        if table
    }
    return _curves(curves, "Each row's first seed. Bars are 95% intervals.") if curves else None


def of_comparison(rows: Sequence[RunGroup]) -> list[Chart]:
    return [chart for draw in (score, trade_off, retention_by_row) if (chart := draw(rows))]


def _curves(curves: Mapping[str, Mapping[int, Metric]], caption: str) -> Chart:
    figure, axes = _blank(NARROW, 2.8 + 0.1 * len(curves))
    lines: list[Any] = []
    for curve, marker in zip(curves.values(), cycle("osD^v<>"), strict=False):
        points = {n: metric for n, metric in curve.items() if metric.value is not None}
        values, bars = [m.value or 0 for m in points.values()], _bars([*points.values()])
        lines.append(axes.errorbar([*points], values, bars, marker=marker, elinewidth=0.7))
    axes.set(xscale="log", xlabel="records written", ylabel="recall", ylim=(-0.03, 1.03))
    names = [*map(_label, curves)]
    legend = figure.legend(lines, names, loc="outside lower center", ncols=2, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return Chart("Retention", caption, figure)


def _bars(metrics: Sequence[Metric]) -> list[list[float]]:
    ends = [(metric.value or 0, metric.low, metric.high) for metric in metrics]
    return [
        [0 if low is None else max(value - low, 0) for value, low, _ in ends],
        [0 if high is None else max(high - value, 0) for value, _, high in ends],
    ]


def _label(text: str) -> str:
    return printable(text if len(text) <= 40 else text[:39] + "…")


def _blank(width: float, height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots()
