"""`addressed`'s time per token and per write: python benchmarks/addressed_speed.py

The bare model and the memory are made to give the same reply, token by token, in alternating
rounds. On a shared machine that comparison is noisy, so the time spent at the memory's two sites is
also measured, as a share of the rest of the same call. LoRA is given one epoch, of the ten that it
takes to learn.
"""

import argparse
import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

from memrig import Example, Memory, Record, load_host, plain_text
from memrig.engine import wiring
from memrig.engine.stream import Stream
from memrig_harness.settings import RunConfig
from memrig_harness.worlds.people import RELATIONS

STORED, WRITTEN, ROUNDS = 100_000, 1000, 11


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


@contextmanager
def clocking() -> Iterator[list[float]]:
    """The seconds of each visit to a layer's or the logits site, host overhead included."""
    spent: list[float] = []

    def clocked(work: Callable[..., object]) -> Callable[..., object]:
        def run(*arguments: object) -> object:
            started, result = time.perf_counter(), work(*arguments)
            spent.append(time.perf_counter() - started)
            return result

        return run

    with (
        patch.object(wiring, "_layer_hook", clocked(wiring._layer_hook)),
        patch.object(Stream, "finish", clocked(Stream.finish)),
    ):
        yield spent


def added(memory: Memory, examples: Sequence[Example], *, bare_first: bool) -> tuple[float, ...]:
    """The relative overhead: timed at the sites, and by wall clock against the bare model."""

    def bare() -> float:
        return timed(partial(memory.host.bare().logits, examples, stepwise=True))

    before = bare() if bare_first else None
    with clocking() as spent:
        now = timed(partial(memory.runner.logits, examples, stepwise=True))
    return sum(spent) / (now - sum(spent)), now / (before or bare()) - 1


def spread(shares: Sequence[float]) -> str:
    low, middle, high = statistics.quantiles(shares)
    return f"{middle:+.1%} ({low:+.1%}, {high:+.1%})"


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
                    asked = [r.triple for r in records[round * 197 :: 6001][:rows] if r.triple]
                    examples = [
                        Example(
                            f"Could you look up the {t.relation} for {t.subject}?",
                            t.object + ending,
                        )
                        for t in asked
                    ]
                    shares.append(added(memory, examples, bare_first=round % 2 == 0))
                sites, whole = map(spread, zip(*shares, strict=True))
                print(f"batch {rows}, {kind}: at the sites {sites}; against the bare model {whole}")
    with Memory(host, "addressed") as memory, Memory(host, "lora", {"epochs": 1}) as lora:
        memory.prepare()
        ours, theirs = (timed(partial(m.write, records[:WRITTEN])) for m in (memory, lora))
    print(
        f"{WRITTEN:,} facts: {ours:.3f} s; one epoch of LoRA {theirs:.0f} s ({theirs / ours:,.0f}x)"
    )


if __name__ == "__main__":
    main()
