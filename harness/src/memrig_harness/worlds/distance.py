"""Short logs in which the facts that are asked about lie a given number of tokens from the end.

A fact's distance is the number of tokens in the statements written after it. What lies between is
other facts, about the same few people and relations.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate

from attrs import frozen

from memrig import Record
from memrig.panels import Probe, World
from memrig_harness.worlds.people import RELATIONS, Cast, ask, fact_of, invented_words, record
from memrig_harness.worlds.phrasings import STATEMENTS, TRAINED

DISTANCES = (16, 64, 200)
EPISODES, ASKED = 8, 4
"""Each log is asked about the first few facts that lie at least each distance back."""
CAPACITY = 24
"""The overflowing log asks about this many facts, and then writes three times as many more."""


@frozen
class Episode:
    world: World
    """It has one probe set, `distance`, so that its questions are decoded together."""
    rows: dict[str, str]
    """The row that each probe counts in, such as `64` or `64_reworded`."""
    tokens: dict[str, int]
    """Each probe's own distance."""


def episodes(seed: int, count: Callable[[str], int], *, development: bool) -> list[Episode]:
    """`count` gives the number of tokens in a text."""
    cast = Cast(f"distance {seed}", development=development)
    return [_episode(cast, f"log{number}", count, development) for number in range(EPISODES)]


def overflow(seed: int, count: Callable[[str], int], *, development: bool) -> Episode:
    cast = Cast(f"overflow {seed}", development=development)
    log = _log(cast, "overflow", people=CAPACITY)
    probes = [_trained(f"{each.id}/beyond", n, each, log) for n, each in enumerate(log[:CAPACITY])]
    after = dict(zip((probe.id for probe in probes), _distances(log, count), strict=False))
    return Episode(_world(log, probes, development), dict.fromkeys(after, "beyond"), after)


def _episode(cast: Cast, name: str, count: Callable[[str], int], development: bool) -> Episode:
    log = _log(cast, name, people=6)
    while sum(after >= max(DISTANCES) for after in _distances(log, count)) < ASKED:
        log = _log(cast, f"{name}-{len(log)}", people=1) + log
    after, picks = _distances(log, count), []
    unused = list(reversed(range(len(log))))
    for distance in DISTANCES:
        for index in [index for index in unused if after[index] >= distance][:ASKED]:
            unused.remove(index)
            picks.append((distance, index))
    kept = log[min(index for _, index in picks) :]
    probes, rows, tokens = [], {}, {}
    for turn, (distance, index) in enumerate(picks):
        about = log[index]
        reworded = cast.held_out.reworded[fact_of(about).relation]
        for row, probe in {
            f"{distance}": _trained(f"{about.id}/trained", turn, about, kept),
            f"{distance}_reworded": ask(f"{about.id}/reworded", reworded, about, kept),
        }.items():
            probes.append(probe)
            rows[probe.id], tokens[probe.id] = row, after[index]
    return Episode(_world(kept, probes, development), rows, tokens)


def _log(cast: Cast, name: str, people: int) -> list[Record]:
    rng = cast.rng
    facts = [
        cast.fact(who, each) for who in cast.people(people) for each in rng.sample(RELATIONS, 4)
    ]
    rng.shuffle(facts)
    return [record(f"{name}-{n:02}", fact, rng.choice(STATEMENTS)) for n, fact in enumerate(facts)]


def _distances(log: Sequence[Record], count: Callable[[str], int]) -> list[int]:
    return list(accumulate((count(each.text) for each in log[:0:-1]), initial=0))[::-1]


def _trained(id: str, turn: int, about: Record, log: Sequence[Record]) -> Probe:
    return ask(id, TRAINED[turn % len(TRAINED)], about, log)


def _world(log: Sequence[Record], probes: Sequence[Probe], development: bool) -> World:
    return World(
        name="distance",
        development=development,
        records=tuple(log),
        probes={"distance": tuple(probes)},
        phrasings=(),
        words=invented_words(log),
    )
