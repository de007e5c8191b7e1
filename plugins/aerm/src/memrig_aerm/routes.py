"""Maps a parse to the key under which its fact is stored."""

from collections.abc import Hashable
from itertools import combinations

from memrig import PrimeRegistry, word_spans, words
from memrig_aerm.parse import QUESTION, Parse, Span, Tag

Atom = tuple[str, ...]


def atom(text: str, role: Tag) -> Atom:
    """A relation loses a final s, so that "Ana lives in" answers "Where does Ana live?"."""
    return tuple(
        word.removesuffix("s") if role is Tag.RELATION and len(word) > 3 else word
        for word in words(text)
    )


class Route:
    """The key is the entity and the relation, in that order."""

    def __init__(self) -> None:
        self.registry = PrimeRegistry()

    def write(self, parse: Parse) -> Hashable:
        for part in _tagged(parse):
            self.registry.register(part)
        return _tagged(parse)

    def find(self, parse: Parse) -> Hashable:
        return _tagged(parse)

    def is_familiar(self, parse: Parse) -> bool:
        return any(map(self.registry.find, _tagged(parse)))


class SemiprimeRoute(Route):
    """The key is the product of two atoms' primes, and so names them in either order.

    The value is never a factor, so {Ana, friend} -> Lee says nothing about {Lee, friend}. With
    `rescue`, untagged words are atoms too if they match an atom of a written key.
    """

    def __init__(self, *, rescue: bool) -> None:
        super().__init__()
        self._rescue, self._longest = rescue, 0
        self._written: set[int] = set()

    def write(self, parse: Parse) -> Hashable:
        # Trust clear tags: a stray known word could send the value to another fact's key.
        atoms = _tagged(parse) if parse.sure else self._pair(parse)
        self._longest = max(self._longest, *map(len, atoms))
        key = self.registry.register(atoms[0]) * self.registry.register(atoms[1])
        self._written.add(key)
        return key

    def find(self, parse: Parse) -> Hashable:
        """0 if an atom has no prime, since no key can hold it."""
        return self._product(self._pair(parse))

    def is_familiar(self, parse: Parse) -> bool:
        return any(map(self.registry.find, self._atoms(parse)))

    def _pair(self, parse: Parse) -> tuple[Atom, Atom]:
        """The tagged pair, unless it is no key and another pair is. Later atoms are tried first."""
        pairs = [_tagged(parse), *combinations(self._atoms(parse)[::-1], 2)]
        return next((pair for pair in pairs if self._product(pair) in self._written), pairs[0])

    def _product(self, atoms: tuple[Atom, Atom]) -> int:
        return (self.registry.find(atoms[0]) or 0) * (self.registry.find(atoms[1]) or 0)

    def _atoms(self, parse: Parse) -> list[Atom]:
        """The tagged and the rescued atoms, in text order."""
        atoms = dict(zip((parse.spans[role] for role in QUESTION), _tagged(parse), strict=True))
        for known, match in self._known(parse.text) if self._rescue else ():
            overlaps = {span for span in (*atoms, *parse.spans.values()) if _overlap(span, known)}
            # A known run may extend one tagged atom, but not split one or overlap the value.
            whole = all(known[0] <= start and stop <= known[1] for start, stop in overlaps)
            if whole and len(overlaps) <= 1 and parse.spans.get(Tag.VALUE) not in overlaps:
                atoms = {span: atoms[span] for span in atoms.keys() - overlaps} | {known: match}
        return [atoms[span] for span in sorted(atoms)]

    def _known(self, text: str) -> list[tuple[Span, Atom]]:
        """The runs of words that have a prime in either role, longest first."""
        spans = word_spans(text)
        runs = [
            ((first[0], last[1]), atom(text[first[0] : last[1]], role))
            for length in range(self._longest, 0, -1)
            for first, last in zip(spans, spans[length - 1 :], strict=False)
            for role in QUESTION[::-1]
        ]
        return [(span, candidate) for span, candidate in runs if self.registry.find(candidate)]


def _tagged(parse: Parse) -> tuple[Atom, Atom]:
    return atom(parse[Tag.ENTITY], Tag.ENTITY), atom(parse[Tag.RELATION], Tag.RELATION)


def _overlap(first: Span, second: Span) -> bool:
    return first[0] < second[1] and second[0] < first[1]
