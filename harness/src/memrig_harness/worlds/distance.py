"""Short logs in which the facts that are asked about lie a given number of tokens from the end.

A fact's distance is the number of tokens in the statements written after it. What lies between is
other facts, about the same few people and relations. Each row asks about two neighbouring facts in
each log, the later of which lies within max(8, D / 8) tokens past the row's distance D.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate

from attrs import evolve, frozen

from memrig import Record
from memrig.panels import Probe, World
from memrig_harness.worlds.people import RELATIONS, Cast, ask, fact_of, invented_words, record
from memrig_harness.worlds.phrasings import STATEMENTS, TRAINED

DISTANCES = (16, 64, 200)
EPISODES, ASKED = 16, 2
SHUFFLES = 200
"""If statements are too long for any order to fit the distances, the closest order is taken."""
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
    casts = (Cast(f"distance {seed} {n}", development=development) for n in range(EPISODES))
    return [_episode(cast, f"log{n}", count, development) for n, cast in enumerate(casts)]


def overflow(seed: int, count: Callable[[str], int], *, development: bool) -> Episode:
    cast = Cast(f"overflow {seed}", development=development)
    log = _log(cast, "overflow", people=CAPACITY)
    probes = [_trained_probe(f"{r.id}/beyond", n, r, log) for n, r in enumerate(log[:CAPACITY])]
    after = dict(zip((probe.id for probe in probes), _distances(log, count), strict=False))
    return Episode(_world(log, probes, development), dict.fromkeys(after, "beyond"), after)


def in_context(episodes: Sequence[Episode]) -> World:
    """For the bare model: each question in a trained phrasing, after its whole log."""
    probes = [
        evolve(probe, question=" ".join([*(r.text for r in episode.world.records), probe.question]))
        for episode in episodes
        for probe in episode.world.probes["distance"]
        if episode.rows[probe.id].isdigit()
    ]
    return _world([], probes, episodes[0].world.development)


def _episode(cast: Cast, name: str, count: Callable[[str], int], development: bool) -> Episode:
    log = _log(cast, name, people=6)
    while sum(count(r.text) for r in log) < 2 * max(DISTANCES):
        log += _log(cast, f"{name}-{len(log)}", people=1)
    count = cache(count)
    orders = (cast.rng.sample(log, len(log)) for _ in range(SHUFFLES))
    log = min(orders, key=lambda order: _overshoot(_distances(order, count)))
    after = _distances(log, count)
    picks = [(d, latest - n) for d, latest in _latest(after).items() for n in range(ASKED)]
    kept = log[min(index for _, index in picks) :]
    probes, rows, tokens = [], {}, {}
    for turn, (distance, index) in enumerate(picks):
        about = log[index]
        reworded = cast.held_out.reworded[fact_of(about).relation]
        for row, probe in {
            f"{distance}": _trained_probe(f"{about.id}/trained", turn, about, kept),
            f"{distance}_reworded": ask(f"{about.id}/reworded", reworded, about, kept),
        }.items():
            probes.append(probe)
            rows[probe.id], tokens[probe.id] = row, after[index]
    return Episode(_world(kept, probes, development), rows, tokens)


def _latest(after: Sequence[int]) -> dict[int, int]:
    """For each distance, the index of the latest fact at least that far back, in no nearer row."""
    latest, limit = {}, len(after)
    for distance in DISTANCES:
        latest[distance] = max(index for index in range(limit) if after[index] >= distance)
        limit = latest[distance] - ASKED + 1
    return latest


def _overshoot(after: Sequence[int]) -> int:
    return sum(max(after[index] - d - max(8, d // 8), 0) for d, index in _latest(after).items())


def _log(cast: Cast, name: str, people: int) -> list[Record]:
    rng = cast.rng
    facts = [
        cast.fact(person, relation)
        for person in cast.people(people)
        for relation in rng.sample(RELATIONS, 4)
    ]
    rng.shuffle(facts)
    return [record(f"{name}-{n:02}", fact, rng.choice(STATEMENTS)) for n, fact in enumerate(facts)]


def _distances(log: Sequence[Record], count: Callable[[str], int]) -> list[int]:
    return list(accumulate((count(r.text) for r in log[:0:-1]), initial=0))[::-1]


def _trained_probe(id: str, turn: int, about: Record, log: Sequence[Record]) -> Probe:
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
