"""The type of answer that a sentence asks for, from its question word or a generic noun."""

from collections.abc import Sequence
from enum import Enum
from itertools import pairwise

from memrig import words
from memrig_addressed.text import OPEN


class AnswerType(Enum):
    """Each value lists the generic nouns for that type."""

    PERSON = ("person",)
    PLACE = ("place", "location", "site")
    TIME = ("date", "year", "month", "day", "time")
    AMOUNT = ("number", "count", "amount", "many", "much")


_ASKED_BY = {"who": AnswerType.PERSON, "where": AnswerType.PLACE, "when": AnswerType.TIME}
NAMED_BY = {noun: answer_type for answer_type in AnswerType for noun in answer_type.value}
_FIGURES = frozenset(
    words("""
    one two three four five six seven eight nine ten eleven twelve twenty hundred thousand million
    january february march april may june july august september october november december
    monday tuesday wednesday thursday friday saturday sunday spring summer autumn winter
    """)
)


def answer_type_of(sentence: Sequence[tuple[str, str]]) -> AnswerType | None:
    """From (word, kind) pairs. The first question word decides, or else the first generic noun."""
    for (word, kind), (following, its_kind) in pairwise([*sentence, ("", "")]):
        if word == "how" and its_kind in OPEN:
            return None if following == "long" else AnswerType.AMOUNT  # a length, or a time
        if kind in _ASKED_BY:
            return _ASKED_BY[kind]
        if kind == "what":
            break
    return next((NAMED_BY[word] for word, _ in sentence if word in NAMED_BY), None)


def is_figure(value: Sequence[str]) -> bool:
    """Whether a value with these words could be a time or an amount."""
    ends = (*value[:2], *value[-1:])
    return any(word in _FIGURES or word.lstrip("-")[:1].isdigit() for word in ends)
