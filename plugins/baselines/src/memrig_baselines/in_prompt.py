"""What the baselines that put records before the question have in common."""

from collections.abc import Sequence
from typing import NamedTuple, cast

from attrs import field, frozen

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


@frozen
class Found:
    """The records to show. An address is judged by its first."""

    best: str
    ids: tuple[str, ...] = field(eq=False)

    def __str__(self) -> str:
        return ", ".join(self.ids) if len(self.ids) <= 8 else f"{len(self.ids)} records"


class _Kept(NamedTuple):
    id: str
    text: str
    key: tuple[str, ...] | None
    adds: bool = False


def address_of(rows: Sequence[Sequence[str]]) -> Address:
    return Address(keys=[[Found(ids[0], tuple(ids)) if ids else None] for ids in rows])


class InPrompt(Plugin):
    preamble, separator = PREAMBLE, " "
    lists = "always"

    def keep(self, records: Sequence[Record]) -> None:
        self.records = {record.id: record for record in records}

    @hookimpl
    def attach(self) -> list[Site]:
        self.keep([])
        return [PromptSite()]

    @hookimpl
    def write(self, records: Sequence[Record]) -> None:
        new = (Record(each.id, each.text, key=each.key, adds=each.adds) for each in records)
        self.keep([*self.records.values(), *new])

    @hookimpl
    def read(self, address: Address, query: Query) -> Reading:
        keys = cast(list[list[Found | None]], address.keys or [[None]] * len(query.mask))
        texts, statuses, records = [], [], []
        for (key,) in keys:
            found = tuple(id for id in key.ids if id in self.records) if key else ()
            facts = self.separator.join(self.records[id].text for id in found)
            texts.append(self.preamble.format(facts=facts) if found else None)
            statuses.append([Status.HIT if found else Status.ABSENT if key else Status.NONE])
            records.append([found])
        return Reading(texts, status=statuses, records=records)

    @hookimpl
    def detach(self) -> None:
        self.keep([])

    @hookimpl
    def forget(self, ids: Sequence[str]) -> None:
        gone = set(ids)
        self.keep([record for id, record in self.records.items() if id not in gone])

    @hookimpl
    def footprint(self) -> Footprint:
        return Footprint(touched=0, softmax=False, matrix_products=False, floats=False)

    @hookimpl
    def state(self) -> Snapshot:
        return Snapshot(data=[_Kept(e.id, e.text, e.key, e.adds) for e in self.records.values()])

    @hookimpl
    def restore(self, snapshot: Snapshot) -> None:
        kept = (_Kept(*each) for each in snapshot.data)
        self.keep([Record(e.id, e.text, key=e.key and tuple(e.key), adds=e.adds) for e in kept])
