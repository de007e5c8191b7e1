"""How evenly a set of questions spreads over a memory's slots."""

from collections import Counter
from collections.abc import Sequence

from attrs import frozen


@frozen
class SlotUse:
    distinct: int
    """How many slots are the dominant (heaviest) one of some question."""
    top_count: int
    questions: int

    @classmethod
    def of(cls, dominant: Sequence[int]) -> "SlotUse":
        counts = Counter(dominant)
        return cls(len(counts), max(counts.values()), len(dominant))

    @property
    def top_share(self) -> float:
        return self.top_count / self.questions
