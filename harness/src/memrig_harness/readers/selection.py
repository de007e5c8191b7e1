"""Which of a file's facts are written: after an offset, perhaps shuffled, up to a limit."""

import random
from collections.abc import Iterable, Iterator

from memrig.readers import Fact
from memrig.spec.keys import folded

Rows = Iterable[tuple[str, list[Fact]]]
"""Each row's place in the file, and its facts. A row's facts stay together and in order."""


def selected(
    rows: Rows, *, offset: int, seed: int | None, limit: int | None, unedited: bool
) -> list[tuple[str, Fact]]:
    """`offset` and `limit` count edits, so that they choose the same with or without `unedited`."""
    rows = _after(rows, offset)
    if seed is not None:
        rows = list(rows)
        random.Random(seed).shuffle(rows)
    chosen, edits = [], 0
    for place, fact in ((place, fact) for place, facts in rows for fact in facts):
        if unedited or not fact.unedited:
            chosen.append((place, fact))
        edits += not fact.unedited
        if edits == limit:
            break
    return [*_without_repeated_hops(chosen)] if unedited else chosen


def _after(rows: Rows, offset: int) -> Rows:
    """A row that starts before the offset is skipped whole: its questions need all its facts."""
    skipped = 0
    for place, facts in rows:
        if skipped >= offset:
            yield place, facts
        else:
            skipped += sum(not fact.unedited for fact in facts)


def _without_repeated_hops(chosen: list[tuple[str, Fact]]) -> Iterator[tuple[str, Fact]]:
    """An unedited hop is written once, and never over another row's edit."""

    def key(fact: Fact) -> object:
        return tuple(map(folded, fact.key or [fact.statement]))

    taken = {key(fact) for _, fact in chosen if not fact.unedited}
    for place, fact in chosen:
        if not fact.unedited or key(fact) not in taken:
            yield place, fact
        taken.add(key(fact))
