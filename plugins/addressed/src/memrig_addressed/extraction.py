"""The words of a note that answer a question. benchmarks/train_helpers.py trains the model."""

from pathlib import Path

import torch

from memrig import Classifier, names, word_spans

ADAPTER = Path(__file__).parent / "data" / "values.safetensors"
SURE, POSSIBLE = 0.5, 0.05
"""A span reaches to every possible start and end: a word too many is better than a cut value."""


def value_in(extractor: Classifier, question: str, note: str) -> str:
    """Empty if it is not likely to hold the answer, or is in the question."""
    logits, spans = extractor.token_scores(question, note)
    starts, ends = logits.softmax(0).T
    odds = torch.outer(starts, ends).triu()
    first, last = divmod(int(odds.argmax()), len(odds))
    if not (spans[first] and spans[last]):
        return ""
    first = min([first, *(n for n in range(first) if spans[n] and starts[n] > POSSIBLE)])
    last = max([last, *(n for n in range(last, len(spans)) if spans[n] and ends[n] > POSSIBLE)])
    if odds[first : last + 1, first : last + 1].sum() < SURE:
        return ""
    start, end = spans[first].start, spans[last].stop
    for low, high in word_spans(note):  # a token may be part of a word
        start, end = low if low < start < high else start, high if low < end < high else end
    return "" if names(question, note[start:end]) else note[start:end]
