"""The words of a note that answer a question. benchmarks/train_helpers.py trains the model."""

from pathlib import Path

import torch

from memrig import Classifier, names, word_spans

ADAPTER = Path(__file__).parent / "data" / "values.safetensors"
SURE = 0.5


def value_in(extractor: Classifier, question: str, note: str) -> str:
    """Empty unless one span is likelier than all else together, and is not in the question."""
    logits, spans = extractor.token_scores(question, note)
    starts, ends = logits.softmax(0).T
    odds = torch.outer(starts, ends).triu()
    first, last = divmod(int(odds.argmax()), len(odds))
    if odds[first, last] < SURE or not (spans[first] and spans[last]):
        return ""
    start, end = spans[first].start, spans[last].stop
    for low, high in word_spans(note):  # a token may be part of a word
        start, end = low if low < start < high else start, high if low < end < high else end
    return "" if names(question, note[start:end]) else note[start:end]
