"""The base class of the baselines that put records before the question."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, cast

from attrs import field, frozen

from memrig import (
    Address,
    Footprint,
    Host,
    PromptSite,
    Query,
    Reading,
    Record,
    RecordPlugin,
    Site,
    Status,
    facts_before,
    hookimpl,
)


@frozen
class Retrieved:
    """The records to show. Two addresses are equal if their best records are."""

    best: str
    ids: tuple[str, ...] = field(eq=False)

    def __str__(self) -> str:
        return ", ".join(self.ids) if len(self.ids) <= 8 else f"{len(self.ids)} records"


class _Saved(NamedTuple):
    id: str
    text: str
    key: tuple[str, ...] | None
    adds: bool = False


def address_of(rows: Sequence[Sequence[str]]) -> Address:
    return Address(keys=[[Retrieved(ids[0], tuple(ids)) if ids else None] for ids in rows])


class InPrompt(RecordPlugin[Record]):
    lists = "always"
    given: ClassVar[tuple[str, ...]] = ("text",)

    def dump_entry(self, entry: Record) -> Any:
        return _Saved(entry.id, entry.text, entry.key, entry.adds)

    def load_entry(self, data: Any) -> Record:
        id, text, key, adds = _Saved(*data)
        return Record(id, text, key=key and tuple(key), adds=adds)

    @hookimpl
    def attach(self, host: Host) -> list[Site]:
        self.raw = host.chat.raw
        return [PromptSite()]

    def worded(self, statements: Sequence[str]) -> str:
        return facts_before(statements, raw=self.raw)

    @hookimpl
    def read(self, address: Address, query: Query) -> Reading:
        keys = cast(list[list[Retrieved | None]], address.keys or [[None]] * len(query.mask))
        texts, statuses, records = [], [], []
        for (key,) in keys:
            ids = tuple(id for id in key.ids if id in self.records) if key else ()
            texts.append(self.worded([self.records[id].text for id in ids]) if ids else None)
            statuses.append([Status.HIT if ids else Status.ABSENT if key else Status.NONE])
            records.append([ids])
        return Reading(texts, status=statuses, records=records)

    @hookimpl
    def footprint(self) -> Footprint:
        return Footprint(touched=0, softmax=False, matrix_products=False, floats=False)
