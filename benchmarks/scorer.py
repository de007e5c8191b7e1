"""How often the scorer errs, against labels that were made without seeing its marks.

    python benchmarks/scorer.py --data FOLDER          the error rates
    python benchmarks/scorer.py --draw RUNS... > FILE  replies to label

FOLDER holds the public files that some replies were about. Without it those are left out.
"""

import argparse
import hashlib
import json
import random
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import attrs

from memrig.panels import Probe, World
from memrig_harness.measure.scoring import is_correct
from memrig_harness.measure.stats import rate
from memrig_harness.readers.files import FileOptions
from memrig_harness.report.numbers import figure
from memrig_harness.store.results import read_items, read_results
from memrig_harness.worlds import WORLDS, load_world

LABELS = Path(__file__).parent / "data" / "labelled_replies.jsonl"
PANELS = ("recall", "composition", "interference")
SIZE = 400

Row = dict[str, Any]


@cache
def world(name: str, seed: int, limit: int | None) -> World:
    return load_world(name, seed, limit)


def replies(folders: list[Path]) -> Iterator[tuple[Row, Probe]]:
    """Each distinct reply to a question that has an answer."""
    seen = set()
    for path in sorted(file for folder in folders for file in folder.rglob("results.json")):
        run = read_results(path)
        if any(getattr(run.config, name) for name in attrs.fields_dict(FileOptions)):
            raise SystemExit(f"{path} read its file with settings, which the labels cannot record")
        source, seed, limit = run.config.world, run.config.seed, run.config.limit
        sets = world(source, seed, limit).probes
        probes = {(name, probe.id): probe for name, group in sets.items() for probe in group}
        for item in read_items(path.with_name("items.jsonl")):
            probe = probes.get((item.set, item.id))
            if probe and probe.answer and item.panel in PANELS:
                if (key := (probe.question, probe.answer, item.output)) not in seen:
                    row = {"mechanism": run.mechanism, "world": Path(source).name, "seed": seed}
                    row |= {"limit": limit, "set": item.set, "id": item.id}
                    yield row | {"reply": item.output}, probe
                seen.add(key)


def held_out(probe: Probe) -> bool:
    """Replies to the other half of the questions may be read while the scorer is worked on."""
    return bool(hashlib.sha256(probe.question.encode()).digest()[0] % 2)


def draw(folders: list[Path], seed: int) -> None:
    """Sample evenly over worlds, then over mechanisms. The scorer's marks play no part."""
    groups: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row, probe in replies(folders):
        if held_out(probe):
            asked = {"question": probe.question, "expected": [probe.expected, *probe.aliases]}
            source = "controls" if row["set"].startswith("control") else row["world"]
            groups[source][row["mechanism"]].append(row | asked)
    generator, drawn = random.Random(seed), 0
    while drawn < SIZE and groups:
        source = generator.choice(sorted(groups))
        rows = groups[source][mechanism := generator.choice(sorted(groups[source]))]
        print(json.dumps(rows.pop(generator.randrange(len(rows))), ensure_ascii=False))
        drawn += 1
        if not rows:
            del groups[source][mechanism]
        if not groups[source]:
            del groups[source]


def measure(data: Path | None) -> None:
    marks = []
    for row in map(json.loads, LABELS.read_text(encoding="utf-8").splitlines()):
        if row["world"] in WORLDS or data:
            source = row["world"] if row["world"] in WORLDS else str(data) + "/" + row["world"]
            probes = world(source, row["seed"], row["limit"]).probes[row["set"]]
            probe = next(p for p in probes if p.id == row["id"])
            marks.append((row["right"], mark := is_correct(row["reply"], probe)))
            if mark != row["right"]:
                print(f"marked {mark}: {probe.question!r} {probe.answer!r} {row['reply']!r}")
    for name, label in (("False passes", False), ("False failures", True)):
        of_all = rate(right == label and mark != label for right, mark in marks)
        of_kind = rate(mark != label for right, mark in marks if right == label)
        errors = round((of_all.value or 0) * of_all.n)
        print(
            f"{name}: {errors}. Of all {of_all.n}: {figure(of_all)}. "
            f"Of the {of_kind.n} labelled {'right' if label else 'wrong'}: {figure(of_kind)}."
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--draw", type=Path, nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    draw(options.draw, options.seed) if options.draw else measure(options.data)
