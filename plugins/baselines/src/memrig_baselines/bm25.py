"""The standard retrieval baseline: BM25."""

from collections.abc import Sequence
from itertools import chain

import bm25s
import numpy as np
from attrs import frozen
from attrs.validators import ge
from bm25s.stopwords import STOPWORDS_EN_PLUS

from memrig import Address, Footprint, Query, Record, hookimpl, setting, standing, words
from memrig_baselines.in_prompt import InPrompt, address_of

_STOPWORDS = frozenset(STOPWORDS_EN_PLUS)


@frozen
class Bm25Settings:
    top_k: int = setting(1, "Records put before the question. A key's list counts as one", ge(1))


class Bm25(InPrompt):
    """The records that BM25 ranks highest for the question, in the prompt."""

    Settings = Bm25Settings
    settings: Bm25Settings
    defers_index = True

    def clear(self) -> None:
        self._ids: list[str] = []
        self._lists: dict[str, list[str]] = {}
        """Maps each record of a key with several values to the ids of all of them."""
        self._index = bm25s.BM25()

    def add(self, entries: Sequence[Record]) -> None:
        """A term's weight depends on every record, so the whole index is rebuilt."""
        self.clear()
        for group in (groups := standing(self.records.values())):
            if len(group) > 1:
                self._lists |= dict.fromkeys(ids := [record.id for record in group], ids)
        # Reversed, so that of two records that tie, the one with the newer key wins.
        terms = {record.id: _terms(record.text) for record in reversed([*chain(*groups)])}
        self._ids = [id for id in terms if terms[id]]
        if self._ids:
            self._index.index([terms[id] for id in self._ids], show_progress=False)

    @hookimpl
    def address(self, query: Query) -> Address:
        self.ensure_indexed()
        return address_of([self._best(question) for question in query.questions])

    @hookimpl
    def locate(self, ids: Sequence[tuple[str, ...]]) -> Address:
        return address_of(ids)

    @hookimpl
    def footprint(self) -> Footprint:
        return Footprint(touched=0, softmax=False, matrix_products=False, floats=True)

    def _best(self, question: str) -> list[str]:
        """A record that shares no term with the question is never shown."""
        if not (self._ids and (terms := _terms(question))):
            return []
        scores = self._index.get_scores(terms)
        shared = np.flatnonzero(scores)
        ranked = shared[np.argsort(-scores[shared], kind="stable")]
        best = (self._ids[index] for index in ranked[: self.settings.top_k])
        return list(dict.fromkeys(member for id in best for member in self._lists.get(id, [id])))


def _terms(text: str) -> list[str]:
    return [word for word in words(text) if word not in _STOPWORDS]
