"""A prime for each atom, so that a product of primes identifies a set of atoms exactly."""

from collections.abc import Hashable, Iterator
from itertools import compress
from math import isqrt


class PrimeRegistry:
    """Assigns each atom (any hashable, such as a word) its own prime, in ascending order.

    Example:
        >>> primes = PrimeRegistry()
        >>> primes.register("river"), primes.register("Tull"), primes.find("Pell")
        (2, 3, None)
    """

    def __init__(self) -> None:
        self._primes: dict[Hashable, int] = {}
        self._unused = _all_primes()

    def register(self, atom: Hashable) -> int:
        if (prime := self._primes.get(atom)) is None:
            prime = self._primes[atom] = next(self._unused)
        return prime

    def find(self, atom: Hashable) -> int | None:
        """Look up without registering, since a query must not change the registry."""
        return self._primes.get(atom)

    def __len__(self) -> int:
        return len(self._primes)


def _all_primes() -> Iterator[int]:
    """The sieve of Eratosthenes, over a range that doubles whenever it runs out."""
    start, stop = 2, 1024
    while True:
        is_prime = bytearray([1]) * stop
        for factor in range(2, isqrt(stop) + 1):
            if is_prime[factor]:
                is_prime[factor * factor :: factor] = bytes(len(range(factor**2, stop, factor)))
        yield from compress(range(start, stop), is_prime[start:])
        start, stop = stop, 2 * stop
