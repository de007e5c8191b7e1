"""A text's words and sentences, and which of its words belong to names. No word is listed here."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import regex
from anyascii import anyascii

from memrig import word_spans, words
from memrig_addressed.examples import WordKind

Span = tuple[int, int]
_LATIN = regex.compile(r"\p{Latin}\p{M}*")
_SIGN = regex.compile(r"[-\N{MINUS SIGN}](?![\w-])")
_CODE_LENGTH = 3
"""After a word this short, a minus belongs to it: O- is not O."""
_SENTENCE_BREAK = regex.compile(r"(?<=\p{STerm}[\p{Pe}\p{Pf}\"']*)\s+|(?<=[。？！])|\s*\n\s*")  # noqa: RUF001
_OPENS = regex.compile(r"[\p{STerm}\n:]")
_JOINS = regex.compile(r"[\p{Zs}\t]*[-&\N{HYPHEN}]?[\p{Zs}\t]*|\p{Po}|\p{Pf}")


class Word(NamedTuple):
    key: str
    typed: str
    start: int
    end: int
    gap: str
    """What stands between it and the word before."""


def keys(text: str) -> tuple[str, ...]:
    """Its words, without case or the accents of Latin letters."""
    return words(text if text.isascii() else _LATIN.sub(lambda letter: anyascii(letter[0]), text))


def split(text: str) -> list[Word]:
    result, last = [], 0
    for start, end in word_spans(text):
        key, typed = "".join(keys(text[start:end])), unicodedata.normalize("NFC", text[start:end])
        signed = end - start <= _CODE_LENGTH and bool(_SIGN.match(text, end))
        result.append(
            Word(f"{key}-" if signed else key, typed, start, end + signed, text[last:start])
        )
        last = end + signed
    return result


def sentences(text: str, unbroken: Iterable[Span]) -> list[Span]:
    """A full stop inside one of the `unbroken` spans ends no sentence."""
    inside = {place for start, end in unbroken for place in range(start + 1, end)}
    cuts = [m.span() for m in _SENTENCE_BREAK.finditer(text) if m.start() not in inside]
    spans = ((a[1], b[0]) for a, b in pairwise([(0, 0), *cuts, (len(text), 0)]))
    return [(start, end) for start, end in spans if text[start:end].strip()]


def masked(text: str, spans: Iterable[Span], mask: str) -> str:
    for start, end in sorted(spans, reverse=True):
        text = text[:start] + mask + text[end:]
    return text


class Typed:
    """A text as someone typed it. Where its capitals say nothing, `classify` is asked."""

    def __init__(self, text: str, classify: Callable[[str], WordKind]) -> None:
        self.text, self.words, self.classify = text, split(text), classify
        capitals = [word.typed[0].isupper() for word in self.words if len(word.typed) > 1]
        self._plain = f" {' '.join(word.key for word in self.words)} "
        self._shouts = len(capitals) > 3 and all(capitals)
        self.uncased = self._shouts or not any(capitals[1:])

    def has(self, phrase: str) -> bool:
        return f" {' '.join(keys(phrase))} " in self._plain

    def kind(self, n: int) -> WordKind:
        return self.classify(self.words[n].key)

    def capitalised(self, n: int) -> bool:
        """Whether it has a capital that the start of a sentence does not explain."""
        word = self.words[n]
        if not (n and word.typed[0].isupper()) or self._shouts:
            return False
        return not _OPENS.search(word.gap) or self.kind(n - 1) is WordKind.TITLE

    def is_name(self, n: int, *, casual: bool = False) -> bool:
        """With `casual`, a name may be in lower case."""
        first = self.words[n].typed[0]
        may_be = first.isupper() or ((casual or self.uncased) and first.islower())
        return self.capitalised(n) or (may_be and self.kind(n) is WordKind.NAME)

    def joined(self, n: int) -> bool:
        """Whether it could be of one name with the word before it."""
        return 0 < n < len(self.words) and bool(_JOINS.fullmatch(self.words[n].gap))

    def span(self, places: range) -> Span:
        return self.words[places[0]].start, self.words[places[-1]].end

    def spans_of(self, name: Sequence[str]) -> list[Span]:
        """The longest run of the name's words, if there is one."""
        found = runs(self.words, lambda n: self.words[n].key in name)
        return [self.span(max(found, key=len))] if found else []

    @cached_property
    def names(self) -> list[tuple[str, ...]]:
        """The keys of each name, with any number after it and without its title."""

        def belongs(n: int) -> bool:
            key = self.words[n].key
            if key[:1].isdigit():
                return self.joined(n) and self.is_name(n - 1)
            glued = self.joined(n + 1) and " " not in self.words[n + 1].gap  # O'Dowd, and not I
            return (
                (len(key) > 1 or glued) and self.is_name(n) and self.kind(n) is not WordKind.TITLE
            )

        return [tuple(self.words[n].key for n in run) for run in runs(self.words, belongs)]

    def titles(self) -> list[Span]:
        """Each with its full stop, and the start of the name."""
        stopped = (n for n in range(1, len(self.words)) if self.words[n].gap.strip() == ".")
        titled = (n for n in stopped if self.words[n - 1].typed.istitle())
        return [
            self.span(range(n - 1, n + 1)) for n in titled if self.kind(n - 1) is WordKind.TITLE
        ]


def runs(parts: Sequence[Word], belongs: Callable[[int], bool]) -> list[range]:
    """The stretches of words that belong, which no comma or the like divides."""
    found: list[range] = []
    for n in filter(belongs, range(len(parts))):
        goes_on = found and found[-1].stop == n and _JOINS.fullmatch(parts[n].gap)
        found.append(range(found.pop().start if goes_on else n, n + 1))
    return found


def capitalised_runs(parts: Sequence[Word]) -> list[Span]:
    found = runs(parts, lambda n: parts[n].typed[0].isupper() or parts[n].typed[0].isdigit())
    return [(parts[run[0]].start, parts[run[-1]].end) for run in found]
