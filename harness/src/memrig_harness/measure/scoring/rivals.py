"""The wrong answers of a large file, indexed so that scoring does not walk them all."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from memrig_harness.measure.scoring.terms import Keys, keys_of


class Pool:
    """Values that many probes have as rivals."""

    def __init__(self, values: Iterable[str]) -> None:
        self.values = dict.fromkeys(values)

    def within(self, keys: Keys) -> list[str]:
        return [
            value
            for length, index in self._by_length.items()
            for run in dict.fromkeys(keys[n : n + length] for n in range(len(keys) - length + 1))
            for value in index.get(run, ())
        ]

    @cached_property
    def _by_length(self) -> dict[int, dict[Keys, list[str]]]:
        index: dict[int, dict[Keys, list[str]]] = defaultdict(dict)
        for value in self.values:
            if keys := keys_of(value):
                index[len(keys)].setdefault(keys, []).append(value)
        return index


class Rivals(Collection[str]):
    """A probe's wrong answers: the pool, minus the `true` values, plus `others`."""

    def __init__(
        self,
        pool: Pool,
        true: Collection[str],
        others: Iterable[str] = (),
        file: Pool | None = None,
    ) -> None:
        self.file = file or pool
        """All the answers of its file, whatever their relation."""
        self._pool, self._true = pool, true
        self.others = [value for value in others if value not in pool.values]

    def within(self, keys: Keys) -> list[str]:
        """The rivals that a text with these keys may name."""
        pooled = (value for value in self._pool.within(keys) if value not in self._true)
        return [*pooled, *self.others]

    def __len__(self) -> int:
        excluded = sum(value in self._pool.values for value in self._true)
        return len(self._pool.values) - excluded + len(self.others)

    def __iter__(self) -> Iterator[str]:
        yield from self.others
        yield from (value for value in self._pool.values if value not in self._true)

    def __contains__(self, value: object) -> bool:
        return any(value == rival for rival in self)
