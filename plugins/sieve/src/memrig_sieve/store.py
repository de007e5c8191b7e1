"""The log of clauses, in integers only.

A clause's address is the product of its distinct primes, and its ordered pairs of neighbours. The
product is never multiplied out: it is kept as its factors. A lookup has three steps.

    index       the clauses that share the most primes with the query, from each prime's own list
    admission   gcd(query, clause) > 1, by merging the two sorted lists of factors
    ranking     the most shared primes, then the most shared pairs, then the latest
"""

from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

ANY = 0
"""The subject or relation of a clause that does not say what it is about."""
_SUPERSEDED = 2**32 - 1


@frozen
class Search:
    primes: Sequence[int]
    """In the order of the text. 0 stands for a word that has no prime."""
    subjects: Collection[int] = ()
    """A clause about a subject is admitted only if it is one of these."""
    relations: Collection[int] = ()
    """If there are any, a clause that states a relation must state one of them."""
    through: Collection[int] = ()
    """If there are any, a clause must hold one of these primes, and one of the others too."""
    without: int | None = None


def gcd(first: Sequence[int], second: Sequence[int]) -> list[int]:
    """The factors of the greatest common divisor, from two ascending lists of distinct primes."""
    common, i, j = [], 0, 0
    while i < len(first) and j < len(second):
        a, b = first[i], second[j]
        if a == b:
            common.append(a)
        i, j = i + (a <= b), j + (b <= a)
    return common


class ClauseStore:
    """Clauses are numbered from 0. Addresses are never evicted; texts are in a ring buffer."""

    def __init__(self, capacity: int | None = None, *, pairs_first: bool = True) -> None:
        self.capacity, self._pairs_first = capacity, pairs_first
        self._primes, self._starts = array("I"), array("Q", [0])
        self._subjects, self._relations = array("I"), array("I")
        self._index: defaultdict[int, array[int]] = defaultdict(partial(array, "I"))
        self._ring: list[tuple[int, bytes]] = []

    def __len__(self) -> int:
        return len(self._subjects)

    def append(
        self, primes: Sequence[int], text: bytes, subject: int = ANY, relation: int = ANY
    ) -> int:
        number = len(self)
        self._primes.extend(primes)
        self._starts.append(len(self._primes))
        self._subjects.append(subject)
        self._relations.append(relation)
        for prime in set(primes):
            self._index[prime].append(number)
        slot = self._slot(number)
        self._ring[slot : slot + 1] = [(number, text)]
        return number

    def supersede(self, number: int) -> None:
        self._subjects[number] = _SUPERSEDED

    def primes(self, number: int) -> Sequence[int]:
        return self._primes[self._starts[number] : self._starts[number + 1]]

    def text(self, number: int) -> bytes | None:
        """None once it has been evicted."""
        holder, text = self._ring[self._slot(number)]
        return text if holder == number else None

    def evicted_by(self, number: int) -> int | None:
        """The proof of an eviction: the later clause that now occupies this one's slot."""
        holder, _ = self._ring[self._slot(number)]
        return None if holder == number else holder

    def best(self, search: Search) -> int | None:
        """Evicted clauses are ranked with the live ones, so a weak match cannot hide them."""
        factors = sorted(set(search.primes) - {0})
        pairs = {pair for pair in pairwise(search.primes) if all(pair) and self._pairs_first}
        best: tuple[int, int, int] | None = None
        for number in self._shortlist(search, factors):
            primes = self.primes(number)
            if shared := gcd(factors, sorted(set(primes))):
                rank = len(shared), len(pairs.intersection(pairwise(primes))), number
                best = max(best or rank, rank)
                if rank[1] == len(pairs):  # the rest are older, and cannot match more pairs
                    break
        return best and best[2]

    def _shortlist(self, search: Search, factors: Sequence[int]) -> Iterator[int]:
        """Newest first. The rarest prime goes first, so a common one's list is seldom walked."""
        lists = sorted((self._postings(prime) for prime in factors), key=len)
        most = 0
        candidates: list[NDArray[np.uint32]] = []
        for position, numbers in enumerate(lists):
            if len(lists) - position < most:  # a clause in no earlier list cannot reach `most`
                break
            numbers = numbers[self._allowed(numbers, search, factors)]
            # A clause that an earlier list holds is undercounted here, and was counted there.
            counts = np.ones(len(numbers), dtype=np.int64)
            for later in lists[position + 1 :]:
                counts += _among(numbers, later)
            if len(numbers) and (top := int(counts.max())) >= most:
                candidates = [*(candidates if top == most else ()), numbers[counts == top]]
                most = top
        return map(int, np.sort(np.concatenate(candidates))[::-1] if candidates else ())

    def _allowed(
        self, numbers: NDArray[np.uint32], search: Search, factors: Sequence[int]
    ) -> NDArray[np.bool_]:
        allowed = _has_label(self._subjects, numbers, search.subjects)
        if search.relations:
            allowed &= _has_label(self._relations, numbers, search.relations)
        if search.without is not None:
            allowed &= numbers != search.without
        if search.through:
            for group in (search.through, set(factors).difference(search.through)):
                holds = np.zeros(len(numbers), dtype=bool)
                for prime in group:
                    holds |= _among(numbers, self._postings(prime))
                allowed &= holds
        return allowed

    def _postings(self, prime: int) -> NDArray[np.uint32]:
        return np.frombuffer(self._index.get(prime, b""), dtype=np.uint32)

    def _slot(self, number: int) -> int:
        return number % self.capacity if self.capacity else number


def _among(numbers: NDArray[np.uint32], ascending: NDArray[np.uint32]) -> NDArray[np.bool_]:
    if not len(ascending):
        return np.zeros(len(numbers), dtype=bool)
    present: NDArray[np.bool_] = (
        ascending.take(ascending.searchsorted(numbers), mode="clip") == numbers
    )
    return present


def _has_label(
    labels: "array[int]", numbers: NDArray[np.uint32], wanted: Collection[int]
) -> NDArray[np.bool_]:
    actual = np.frombuffer(labels, dtype=np.uint32)[numbers]
    allowed: NDArray[np.bool_] = actual == ANY
    for label in wanted:
        allowed |= actual == label
    return allowed
