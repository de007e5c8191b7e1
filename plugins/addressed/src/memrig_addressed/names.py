"""Finding stored subjects in a text. Every word must be spelt as stored: nothing is fuzzy."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

from memrig_addressed.examples import WordKind
from memrig_addressed.text import Span, Typed, Word, split

Name = tuple[str, ...]
"""The keys of its words."""
LONGEST = 32
"""In words."""


class Mention(NamedTuple):
    name: Name
    span: Span
    """With any title."""
    spelling: tuple[str, ...]

    def moved(self, by: int) -> "Mention":
        return self._replace(span=(self.span[0] + by, self.span[1] + by))


def name_of(parts: Iterable[Word]) -> Name:
    return tuple(word.key for word in parts)


def _spellings(parts: Sequence[Word]) -> Iterator[tuple[str, str]]:
    """Of each opening, with punctuation as a space and left out: CX-7 is "cx 7" and "cx7"."""
    spaced = closed = ""
    for word in parts:
        apart = any(map(str.isspace, word.gap)) or (closed[-1:] + word.key[:1]).isdigit()
        spaced = f"{spaced} {word.key}".lstrip()
        closed = (f"{closed} {word.key}" if apart else closed + word.key).lstrip()
        yield spaced, closed


class Names:
    def __init__(self) -> None:
        self._by_spelling: dict[str, set[Name]] = defaultdict(set)
        self._by_alias: dict[str, set[Name]] = defaultdict(set)
        self._by_word: dict[str, set[Name]] = defaultdict(set)
        self._capitalised: set[Name] = set()
        self._longest = 0

    def add(self, subject: str) -> list[Word]:
        name = name_of(parts := split(subject))
        self._register(parts, name, self._by_spelling)
        if subject != subject.lower():  # or else it is no name, and a part says little
            self._capitalised.add(name)
            for word in name:
                self._by_word[word].add(name)
        return parts

    def set_aliases(self, aliases: Iterable[tuple[str, Name]]) -> None:
        self._by_alias.clear()
        for alias, name in aliases:
            self._register(split(alias), name, self._by_alias)

    def _register(self, parts: Sequence[Word], name: Name, table: dict[str, set[Name]]) -> None:
        for spelling in [(), *_spellings(parts)][-1]:
            table[spelling].add(name)
        self._longest = min(max(self._longest, len(parts)), LONGEST)

    def within(self, text: Typed, relation_words: Container[str]) -> list[Mention]:
        """In order. A whole name comes before a part, and a longer one before a shorter."""
        mentions, taken, inside = [], set[int](), set[int]()
        for candidates in (self._whole(text), self._parts(text)):
            for places, name in sorted(candidates, key=lambda pair: -len(pair[0])):
                if not taken.isdisjoint(places) or inside.issuperset(places):
                    continue
                casual = name in self._capitalised and text.words[places[0]].typed.islower()
                if wide := _standing_alone(text, places, name, relation_words, casual=casual):
                    spelling = tuple(text.words[n].typed for n in places)
                    mentions.append(Mention(name, text.span(wide), spelling))
                    taken.update(wide)
                inside.update(places)
        return sorted(mentions, key=lambda mention: mention.span)

    def _whole(self, text: Typed) -> Iterator[tuple[range, Name]]:
        parts = text.words
        for first in range(len(parts)):
            for last, forms in enumerate(
                _spellings(parts[first : first + self._longest + 2]), first
            ):
                tables = self._by_spelling, self._by_alias
                if names := next((t[form] for t in tables for form in forms if form in t), None):
                    own = name_of(parts[first : last + 1])
                    if own in names or len(names) == 1:
                        yield range(first, last + 1), own if own in names else min(names)

    def _parts(self, text: Typed) -> Iterator[tuple[range, Name]]:
        """Runs of words that one subject alone has, in their order."""
        parts = name_of(text.words)
        for first, word in enumerate(parts):
            owners, last = self._by_word.get(word, set()), first
            while owners:
                if len(owners) == 1:
                    (name,), run = owners, parts[first : last + 1]
                    rest = iter(name)
                    in_order = all(word in rest for word in run)
                    most = len(run) > 1 and 3 * len("".join(run)) > 2 * len("".join(name))
                    if in_order and (most or _is_distinctive(text, first, last)):
                        yield range(first, last + 1), name
                last += 1
                following = self._by_word.get(parts[last], set()) if last < len(parts) else set()
                owners = owners & following if last - first < LONGEST else set()


def _is_distinctive(text: Typed, first: int, last: int) -> bool:
    named = all(text.is_name(n, casual=True) for n in (first, last))
    return named and len(text.words[last].key) > 1 and text.kind(last) is not WordKind.TITLE


def _standing_alone(
    text: Typed, places: range, name: Name, relation_words: Container[str], *, casual: bool
) -> range | None:
    """The mention with its title or initial. None if it is part of some other, longer name."""
    parts, first, stop = text.words, places.start, places.stop
    dropped = [word for word in name if word not in name_of(parts[first:stop])]
    if first and parts[first].gap.strip() in ("", "."):
        before = parts[first - 1]
        if len(before.typed) == 1 and before.typed.isupper() and "." in parts[first].gap:
            if not any(word.startswith(before.key) for word in dropped):
                return None
            first -= 1
        elif (casual or before.typed[0].isupper()) and text.kind(first - 1) is WordKind.TITLE:
            titles = [word for word in dropped if text.classify(word) is WordKind.TITLE]
            if not all(_same_title(title, before.key) for title in titles):
                return None
            return range(first - 1, stop) if _ends(text, stop, relation_words, casual) else None

    if text.joined(first) and text.is_name(first - 1, casual=casual):
        return None
    if _linked(text, first - 1, first - 2, relation_words):
        return None
    return range(first, stop) if _ends(text, stop, relation_words, casual) else None


def _ends(text: Typed, stop: int, relation_words: Container[str], casual: bool) -> bool:
    if not text.joined(stop):
        return True
    numbered = text.words[stop].key[:1].isdigit()
    named = numbered or text.is_name(stop, casual=casual and len(text.words[stop].key) > 1)
    return not (named or _linked(text, stop, stop + 1, relation_words))


def _linked(text: Typed, middle: int, far: int, relation_words: Container[str]) -> bool:
    """As "Bank" is to "Pell" in the Bank of Pell, and "Mayor" and "CEO" are not."""
    if not (text.joined(middle) and text.joined(middle + 1) and text.capitalised(far)):
        return False
    word = text.words[far]
    role = word.typed.isupper() or word.key in relation_words
    return not role and text.kind(middle) is WordKind.PARTICLE


def _same_title(one: str, other: str) -> bool:
    """Dr is Doctor, and Mr is not Mrs."""
    short, long = sorted((one, other), key=len)
    rest = iter(long)
    return short == long or (len(long) > len(short) + 1 and all(c in rest for c in short))
