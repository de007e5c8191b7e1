"""What a sentence wants, by a small classifier. benchmarks/train_helpers.py trains it."""

from collections.abc import Mapping, Sequence
from enum import StrEnum, auto
from pathlib import Path

from memrig import Classifier

ADAPTER = Path(__file__).parent / "data" / "intents.safetensors"


class Intent(StrEnum):
    VALUE = auto()
    PREVIOUS = auto()  # the value before the present one
    FURTHER = auto()  # something about a value, which is a further hop
    REVERSE = auto()  # the subject that has a value
    SEVERAL = auto()  # two values at once
    VERDICT = auto()  # yes or no
    TASK = auto()  # a letter, a sentence, an explanation
    REMARK = auto()  # nothing


Intents = Mapping[Intent, float]
"""Each one's probability."""


def intents_of(classifier: Classifier, sentences: Sequence[str]) -> list[Intents]:
    rows = classifier.scores(sentences).softmax(-1).tolist()
    return [dict(zip(Intent, row, strict=True)) for row in rows]
