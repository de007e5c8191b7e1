"""BM25 over records' statements."""

import os
from collections.abc import Iterable

# Where JAX is installed, importing bm25s starts it, and it would take most of the GPU's memory.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import bm25s
import numpy as np
from bm25s.stopwords import STOPWORDS_EN_PLUS
from numpy.typing import NDArray

from memrig import Record, words

_STOPWORDS = frozenset(STOPWORDS_EN_PLUS)


def terms(text: str) -> list[str]:
    return [word for word in words(text) if word not in _STOPWORDS]


class LexicalIndex:
    """A term's weight depends on every record, so a change needs a new index."""

    def __init__(self, records: Iterable[Record]) -> None:
        documents = {record.id: found for record in records if (found := terms(record.text))}
        self.ids = list(documents)
        self._index = bm25s.BM25()
        if documents:
            self._index.index(list(documents.values()), show_progress=False)

    def scores(self, query: list[str]) -> NDArray[np.float32]:
        """One for each of `ids`."""
        if not (self.ids and query):
            return np.zeros(len(self.ids), dtype=np.float32)
        scores: NDArray[np.float32] = self._index.get_scores(query)
        return scores
