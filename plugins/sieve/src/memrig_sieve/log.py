"""Converts records to clauses of the integer store, and questions to searches."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from memrig import PrimeRegistry, Record, words
from memrig_sieve.store import ANY, ClauseStore, Search
from memrig_sieve.text import clauses, content


class Entry(NamedTuple):
    """All that the sieve takes from a record."""

    id: str
    text: str
    subject: str | None
    relation: str | None
    key: Sequence[str] | None
    adds: bool = False

    @classmethod
    def of(cls, record: Record) -> "Entry":
        triple = record.triple
        subject, relation = (triple.subject, triple.relation) if triple else (None, None)
        return cls(record.id, record.text, subject, relation, record.key, record.adds)


class Names:
    """Numbers for sequences of words, so that "Ana Lee" is neither "Lee Ana" nor "Ana Leo"."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[str, ...], int] = {}
        self._lengths: set[int] = set()

    def register(self, name: str | None) -> int:
        if not (atoms := words(name or "")):
            return ANY
        self._lengths.add(len(atoms))
        return self._numbers.setdefault(atoms, len(self._numbers) + 1)

    def within(self, atoms: tuple[str, ...]) -> set[int]:
        """The names in a text, except those that only occur inside a longer one."""
        numbers, reach = set(), 0
        for start in range(len(atoms)):
            runs = (atoms[start : start + length] for length in self._lengths)
            longest = max((run for run in runs if run in self._numbers), key=len, default=())
            if longest and start + len(longest) > reach:
                numbers.add(self._numbers[longest])
                reach = start + len(longest)
        return numbers


class Log:
    def __init__(
        self, capacity: int | None = None, *, pairs_first: bool = True, use_triples: bool = True
    ) -> None:
        self.store = ClauseStore(capacity, pairs_first=pairs_first)
        self.registry = PrimeRegistry()
        self.owners: list[str] = []
        """The id of each clause's record."""
        self.first_clause: dict[str, int] = {}
        self._use_triples = use_triples
        self._subjects, self._relations = Names(), Names()
        self._latest: dict[tuple[str, ...], list[int]] = {}
        self._lists: dict[int, list[int]] = {}

    def write(self, entry: Entry) -> None:
        about = ANY, ANY
        if self._use_triples:
            about = self._subjects.register(entry.subject), self._relations.register(entry.relation)
        # A record with a triple is one fact, whatever its punctuation.
        texts = [entry.text] if entry.subject else [f"{part}." for part in clauses(entry.text)]
        start = len(self.store)
        for text in texts:
            primes = [self.registry.register(atom) for atom in content(words(text))]
            number = self.store.append(primes, text.encode(errors="surrogatepass"), *about)
            self.first_clause.setdefault(entry.id, number)
            self.owners.append(entry.id)
        if entry.key and self._use_triples:
            standing = self._latest.setdefault(tuple(entry.key), [])
            if not entry.adds:
                for number in standing:
                    self.store.supersede(number)
                standing.clear()
            standing.extend(range(start, len(self.store)))
            if entry.adds:
                self._lists |= dict.fromkeys(standing, standing)

    def listed_with(self, number: int) -> tuple[int, ...]:
        """The clause's number or, if its key has several values, the numbers of them all."""
        return tuple(self._lists.get(number, [number]))

    def text(self, number: int) -> str | None:
        text = self.store.text(number)
        return None if text is None else text.decode(errors="surrogatepass")

    def search(self, question: str) -> Search:
        atoms = words(question)
        primes = [self.registry.find(atom) or 0 for atom in content(atoms)]
        return Search(primes, self._subjects.within(atoms), self._relations.within(atoms))

    def onward(self, question: str, number: int) -> Search | None:
        """The second hop's search: the question's unmatched words, and the clause's new words."""
        asked, clause = self.search(question), self.search(self.text(number) or "")
        left = [prime for prime in asked.primes if prime not in clause.primes]
        new = [prime for prime in clause.primes if prime not in asked.primes]
        if not any(left) or not new:
            return None
        return attrs.evolve(
            asked,
            primes=[*left, *new],
            subjects=set(clause.subjects).difference(asked.subjects),
            relations=set(asked.relations).difference(clause.relations),
            through=new,
            without=number,
        )
