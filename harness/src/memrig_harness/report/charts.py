"""The report's charts. Each is None where a run has no data for it."""

import base64
import io
import warnings
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from attrs import frozen
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from memrig.panels import Metric
from memrig_harness.pairing import Row
from memrig_harness.results import Results
from memrig_harness.sheets import printable
from memrig_harness.verdict import INTERFERENCE, RECALL

BLUE, ORANGE, GREEN = "#0072b2", "#d55e00", "#009e73"
MARKERS = "osD^vPX"  # against ten colours, so that no pair comes twice in seventy
MOST_FACTS, MOST_SLOTS = 96, 128


@frozen
class Chart:
    title: str
    caption: str
    svg: bytes

    @property
    def uri(self) -> str:
        """As an image, so that nothing in it can act on the page."""
        return "data:image/svg+xml;base64," + base64.b64encode(self.svg).decode()


def heat_map(results: Results) -> Chart | None:
    probes = results.details.get("panels", {}).get("addressing", {}).get("probes", ())
    by_fact: dict[str, list[dict[int, float]]] = defaultdict(list)
    for probe in (each for each in probes if each["trained"]):
        by_fact[probe["record"]].append(dict(zip(probe["slots"], probe["weights"], strict=True)))
    if not by_fact:
        return None
    facts = sorted(by_fact)[:MOST_FACTS]
    slots = sorted({slot for fact in facts for own in by_fact[fact] for slot in own})
    grid = np.array(
        [np.mean([[own.get(s, 0) for s in slots] for own in by_fact[f]], axis=0) for f in facts]
    )
    # Slots come in the order of the facts that they dominate, so distinct ones form a diagonal.
    order = list(dict.fromkeys([*grid.argmax(1).tolist(), *np.argsort(-grid.sum(0)).tolist()]))
    figure, axes = _blank(9, 1.4 + 0.11 * len(facts))
    image = axes.imshow(
        grid[:, order[:MOST_SLOTS]], cmap="Blues", vmin=0, aspect="auto", interpolation="none"
    )
    axes.set_yticks(range(len(facts)), map(_label, facts), fontsize=6, parse_math=False)
    axes.set(xticks=[], xlabel=f"{min(len(slots), MOST_SLOTS)} slots, in order of first use")
    figure.colorbar(image, label="weight", shrink=0.6)
    caption = "Each fact's three heaviest slots, averaged over its trained phrasings."
    return _chart("Facts by slot", f"{caption} One dark column is collapse.", figure)


def epochs(results: Results) -> Chart | None:
    looks = results.details.get("panels", {}).get("addressing", {}).get("epochs")
    if not looks:
        return None
    figure = Figure(figsize=(9, 3), layout="constrained")
    left, right = figure.subplots(1, 2)
    numbers = [look["epoch"] for look in looks]
    left.plot(numbers, [look["distinct_slots"] for look in looks], "o-", color=BLUE)
    left.set(xlabel="epoch", ylabel="dominant slots", ylim=(0, None))
    for name, colour in (
        ("within_fact_similarity", BLUE),
        ("between_fact_similarity", ORANGE),
        ("top_slot_share", GREEN),
    ):
        label = name.replace("_", " ")
        right.plot(numbers, [look[name] for look in looks], "o-", color=colour, label=label)
    right.set(xlabel="epoch", ylim=(-0.03, 1.03))
    right.legend(fontsize="small")
    caption = "Addresses follow the fact when the similarity within facts is above that between."
    return _chart("Addressing over epochs", caption, figure)


def trade_off(rows: Sequence[Row]) -> Chart | None:
    points: dict[tuple[Metric, Metric], list[str]] = defaultdict(list)
    for row in rows:
        x, y = row.metric("interference_bank"), row.metric("recall")
        if x.value is not None and y.value is not None:
            points[x, y].append(row.label)
    if not points:
        return None
    figure, axes = _blank(9, 4.6)
    axes.fill_between([-0.1, INTERFERENCE], RECALL, 1.05, color=GREEN, alpha=0.12, linewidth=0)
    handles = [
        axes.errorbar(
            x.value or 0,
            y.value or 0,
            _bars([y]),
            _bars([x]),
            MARKERS[n % len(MARKERS)],
            elinewidth=0.6,
        ).lines[0]
        for n, (x, y) in enumerate(points)
    ]
    names = [",\n".join(map(_label, labels)) for labels in points.values()]
    legend = figure.legend(handles, names, loc="outside right upper", fontsize="small")
    for text in legend.get_texts():
        text.set_parse_math(False)
    axes.set(xlabel="interference: control accuracy lost", ylabel="recall", ylim=(-0.05, 1.05))
    caption = "Bars are 95% intervals. The shaded corner meets both of GOAL_6's thresholds."
    return _chart("Recall against interference", caption, figure)


def taxonomy(results: Results) -> Chart | None:
    if not (table := results.tables.get("failure class")):
        return None
    figure, axes = _blank(6, 2.8)
    counts = [round((row["share"].value or 0) * row["share"].n) for row in table.values()]
    colours = [ORANGE] * (len(counts) - 1) + [GREEN]
    axes.bar_label(axes.barh(range(len(counts)), counts, color=colours), padding=3)
    axes.set_yticks(range(len(counts)), map(_label, table), parse_math=False)
    axes.set(xlabel="two-hop questions", xlim=(0, 1.1 * sum(counts)))
    axes.invert_yaxis()
    return _chart("Where composition fails", "Each reply, at the first link that broke.", figure)


def gates(results: Results) -> Chart | None:
    if not (table := results.tables.get("gate")):
        return None
    figure, axes = _blank(6, 2.8)
    for name, colour in (("recall", BLUE), ("control", ORANGE)):
        own = [row[name] for row in table.values()]
        values = [each.value or 0 for each in own]
        axes.errorbar([*map(float, table)], values, _bars(own), fmt="o-", color=colour, label=name)
    axes.set(xlabel="gate", ylabel="accuracy", ylim=(-0.03, 1.03))
    axes.legend(fontsize="small")
    return _chart("The gate sweep", "Bars are 95% intervals.", figure)


def retention(results: Results) -> Chart | None:
    if not (table := results.tables.get("records written")):
        return None
    figure, axes = _blank(6, 2.8)
    own = [row["recall"] for row in table.values()]
    values = [each.value or 0 for each in own]
    axes.errorbar([*map(int, table)], values, _bars(own), fmt="o-", color=BLUE)
    axes.set(xscale="log", xlabel="records written", ylabel="recall", ylim=(-0.03, 1.03))
    return _chart("Retention", "Each point is a new memory. Bars are 95% intervals.", figure)


def _bars(metrics: Sequence[Metric]) -> list[list[float]]:
    ends = [(each.value or 0, each.low, each.high) for each in metrics]
    return [
        [0 if low is None else max(value - low, 0) for value, low, _ in ends],
        [0 if high is None else max(high - value, 0) for value, _, high in ends],
    ]


def _label(text: str) -> str:
    return printable(text if len(text) <= 40 else text[:39] + "…")


def _blank(width: float, height: float) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots()


def _chart(title: str, caption: str, figure: Figure) -> Chart:
    output = io.BytesIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "memrig"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, in its own fonts
        figure.savefig(output, format="svg", metadata={"Date": None, "Creator": None})
    return Chart(title, caption, output.getvalue())
