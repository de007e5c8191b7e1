"""A run's figures over the records after the first N: python benchmarks/held_out.py RUN...

A mechanism that was developed on a file's first records is judged on the others.
"""

import argparse
from collections import defaultdict
from pathlib import Path

from memrig_harness.measure.stats import rate
from memrig_harness.report.numbers import figure
from memrig_harness.store.results import read_items

SETS = ("recall", "paraphrase", "locality")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--after", type=int, default=200)
    options = parser.parse_args()
    for run in options.runs:
        marks: dict[str, list[bool]] = defaultdict(list)
        for item in read_items(run / "items.jsonl"):
            if item.set in SETS and item.panel in ("recall", "interference"):
                number = int(item.id.partition("/")[0].removeprefix("record-"))
                if number > options.after:
                    marks[item.set].append(item.correct)
        print(
            run,
            *(
                f"{name} {figure(rate(correct))} of {len(correct)}"
                for name, correct in marks.items()
            ),
            sep="\n  ",
        )


if __name__ == "__main__":
    main()
