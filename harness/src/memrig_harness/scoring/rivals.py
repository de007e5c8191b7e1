"""The wrong answers of a large file, indexed so that scoring does not walk them all."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from memrig_harness.scoring.terms import Keys, keys_of


class Pool:
    """Values that many probes have as rivals."""

    def __init__(self, values: Iterable[str]) -> None:
        self.values = dict.fromkeys(values)
        self._index: dict[Keys, list[str]] = defaultdict(list)
        for value in self.values:
            self._index[keys_of(value)].append(value)
        self._lengths = {len(keys) for keys in self._index} - {0}

    def within(self, said: Keys) -> list[str]:
        runs = {said[start : start + n]: None for start in range(len(said)) for n in self._lengths}
        return [value for run in runs for value in self._index.get(run, ())]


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
