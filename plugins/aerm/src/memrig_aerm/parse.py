"""Decodes the heads' scores into a trigger, and one run of words for each role."""

import re
from collections.abc import Iterable, Sequence
from enum import IntEnum
from operator import add
from typing import Any

from attrs import frozen

Span = tuple[int, int]


class Tag(IntEnum):
    OTHER = 0
    ENTITY = 1
    RELATION = 2
    VALUE = 3


class Trigger(IntEnum):
    NONE = 0
    WRITE = 1
    CORRECT = 2
    READ_CURRENT = 3
    READ_PREVIOUS = 4


JOINS = len(Tag)
"""Index of the score that says a word continues the previous word's name."""
QUESTION = Tag.ENTITY, Tag.RELATION
STATEMENT = *QUESTION, Tag.VALUE
_SIGN = re.compile(r"[-%‰*]+(?!\w)")
"""Punctuation that is part of a value, as in O- and 50%."""


@frozen
class Parse:
    text: str
    trigger: Trigger
    spans: dict[Tag, Span]
    """Character offsets. A role is missing only if the text ran out of words."""
    sure: bool = True
    """False if some role had to be given to words whose best tag is another."""

    def __getitem__(self, role: Tag) -> str:
        return self.text[slice(*self.spans[role])]

    def as_data(self) -> dict[str, Any]:
        spans = {role.name: span for role, span in self.spans.items()}
        return {"text": self.text, "trigger": self.trigger.name, "spans": spans, "sure": self.sure}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> "Parse":
        spans = {Tag[role]: (start, stop) for role, (start, stop) in data["spans"].items()}
        return cls(data["text"], Trigger[data["trigger"]], spans, data["sure"])


def decode(
    text: str,
    word_spans: Sequence[Span],
    tags: Sequence[Sequence[float]],
    triggers: Sequence[float],
    roles: Sequence[Tag],
) -> Parse:
    """Give each role the run of words with the largest total margin, the clearest role first.

    A word's margin is its score for the role minus its best other score. A word whose `JOINS` score
    is positive is merged with the word before. Only sums and comparisons are used, so integer
    scores work as well as floats.
    """
    word_spans, tags = _joined(word_spans, tags)
    margins: dict[Tag, list[float | None]] = {
        role: [
            scores[role] - max(scores[tag] for tag in (Tag.OTHER, *roles) if tag != role)
            for scores in tags
        ]
        for role in roles
    }
    spans, sure = {}, True
    while runs := [(*run, role) for role, row in margins.items() if (run := _best_run(row))]:
        total, start, stop, role = max(runs)
        spans[role], sure = (word_spans[start][0], word_spans[stop - 1][1]), sure and total > 0
        del margins[role]
        for row in margins.values():
            row[start:stop] = [None] * (stop - start)
    if Tag.VALUE in spans and (sign := _SIGN.match(text, spans[Tag.VALUE][1])):
        spans[Tag.VALUE] = spans[Tag.VALUE][0], sign.end()
    return Parse(text, Trigger(triggers.index(max(triggers))), spans, sure)


def _joined(
    word_spans: Sequence[Span], tags: Sequence[Sequence[float]]
) -> tuple[list[Span], list[Sequence[float]]]:
    """Merge the words of each name. A name's boundary is clear even where its role is not."""
    names: list[Span] = []
    sums: list[Sequence[float]] = []
    for (start, stop), scores in zip(word_spans, tags, strict=True):
        if names and scores[JOINS] > 0:
            start, scores = names.pop()[0], list(map(add, sums.pop(), scores))
        names.append((start, stop))
        sums.append(scores)
    return names, sums


def _best_run(margins: Iterable[float | None]) -> tuple[float, int, int] | None:
    """Kadane's algorithm. None marks a word that another role has taken."""
    best, total, start = None, 0.0, 0
    for index, margin in enumerate(margins):
        if margin is None or total <= 0:
            total, start = 0, index
        if margin is not None:
            total += margin
            if best is None or total > best[0]:
                best = total, start, index + 1
    return best
