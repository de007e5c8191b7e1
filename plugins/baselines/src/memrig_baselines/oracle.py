"""Perfect retrieval: what the model can do when it is handed exactly the facts that it needs."""

from collections.abc import Sequence
from typing import cast

from memrig import (
    Address,
    Footprint,
    Plugin,
    PromptSite,
    Query,
    Reading,
    Record,
    Site,
    Snapshot,
    Status,
    hookimpl,
)

PREAMBLE = "Answer the question using only these facts.\nFacts: {facts}\nQuestion: "


class Oracle(Plugin):
    """The gold facts in the prompt. It is told which records answer each question."""

    uses_gold = True

    @hookimpl
    def attach(self) -> list[Site]:
        self.texts: dict[str, str] = {}
        return [PromptSite()]

    @hookimpl
    def write(self, records: Sequence[Record]) -> None:
        self.texts |= {record.id: record.text for record in records}

    @hookimpl
    def address(self) -> Address:
        """It has no retrieval of its own."""
        return Address()

    @hookimpl
    def locate(self, ids: Sequence[tuple[str, ...]]) -> Address:
        return Address(keys=[[own or None] for own in ids])

    @hookimpl
    def read(self, address: Address, query: Query) -> Reading:
        keys = cast(list[list[tuple[str, ...] | None]], address.keys or [[None]] * len(query.mask))
        texts, statuses, records = [], [], []
        for (key,) in keys:
            found = tuple(id for id in key or () if id in self.texts)
            facts = " ".join(self.texts[id] for id in found)
            texts.append(PREAMBLE.format(facts=facts) if found else None)
            statuses.append([Status.HIT if found else Status.ABSENT if key else Status.NONE])
            records.append([found])
        return Reading(texts, status=statuses, records=records)

    @hookimpl
    def detach(self) -> None:
        self.texts = {}

    @hookimpl
    def forget(self, ids: Sequence[str]) -> None:
        for id in ids:
            del self.texts[id]

    @hookimpl
    def footprint(self) -> Footprint:
        return Footprint(touched=0, softmax=False, matrix_products=False, floats=False)

    @hookimpl
    def state(self) -> Snapshot:
        return Snapshot(data=dict(self.texts))

    @hookimpl
    def restore(self, snapshot: Snapshot) -> None:
        self.texts = dict(snapshot.data)
