"""`addressed` on free phrasings: python benchmarks/addressed_phrasings.py [--held-out]

The facts and questions in data/ are model-written, by a writer that saw nothing of memrig.
everyday_*.csv has a rephrasing of each fact, and questions_*.csv asks about linked_*.csv. Only
addresses are formed. A wrong one is far worse if it gives a bare value than if it quotes.
"""

import argparse
import csv
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from memrig import Memory, Record, load_host
from memrig_addressed.addressing import Prompt
from memrig_harness.settings import RunConfig
from memrig_harness.worlds import load_world

DATA = Path(__file__).parent / "data"
OUTCOMES = ("right", "nothing", "wrong, quoted", "wrong, bare")
Asked = tuple[str, str, str | None]
"""A set, a question, and its answer if there is one."""


def trials(split: str) -> Iterator[tuple[Sequence[Record], list[Asked]]]:
    world = load_world(str(DATA / f"everyday_{split}.csv"), 1, None)
    probes = world.probes["paraphrase"]
    yield world.records, [("rephrased", probe.question, probe.answer) for probe in probes]
    for half in (world.records[::2], world.records[1::2]):
        written = {record.id for record in half}
        yield half, [("unwritten", p.question, None) for p in probes if p.records[0] not in written]
    with (DATA / f"questions_{split}.csv").open(encoding="utf-8") as file:
        asked = [(r["set"], r["question"], r["answer"] or None) for r in csv.DictReader(file)]
    yield load_world(str(DATA / f"linked_{split}.csv"), 1, None).records, asked


def outcome(controller: Any, question: str, answer: str | None) -> str:
    (plan,) = controller.addresser.of_prompts([Prompt(question)])
    if plan is None:
        return "nothing" if answer else "right"
    if (stored := controller.read(plan.keys[-1]).assertion) and stored.value == answer:
        return "right"
    return "wrong, bare" if plan.sure or not stored else "wrong, quoted"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=RunConfig().model)
    parser.add_argument("--held-out", action="store_true")
    options = parser.parse_args()
    host, counts = load_host(options.model), defaultdict[str, Counter[str]](Counter)
    for records, asked in trials("held_out" if options.held_out else "dev"):
        with Memory(host, "addressed") as memory:
            memory.write(records)
            plugin: Any = memory.plugin
            for name, question, answer in asked:
                counts[name][outcome(plugin.controller, question, answer)] += 1
    print(f"{'':<12}", *(f"{column:>14}" for column in ("n", *OUTCOMES)))
    for name, tally in counts.items():
        print(f"{name:<12}", *(f"{n:>14}" for n in (tally.total(), *(tally[o] for o in OUTCOMES))))


if __name__ == "__main__":
    main()
