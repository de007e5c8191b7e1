"""How evenly a set of questions spreads over a memory's slots."""

from collections import Counter
from collections.abc import Sequence

from attrs import frozen


@frozen
class SlotUse:
    """How questions spread over slots, by each question's dominant (highest-weight) slot.

    Args:
        distinct: The number of slots that are dominant for some question.
        top_count: The number of questions that share the most common dominant slot.
        questions: The number of questions.

    Example:
        >>> use = SlotUse.of([3, 3, 3, 7])
        >>> use.distinct, use.top_share
        (2, 0.75)
    """

    distinct: int
    top_count: int
    questions: int

    @classmethod
    def of(cls, dominant: Sequence[int]) -> "SlotUse":
        counts = Counter(dominant)
        return cls(len(counts), max(counts.values()), len(dominant))

    @property
    def top_share(self) -> float:
        return self.top_count / self.questions
