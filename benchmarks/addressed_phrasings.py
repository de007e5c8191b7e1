"""Free phrasings, by generation: python benchmarks/addressed_phrasings.py [--split blind]

Replies are marked by the harness's scorer, with the subject's other values as rivals. A question
that no record answers passes if nothing is read, or if the reply gives no value of what was read
or of a subject that it names. With --curve, only addresses are formed, at several thresholds.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

from addressed_sets import Asked, Trial, everyday, facts, mixed, public, rows
from attrs import evolve

from memrig import Example, Host, Judge, Memory, Record, Reply, load_host, names
from memrig.panels import Probe
from memrig_addressed.addressing import Addresser
from memrig_addressed.mechanism import Addressed
from memrig_harness.measure.scoring import is_correct, parse, yes_or_no
from memrig_harness.settings import RunConfig

MEMORIES: dict[str, tuple[str, dict[str, Any]]] = {
    "addressed": ("addressed", {}),
    "unsteered": ("addressed", {"steer": False}),
    "rag": ("rag", {}),
    "judged": ("rag", {"judge": Judge.DEFAULT}),
    "ranked": ("rag", {"judge": Judge.BUILT_IN, "judge_weight": 0.1}),
}
THRESHOLDS = (-2.0, -1.0, 0.0, 1.0, 2.0, 3.0)


def passes(asked: Asked, reply: Reply, table: Sequence[dict[str, str]]) -> bool:
    if asked.answer in ("yes", "no"):
        return yes_or_no(reply.text) == asked.answer
    read = [table[int(id)] for access in reply.accesses for id in access.records]
    answer, *also = (asked.answer or "").split(" | ")
    subjects = {
        r["subject"] for r in table if r["object"] == answer or names(asked.question, r["subject"])
    }
    near = [row for row in table if row["subject"] in subjects] + ([] if answer else read)
    rivals = tuple({row["object"] for row in near} - {answer, *also})
    probe = Probe(id="", question=asked.question, answer=answer, also=tuple(also), rivals=rivals)
    if asked.answer is None:
        return not (read and parse(reply.text, probe))
    return is_correct(reply.text, probe)


def generated(host: Host, split: str, label: str) -> Iterator[str]:
    table = rows(f"mixed_{split}")
    for trial in mixed(split):
        with Memory(host, *MEMORIES[label]) as memory:
            memory.write(trial.records)
            # Where nothing is read, the reply is the bare model's, and needs no marking.
            rows_ = memory.runner.rows([asked.question for asked in trial.asked])
            wanted = [
                a for a, row in zip(trial.asked, rows_, strict=True) if row.key or a.set == "yes_no"
            ]
            replies = memory.generate([asked.question for asked in wanted], trace=True)
        marks = {a: passes(a, reply, table) for a, reply in zip(wanted, replies, strict=True)}
        for name, group in groupby(trial.asked, lambda asked: asked.set):
            outcomes = [marks.get(asked, asked.answer is None) for asked in group]
            yield f"{label:<10}{trial.name:<9}{name:<14}{sum(outcomes):>3}/{len(outcomes)}"


def languages(host: Host) -> Iterator[str]:
    """With the multilingual preset: each fact's paraphrase, with it written and left out."""
    table, preset = rows("languages"), Addressed.presets["multilingual"]["settings"]
    records = [
        Record(str(n), row["statement"], (Example(row["question"], row["object"]),), fact.triple)
        for n, (row, fact) in enumerate(zip(table, facts("languages"), strict=True))
    ]
    right = left_alone = 0
    for half in (0, 1):
        with Memory(host, "addressed", preset) as memory:
            memory.write(records[half::2])
            asked = [row["paraphrase"] for row in table]
            replies = memory.generate(asked[half::2], max_new_tokens=24)
            right += sum(
                map(names, (r.text for r in replies), (r["object"] for r in table[half::2]))
            )
            left_alone += sum(not row.key for row in memory.runner.rows(asked[1 - half :: 2]))
    yield f"rephrased {right}/{len(table)}, unwritten and left alone {left_alone}/{len(table)}"


def curve(host: Host, trial: Trial, judge: str) -> Iterator[str]:
    """The share whose answer is addressed, or for the unanswerable, that are left alone."""
    with Memory(host, "addressed", {"judge": judge}) as memory:
        memory.write(trial.records)
        plugin: Any = memory.plugin
        for helper in filter(None, (plugin.ranker, plugin.judge, plugin.intents)):
            ask = lru_cache(None)(helper.scores)
            helper.scores = lambda *texts, ask=ask: ask(*map(tuple, texts))
        marks: dict[str, list[list[bool]]] = defaultdict(list)
        search = plugin.addresser.search
        search.finish = lambda: None  # so that each question is encoded once
        scorers = (evolve(plugin.addresser.scorer, threshold=value) for value in THRESHOLDS)
        addressers = [Addresser(search, scorer, plugin.intents) for scorer in scorers]
        for kind, question, answer in trial.asked:
            if kind in ("rephrased", "paraphrase", "unknown", "locality", "specificity"):
                plans = (addresser.plan(question) for addresser in addressers)
                marks[kind].append([_holds(plugin.index, plan, answer) for plan in plans])
    for kind, table in marks.items():
        shares = "".join(f"{sum(column) / len(table):>6.2f}" for column in zip(*table, strict=True))
        yield f"{trial.name:<12}{kind:<12}{len(table):>4}{shares}"


def _holds(index: Any, plan: Any, answer: str | None) -> bool:
    held = [
        entry for chain in (plan.chains if plan else ()) for entry in index.held(*chain[-1][:2])
    ]
    return any(answer in entry.statement for entry in held) if answer else plan is None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=RunConfig().model)
    parser.add_argument(
        "--split", default="dev", choices=("dev", "dev2", "dev3", "dev4", "dev5", "blind")
    )
    parser.add_argument("--memories", default=",".join(MEMORIES))
    parser.add_argument("--curve", action="store_true")
    parser.add_argument("--languages", action="store_true")
    parser.add_argument("--judge", default=Judge.DEFAULT, help="for --curve")
    options = parser.parse_args()
    host, blind = load_host(options.model), options.split == "blind"
    if options.languages:
        print(*languages(host))
        return
    if options.curve:
        print(f"{'threshold':<28}" + "".join(f"{threshold:>6}" for threshold in THRESHOLDS))
        trials = next(mixed(options.split)), next(everyday("held_out" if blind else "dev"))
        for trial in (*trials, next(public(200 if blind else 0))):
            print(*curve(host, trial, options.judge), sep="\n", flush=True)
        return
    for label in options.memories.split(","):
        print(*generated(host, options.split, label), sep="\n", flush=True)


if __name__ == "__main__":
    main()
