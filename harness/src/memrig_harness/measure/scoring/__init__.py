"""Whether a reply is right. docs/scoring.md gives the rules, and how often they err."""

from memrig_harness.measure.scoring.leakage import leaks, leaks_unicode
from memrig_harness.measure.scoring.replies import (
    final_answer,
    is_correct,
    is_exact,
    overlap,
    parse,
    says,
)
from memrig_harness.measure.scoring.rivals import Pool, Rivals
from memrig_harness.measure.scoring.verdicts import letter, yes_or_no

VERSION = 2
"""Raise it with any change that can alter a score. Runs of different versions are not paired."""

__all__ = [
    "VERSION", "Pool", "Rivals", "final_answer", "is_correct", "is_exact", "leaks", "leaks_unicode",
    "letter", "overlap", "parse", "says", "yes_or_no",
]  # fmt: skip
