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
    hookimpl,
)

PREAMBLE = "Answer the question using only these facts.\nFacts: {facts}\nQuestion: "
RAW_PREAMBLE = "{facts}\n"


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
    preamble, separator = PREAMBLE, " "
    lists = "always"
    given: ClassVar[tuple[str, ...]] = ("text",)

    def dump_entry(self, entry: Record) -> Any:
        return _Saved(entry.id, entry.text, entry.key, entry.adds)

    def load_entry(self, data: Any) -> Record:
        id, text, key, adds = _Saved(*data)
        return Record(id, text, key=key and tuple(key), adds=adds)

    @hookimpl
    def attach(self, host: Host) -> list[Site]:
        if host.chat.raw:  # the prompt is a text to go on with, and may be no question
            self.preamble = RAW_PREAMBLE
        return [PromptSite()]

    @hookimpl
    def read(self, address: Address, query: Query) -> Reading:
        keys = cast(list[list[Retrieved | None]], address.keys or [[None]] * len(query.mask))
        texts, statuses, records = [], [], []
        for (key,) in keys:
            ids = tuple(id for id in key.ids if id in self.records) if key else ()
            facts = self.separator.join(self.records[id].text for id in ids)
            texts.append(self.preamble.format(facts=facts) if ids else None)
            statuses.append([Status.HIT if ids else Status.ABSENT if key else Status.NONE])
            records.append([ids])
        return Reading(texts, status=statuses, records=records)

    @hookimpl
    def footprint(self) -> Footprint:
        return Footprint(touched=0, softmax=False, matrix_products=False, floats=False)
