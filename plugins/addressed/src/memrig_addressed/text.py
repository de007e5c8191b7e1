"""Text as the channel sees it: items (words and punctuation), each with a coarse kind.

Function words are listed here. Any other word is "open" (open-class), and is known only by its
form and its similarity to other words. So nothing that the channel learns is tied to one relation.
"""

import re
import unicodedata
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from memrig import word_spans, words

_CLOSED = {
    "the": "the",
    "a": "a an some any each every this these those",
    "be": "is are was were be been being am",
    "do": "do does did has have had",
    "modal": "can cannot could may might must shall should will would d ll",
    "of": "of",
    "by": "by",
    "s": "s",
    "to": "to",
    "used": "used use",
    "at": "in on at for from with as into under over about after before until during up out off",
    "and": "and or but if so then also not no never t",
    "that": "that",
    "it": "it its he him his she her they them their there",
    "i": "i me my we us our you your m ve re please",
    "what": "what which",
    "who": "who whom whose whoever",
    "where": "where",
    "when": "when",
    "how": "how why",
    "name": "name called",
}
_MARKS = {"?": "?", ".": ".", "!": ".", "。": ".", "\n": ".", ",": ",", ";": ",", ":": ":"}
SUBJECT = "subject"
OPEN = ("capital", "number", "ed", "ing", "plural", "plain")
ASKING = ("who", "where", "when", "how")
QUESTION_WORDS = ("what", *ASKING)
PARTICLES = ("at", "to", "by")
PREPOSITIONS = ("of", *PARTICLES)
KINDS = {kind: n for n, kind in enumerate((*_CLOSED, *"?.,:", SUBJECT, *OPEN))}
_KIND_OF = {word: kind for kind, listed in _CLOSED.items() for word in listed.split()}
_MARK = re.compile(r"[?!。\n,;:]|\.(?=[\"')”]*\s)")
_CODE_LENGTH, _SIGN = 3, re.compile(r"(?:[-\N{MINUS SIGN}]|\++|#)(?![\w-])")


class Item(NamedTuple):
    word: str
    """Case-folded. Empty for punctuation."""
    kind: str
    capital: bool
    typed: str = ""
    """In its original case, and with the sign of a code such as O- or C#."""

    @property
    def is_open(self) -> bool:
        return self.kind in OPEN

    @property
    def ends_sentence(self) -> bool:
        return self.kind in ("?", ".")


def items(text: str) -> list[Item]:
    text = unicodedata.normalize("NFKC", text) + " "
    result: list[Item] = []
    end = 0
    for start, stop in [*word_spans(text), (len(text), len(text))]:
        result += [Item("", _MARKS[mark], False) for mark in _MARK.findall(text, end, start)[:1]]
        capital, end = text[start:stop][:1].isupper(), stop
        starts_sentence = not result or result[-1].ends_sentence
        typed = text[start:stop]
        if stop - start <= _CODE_LENGTH and (sign := _SIGN.match(text, stop)):
            typed += sign[0].replace("\N{MINUS SIGN}", "-")
        result += [
            Item(word, _kind(word, capital and not starts_sentence), capital, typed)
            for word in words(text[start:stop])
        ]
    for n, (item, following) in enumerate(pairwise(result)):
        if item.word == "and" and following.kind in QUESTION_WORDS:  # a second question
            result[n] = Item("", "?", False)
    return result


def kinds(text: str) -> list[tuple[str, str]]:
    """(word, kind) pairs. Cheaper than `items`: no punctuation, and one kind of open word."""
    return [(word, _KIND_OF.get(word, "plain")) for word in words(text)]


def is_negated(sentence: Iterable[str]) -> bool:
    return not {"not", "no", "t", "never", "cannot"}.isdisjoint(sentence)


def is_opening(text: str) -> bool:
    """Whether it stops in the middle of a sentence."""
    return text.rstrip()[-1:].isalnum()


def _kind(word: str, capital: bool) -> str:
    if word in _KIND_OF:
        return _KIND_OF[word]
    if word[0].isdigit():
        return "number"
    if capital:
        return "capital"
    endings = {"ed": "ed", "ing": "ing", "ss": "plain", "s": "plural"}
    return next((kind for ending, kind in endings.items() if word.endswith(ending)), "plain")
