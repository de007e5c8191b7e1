"""The exact half of an address: a name is the ordered n-let of its words' primes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from memrig import PrimeRegistry
from memrig_addressed.text import Item

NLet = tuple[int, ...]
Spelling = tuple[str, ...]
"""A name's words as they were typed."""
LONG_NAME, INTERRUPTIONS = 3, 4
_JOINING = ("the", "of", "at", "and")


class Mention(NamedTuple):
    name: NLet
    places: tuple[int, ...]
    """Which items of the text it is."""
    loose: bool = False
    """True if it is interrupted, or has an s too many."""

    def spelling(self, text: Sequence[Item]) -> Spelling:
        return spelling([text[place] for place in self.places])


class _Index:
    """N-lets with all their prefixes, so that a scan never depends on how many there are."""

    def __init__(self) -> None:
        self.names: dict[NLet, NLet] = {}
        self._prefixes: set[NLet] = set()

    def add(self, nlet: NLet, name: NLet) -> None:
        self.names.setdefault(nlet, name)
        self._prefixes.update(nlet[:stop] for stop in range(1, len(nlet) + 1))

    def scan(
        self, primes: Sequence[tuple[int, int]], text: Sequence[Item], spare: int
    ) -> Iterator[Mention]:
        """`primes` pairs each word's place with its prime. `spare` small words may be skipped."""
        for first in range(len(primes)):
            nlet: NLet = ()
            places, left = list[int](), spare
            for place, prime in (primes[index] for index in range(first, len(primes))):
                if (*nlet, prime) in self._prefixes:
                    nlet = (*nlet, prime)
                    places.append(place)
                    if nlet in self.names:
                        yield Mention(self.names[nlet], tuple(places), bool(spare))
                elif nlet and left and text[place].word.islower() and not text[place].capital:
                    left -= 1
                else:
                    break


class Names:
    """Ana Lee is neither Lee Ana nor Ana Leo. A leading "the" is no part of a name."""

    def __init__(self, *, interrupted: bool = True) -> None:
        self._primes = PrimeRegistry()
        self._whole, self._long = _Index(), _Index()
        self._interrupted = interrupted

    def register(self, name: Sequence[Item]) -> NLet:
        own = _words(name)
        nlet = tuple(self._primes.register(item.word) for item in own)
        self._whole.add(nlet, nlet)
        weighty = tuple(p for p, item in zip(nlet, own, strict=True) if item.kind not in _JOINING)
        if self._interrupted and len(weighty) >= LONG_NAME:
            self._long.add(weighty, nlet)
        return nlet

    def find(self, name: Sequence[Item]) -> NLet:
        return tuple(self._primes.find(item.word) or 0 for item in _words(name))

    def within(self, text: Sequence[Item]) -> list[Mention]:
        """In order, but for those that lie inside a longer one."""
        primes = [(n, self._prime(item.word)) for n, item in enumerate(text) if item.word]
        found = list(self._whole.scan(primes, text, 0))
        whole = {mention.name for mention in found}
        weighty = [pair for pair in primes if text[pair[0]].kind not in _JOINING]
        found += [m for m in self._long.scan(weighty, text, INTERRUPTIONS) if m.name not in whole]
        found = [
            each._replace(
                loose=each.loose or self.find([text[n] for n in each.places]) != each.name
            )
            for each in found
            if any(_could_name(text, place) for place in each.places)
        ]
        kept, reach = [], -1
        for mention in sorted(found, key=lambda each: (each.places[0], -each.places[-1])):
            if mention.places[-1] > reach:
                kept.append(mention)
                reach = mention.places[-1]
        return kept

    def _prime(self, word: str) -> int:
        """0 for a word of no name. A possessive may lack its apostrophe."""
        return self._primes.find(word) or self._primes.find(word.removesuffix("s")) or 0


def _could_name(text: Sequence[Item], place: int) -> bool:
    """A word such as "it" or "who" does only with a capital that the sentence does not explain."""
    item, following = text[place], [each.kind for each in text[place + 1 : place + 2]]
    inside = place > 0 and not text[place - 1].ends_sentence
    owns = item.kind == "modal" and following == ["s"]  # Will's, May's
    return item.is_open or (item.capital and (inside or owns))


def spelling(name: Sequence[Item]) -> Spelling:
    return tuple(item.typed for item in _words(name))


def _words(name: Sequence[Item]) -> list[Item]:
    own = [item for item in name if item.word]
    return own[1:] if len(own) > 1 and own[0].kind == "the" else own
