"""The exact half of an address: a name is an n-let, the tuple of its words' prime ids."""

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
    positions: tuple[int, ...]
    """Its item positions in the text."""
    loose: bool = False
    """True if other words interrupt it, or it has an extra "s"."""

    def spelling(self, text: Sequence[Item]) -> Spelling:
        return spelling([text[position] for position in self.positions])


class _Index:
    """N-lets and all their prefixes, so that a scan's cost does not grow with their number."""

    def __init__(self) -> None:
        self.names: dict[NLet, NLet] = {}
        self._prefixes: set[NLet] = set()

    def add(self, nlet: NLet, name: NLet) -> None:
        self.names.setdefault(nlet, name)
        self._prefixes.update(nlet[:stop] for stop in range(1, len(nlet) + 1))

    def scan(
        self, primes: Sequence[tuple[int, int]], text: Sequence[Item], spare: int
    ) -> Iterator[Mention]:
        """`primes` holds each word's (position, prime). Up to `spare` words may be skipped."""
        for first in range(len(primes)):
            nlet: NLet = ()
            positions, left = list[int](), spare
            for position, prime in (primes[index] for index in range(first, len(primes))):
                if (*nlet, prime) in self._prefixes:
                    nlet = (*nlet, prime)
                    positions.append(position)
                    if nlet in self.names:
                        yield Mention(self.names[nlet], tuple(positions), bool(spare))
                elif nlet and left and text[position].word.islower() and not text[position].capital:
                    left -= 1
                else:
                    break


class Names:
    """Exact name lookup: Ana Lee is neither Lee Ana nor Ana Leo. A leading "the" is ignored."""

    def __init__(self, *, interrupted: bool = True) -> None:
        self._primes = PrimeRegistry()
        self._whole, self._long = _Index(), _Index()
        self._interrupted = interrupted

    def register(self, name: Sequence[Item]) -> NLet:
        parts = _words(name)
        nlet = tuple(self._primes.register(item.word) for item in parts)
        self._whole.add(nlet, nlet)
        content = tuple(p for p, item in zip(nlet, parts, strict=True) if item.kind not in _JOINING)
        if self._interrupted and len(content) >= LONG_NAME:
            self._long.add(content, nlet)
        return nlet

    def find(self, name: Sequence[Item]) -> NLet:
        return tuple(self._primes.find(item.word) or 0 for item in _words(name))

    def within(self, text: Sequence[Item]) -> list[Mention]:
        """The mentions in a text, in order, except those inside a longer one."""
        primes = [(n, self._prime(item.word)) for n, item in enumerate(text) if item.word]
        mentions = list(self._whole.scan(primes, text, 0))
        whole = {mention.name for mention in mentions}
        content = [pair for pair in primes if text[pair[0]].kind not in _JOINING]
        mentions += [
            m for m in self._long.scan(content, text, INTERRUPTIONS) if m.name not in whole
        ]
        mentions = [
            m._replace(loose=m.loose or self.find([text[n] for n in m.positions]) != m.name)
            for m in mentions
            if any(_could_name(text, position) for position in m.positions)
        ]
        kept, reach = [], -1
        for mention in sorted(mentions, key=lambda m: (m.positions[0], -m.positions[-1])):
            if mention.positions[-1] > reach:
                kept.append(mention)
                reach = mention.positions[-1]
        return kept

    def _prime(self, word: str) -> int:
        """0 if the word is in no name. A possessive may lack its apostrophe."""
        return self._primes.find(word) or self._primes.find(word.removesuffix("s")) or 0


def _could_name(text: Sequence[Item], position: int) -> bool:
    """A function word such as "it" or "who" is a name only if capitalised in mid-sentence."""
    item, following = text[position], [after.kind for after in text[position + 1 : position + 2]]
    inside = position > 0 and not text[position - 1].ends_sentence
    possessive = item.kind == "modal" and following == ["s"]  # Will's, May's
    return item.is_open or (item.capital and (inside or possessive))


def spelling(name: Sequence[Item]) -> Spelling:
    return tuple(item.typed for item in _words(name))


def _words(name: Sequence[Item]) -> list[Item]:
    parts = [item for item in name if item.word]
    return parts[1:] if len(parts) > 1 and parts[0].kind == "the" else parts
