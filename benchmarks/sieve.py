"""The sieve beside bm25s, from text to the best clause: python benchmarks/sieve.py

It needs the `bench` extra. Each system and size runs in a separate process, to isolate its peak
memory. Times include splitting the text into words. There are three kinds of log:

    triples   facts, of which the sieve is also given the subject and the relation
    text      the same facts, as text alone for both
    prose     eight words a clause, drawn by Zipf's law
"""

import argparse
import multiprocessing
import random
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from itertools import accumulate

QUERIES, RELATIONS, FACTS_EACH = 200, 40, 8
Lookup = Callable[[str], int | None]


def word(number: int) -> str:
    """A different pronounceable word for each number."""
    syllables: list[str] = []
    while number or len(syllables) < 3:
        number, rest = divmod(number, 70)
        syllables.append("bdfgklmnprstvz"[rest // 5] + "aeiou"[rest % 5])
    return "".join(syllables)


def facts(size: int) -> Iterator[tuple[str, str, str]]:
    """Names are shared by many people, and each relation by a fortieth of all clauses."""
    rng = random.Random(0)
    for person in range(size // FACTS_EACH):
        subject = f"{word(100 + person % 997)} {word(2000 + person // 997)}".title()
        for relation in rng.sample(range(RELATIONS), FACTS_EACH):
            yield subject, word(relation), word(10**4 + rng.randrange(size // 4)).title()


def clauses(kind: str, size: int) -> Iterator[tuple[str, str | None, str | None]]:
    """Text, subject and relation."""
    if kind != "prose":
        for subject, relation, value in facts(size):
            yield f"The {relation} of {subject} is {value}.", subject, relation
        return
    rng, vocabulary = random.Random(0), [word(rank) for rank in range(100_000)]
    # The hundred commonest ranks are function words, which neither system indexes.
    weights = list(accumulate(1 / (rank + 100) for rank in range(len(vocabulary))))
    for _ in range(size):
        yield " ".join(rng.choices(vocabulary, cum_weights=weights, k=8)), None, None


def questions(kind: str, size: int) -> dict[str, list[tuple[str, int | None]]]:
    """Sets of questions, each with the index of the clause that answers it."""
    rng = random.Random(1)
    wanted = set(rng.sample(range(size), QUERIES))
    chosen = [(n, clause) for n, clause in enumerate(clauses(kind, size)) if n in wanted]
    if kind == "prose":
        return {
            "stored": [(" ".join(rng.sample(text.split(), 4)), n) for n, (text, _, _) in chosen]
        }
    return {
        "stored": [(f"What is the {r} of {s}?", n) for n, (_, s, r) in chosen],
        "absent": [(f"What is the {r} of Nobody Known?", None) for _, (_, _, r) in chosen],
    }


def build_sieve(kind: str, size: int) -> tuple[Lookup, float]:
    from memrig_sieve.log import Entry, Log

    entries = [
        Entry(str(n), text, subject, relation, (str(subject), str(relation)))
        if kind == "triples"
        else Entry(str(n), text, None, None, None)
        for n, (text, subject, relation) in enumerate(clauses(kind, size))
    ]
    log, started = Log(), time.perf_counter()
    for entry in entries:
        log.write(entry)
    return lambda question: log.store.best(log.search(question)), time.perf_counter() - started


def build_bm25s(kind: str, size: int) -> tuple[Lookup, float]:
    import bm25s

    texts = [text for text, _, _ in clauses(kind, size)]
    index, started = bm25s.BM25(), time.perf_counter()
    index.index(bm25s.tokenize(texts, show_progress=False), show_progress=False)

    def lookup(question: str) -> int:
        tokens = bm25s.tokenize(question, return_ids=False, show_progress=False)
        return int(index.retrieve(tokens, k=1, show_progress=False).documents[0, 0])

    return lookup, time.perf_counter() - started


def measure(system: str, kind: str, size: int) -> dict[str, float]:
    asked = questions(kind, size)
    lookup, seconds = {"sieve": build_sieve, "bm25s": build_bm25s}[system](kind, size)
    figures = {"write, s": seconds}
    for name, queries in asked.items():
        times, right = [], 0
        for question, answer in queries:
            started = time.perf_counter()
            right += lookup(question) == answer
            times.append(1000 * (time.perf_counter() - started))
        figures[f"{name}, mean ms"] = statistics.mean(times)
        if name == "stored":  # bm25s always returns something
            figures["stored, right"] = right / len(queries)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return figures | {"peak, GB": peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10**4, 10**5, 10**6])
    sizes = parser.parse_args().sizes
    print(f"{'':<38}{'sieve':>9}{'bm25s':>9}{'bm25s / sieve':>15}")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for kind in ("triples", "text", "prose"):
            for size in sizes:
                ours, theirs = (
                    pool.apply(measure, (system, kind, size)) for system in ("sieve", "bm25s")
                )
                for name, figure in ours.items():
                    ratio = "" if "right" in name else f"{theirs[name] / figure:.2f}"
                    label = f"{kind}, {size:,}: {name}"
                    print(f"{label:<38}{figure:>9.3f}{theirs[name]:>9.3f}{ratio:>15}", flush=True)


if __name__ == "__main__":
    main()
