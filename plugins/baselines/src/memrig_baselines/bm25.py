"""The lexical retrieval baseline: BM25."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from attrs import frozen
from attrs.validators import ge

from memrig import Address, Footprint, Query, Record, current, hookimpl, setting, standing
from memrig_baselines.in_prompt import InPrompt, address_of
from memrig_baselines.lexical import LexicalIndex, terms


@frozen
class Bm25Settings:
    top_k: int = setting(1, "Records put before the question. A key's list counts as one", ge(1))


class Bm25(InPrompt):
    """The records that BM25 ranks highest for the question, in the prompt."""

    Settings = Bm25Settings
    settings: Bm25Settings

    def clear(self) -> None:
        """The index is built at the next question, so that many small writes stay cheap."""
        for name in ("_index", "_lists"):
            vars(self).pop(name, None)

    def add(self, entries: Sequence[Record]) -> None:
        self.clear()

    @hookimpl
    def address(self, query: Query) -> Address:
        return address_of([self._best(question) for question in query.questions])

    @hookimpl
    def locate(self, ids: Sequence[tuple[str, ...]]) -> Address:
        return address_of(ids)

    @hookimpl
    def footprint(self) -> Footprint:
        return Footprint(touched=0, softmax=False, matrix_products=False, floats=True)

    @cached_property
    def _index(self) -> LexicalIndex:
        """Reversed, so that of two records that tie, the one with the newer key wins."""
        return LexicalIndex(reversed(current(self.records.values())))

    @cached_property
    def _lists(self) -> dict[str, list[str]]:
        """Maps each record of a key with several values to the ids of all of them."""
        lists = ([r.id for r in group] for group in standing(self.records.values()) if group[1:])
        return {id: ids for ids in lists for id in ids}

    def _best(self, question: str) -> list[str]:
        """A record that shares no term with the question is never shown."""
        scores = self._index.scores(terms(question))
        shared = np.flatnonzero(scores)
        ranked = shared[np.argsort(-scores[shared], kind="stable")]
        best = (self._index.ids[index] for index in ranked[: self.settings.top_k])
        return list(dict.fromkeys(member for id in best for member in self._lists.get(id, [id])))
