"""Draws a run's suffix sweep: python -m memrig_replay.plot RUN"""

import argparse
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

LINES = {
    "imprint": ("uncorrected", "black", "-"),
    "static": ("static receipt", "#d55e00", "--"),
    "diagonal": ("diagonal ledger", "#e69f00", "-."),
    "full": ("full transport", "#0072b2", "--"),
    "floor": ("rounding floor", "grey", ":"),
}


def draw(sweep: Mapping[str, Mapping[str, Any]], path: Path) -> None:
    rows = {int(tokens): row for tokens, row in sweep.items() if int(tokens)}
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)

    def column(name: str) -> list[float]:
        return [row[name]["value"] for row in rows.values()]

    for name, (label, colour, style) in LINES.items():
        left.plot(list(rows), column(name), style, color=colour, marker=".", label=label)
    left.set(yscale="log", ylabel="difference / state norm")
    left.set_title(f"Left in the recurrent state (replay: {max(column('replay')):g})")
    left.legend(fontsize="small")
    right.plot(list(rows), column("forcing_ratio"), color="#0072b2", marker=".")
    right.set(title="Accumulated forcing", ylabel="forcing / native difference", ylim=(0, None))
    for axes in (left, right):
        axes.set_xscale("log", base=2)
        axes.set_xticks(list(rows), map(str, rows))
        axes.set_xlabel("tokens after the record")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "memrig"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m memrig_replay.plot", description=__doc__)
    parser.add_argument("run", type=Path, help="a run's folder")
    run = parser.parse_args(arguments).run
    try:
        sweep = json.loads((run / "results.json").read_bytes())["tables"]["suffix tokens"]
    except (OSError, ValueError, KeyError, TypeError):
        parser.exit(2, f"{run} holds no sweep; run the transport panel on a recurrent model\n")
    draw(sweep, run / "suffix-sweep.svg")
    print(run / "suffix-sweep.svg")


if __name__ == "__main__":
    main()
