"""The wrong answers of a large file, indexed so that scoring does not walk them all."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from memrig_harness.measure.scoring.terms import Keys, keys_of


class Pool:
    """Values that many probes have as rivals."""

    def __init__(self, values: Iterable[str]) -> None:
        self.values = dict.fromkeys(values)

    def within(self, said: Keys) -> list[str]:
        return [
            value
            for length, index in self._by_length.items()
            for run in dict.fromkeys(said[n : n + length] for n in range(len(said) - length + 1))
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
    """A pool without the values that are true, and with some others."""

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
        self.others = [each for each in others if each not in pool.values]

    def within(self, said: Keys) -> list[str]:
        """Those that a text with these keys may name."""
        return [*(each for each in self._pool.within(said) if each not in self._true), *self.others]

    def __len__(self) -> int:
        spared = sum(each in self._pool.values for each in self._true)
        return len(self._pool.values) - spared + len(self.others)

    def __iter__(self) -> Iterator[str]:
        yield from self.others
        yield from (value for value in self._pool.values if value not in self._true)

    def __contains__(self, value: object) -> bool:
        return any(value == each for each in self)
