"""What `addressed` adds to a token, and how fast it writes: python benchmarks/addressed_speed.py

The bare model and the memory are made to give the same reply, token by token, in alternating
rounds. LoRA is given one epoch, of the ten that it takes to learn.
"""

import argparse
import random
import statistics
import time
from collections.abc import Callable
from functools import partial

from memrig import Example, Memory, Record, load_host, plain_text
from memrig_harness.config import RunConfig
from memrig_harness.worlds.people import RELATIONS

STORED, WRITTEN, ROUNDS = 100_000, 1000, 9


def facts(count: int) -> list[Record]:
    """Four for each person, one of which leads to another person."""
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=RunConfig().model)
    host, records = load_host(parser.parse_args().model, device="cpu"), facts(STORED)
    prose = " ".join(plain_text("tune")[-1][0].split()[:24])
    with Memory(host, "addressed") as memory:
        memory.prepare()
        print(f"writing {STORED:,} facts: {timed(partial(memory.write, records)):.1f} s")
        for rows in (1, 16):
            for kind, ending in (("the value alone", "."), ("and 24 words more", f". {prose}")):
                shares = []
                for round in range(ROUNDS):
                    # New questions each time, and not the written ones, so that no cache helps.
                    asked = [
                        each.triple for each in records[round * 997 :: 6001][:rows] if each.triple
                    ]
                    examples = [
                        Example(
                            f"Could you look up the {t.relation} for {t.subject}?",
                            t.object + ending,
                        )
                        for t in asked
                    ]
                    runners = [host.bare(), memory.runner][:: (-1) ** round]
                    seconds = [timed(partial(r.logits, examples, stepwise=True)) for r in runners]
                    bare, now = seconds[:: (-1) ** round]
                    shares.append(now / bare - 1)
                low, middle, high = statistics.quantiles(shares)
                print(f"batch {rows}, {kind}: {middle:+.1%} (quartiles {low:+.1%}, {high:+.1%})")
    with Memory(host, "addressed") as memory, Memory(host, "lora", {"epochs": 1}) as lora:
        memory.prepare()
        ours, theirs = (timed(partial(each.write, records[:WRITTEN])) for each in (memory, lora))
    print(
        f"{WRITTEN:,} facts: {ours:.3f} s; one epoch of LoRA {theirs:.0f} s ({theirs / ours:,.0f}x)"
    )


if __name__ == "__main__":
    main()
