"""The lexical retrieval baseline: BM25."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen
from attrs.validators import ge

from memrig import Address, Footprint, Query, Record, hookimpl, setting, standing
from memrig_baselines.in_prompt import InPrompt, address_of
from memrig_baselines.lexical import LexicalIndex, terms


@frozen
class Bm25Settings:
    top_k: int = setting(1, "Records put before the question. A key's list counts as one", ge(1))


class Bm25(InPrompt):
    """The records that BM25 ranks highest for the question, in the prompt."""

    Settings = Bm25Settings
    settings: Bm25Settings
    defers_index = True

    def clear(self) -> None:
        self._index = LexicalIndex(())
        self._lists: dict[str, list[str]] = {}
        """Maps each record of a key with several values to the ids of all of them."""

    def add(self, entries: Sequence[Record]) -> None:
        groups = standing(self.records.values())
        lists = ([record.id for record in group] for group in groups if len(group) > 1)
        self._lists = {id: ids for ids in lists for id in ids}
        # Reversed, so that of two records that tie, the one with the newer key wins.
        self._index = LexicalIndex(record for group in groups[::-1] for record in group[::-1])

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
        scores = self._index.scores(terms(question))
        shared = np.flatnonzero(scores)
        ranked = shared[np.argsort(-scores[shared], kind="stable")]
        best = (self._index.ids[index] for index in ranked[: self.settings.top_k])
        return list(dict.fromkeys(member for id in best for member in self._lists.get(id, [id])))
