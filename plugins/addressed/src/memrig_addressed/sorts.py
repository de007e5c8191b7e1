"""The sort of answer that a sentence asks for, where its small words or a generic noun tell."""

from collections.abc import Sequence
from enum import Enum
from itertools import pairwise

from memrig import words
from memrig_addressed.text import OPEN


class Sort(Enum):
    """Each with the nouns that say no more than it does."""

    PERSON = ("person",)
    PLACE = ("place", "location", "site")
    TIME = ("date", "year", "month", "day", "time")
    AMOUNT = ("number", "count", "amount", "many", "much")


_ASKED_BY = {"who": Sort.PERSON, "where": Sort.PLACE, "when": Sort.TIME}
NAMED_BY = {noun: sort for sort in Sort for noun in sort.value}
_FIGURES = frozenset(
    words("""
    one two three four five six seven eight nine ten eleven twelve twenty hundred thousand million
    january february march april may june july august september october november december
    monday tuesday wednesday thursday friday saturday sunday spring summer autumn winter
    """)
)


def sort_of(sentence: Sequence[tuple[str, str]]) -> Sort | None:
    """From its words and their kinds. The first question word decides, and else the first noun."""
    for (word, kind), (following, its_kind) in pairwise([*sentence, ("", "")]):
        if word == "how" and its_kind in OPEN:
            return None if following == "long" else Sort.AMOUNT  # a length, or a time
        if kind in _ASKED_BY:
            return _ASKED_BY[kind]
        if kind == "what":
            break
    return next((NAMED_BY[word] for word, _ in sentence if word in NAMED_BY), None)


def is_figure(value: Sequence[str]) -> bool:
    """Whether a value with these words could be a time or an amount."""
    ends = (*value[:2], *value[-1:])
    return any(word in _FIGURES or word.lstrip("-")[:1].isdigit() for word in ends)
