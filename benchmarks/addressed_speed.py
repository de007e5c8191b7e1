"""What `addressed` adds to a question, with 100,000 facts: python benchmarks/addressed_speed.py

Each question is new, and goes alone to its first token, with the memory and without. With
--first-use, it instead times the shared parts in an empty cache, and a first reply.
"""

import argparse
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial

from addressed_sets import facts, questions

from memrig import GENERIC_PROMPTS, Memory, Record, load_host
from memrig_harness.settings import RunConfig
from memrig_harness.worlds.people import RELATIONS

STORED, ASKED = 100_000, 40


def filler(count: int) -> list[Record]:
    """Four facts for each person, one of which leads to another person."""
    rng = random.Random(1)
    syllables = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]

    def name() -> str:
        return " ".join("".join(rng.choices(syllables, k=3)).capitalize() for _ in range(2))

    people = [name() for _ in range(count // 4)]
    return [
        Record.of(
            person,
            relation,
            rng.choice(people) if relation == "mentor" else name(),
            id=f"{n}/{relation}",
        )
        for n, person in enumerate(people)
        for relation in ("mentor", *rng.sample(RELATIONS[1:], 3))
    ]


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def main() -> None:
    started = time.perf_counter()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=RunConfig().model)
    parser.add_argument("--first-use", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as empty:
        if options.first_use:
            os.environ["MEMRIG_CACHE"] = empty
        host = load_host(options.model, device="cpu")
        memory, asked = Memory(host, "addressed"), questions("mixed_questions_dev")
        memory.write(facts("mixed_dev"))
        memory.generate([asked[1].question])
    print(f"to a first reply: {time.perf_counter() - started:.0f} s; {memory.shared.seconds}")
    if options.first_use:
        return
    records = filler(STORED)
    print(f"writing {STORED:,} facts: {timed(partial(memory.write, records)):.1f} s")
    print(f"the first question: {timed(partial(memory.generate, [asked[0].question])):.1f} s")
    groups = {
        "a stored fact, rephrased": [a.question for a in asked[2:] if a.set == "rephrased"],
        "a stored subject, no fact": [a.question for a in asked if a.set == "unknown"][::2],
        "no stored subject": GENERIC_PROMPTS,
    }
    for name, group in groups.items():
        ours, bare = (
            [timed(partial(runner.generate, [question], 1)) for question in group[:ASKED]]
            for runner in (memory.runner, host.bare())
        )
        low, middle, high = statistics.quantiles(
            1000 * (a - b) for a, b in zip(ours, bare, strict=True)
        )
        usual = 1000 * statistics.median(bare)
        print(f"{name}: {middle:+.0f} ms ({low:+.0f}, {high:+.0f}), beside the bare {usual:.0f} ms")


if __name__ == "__main__":
    main()
