"""Retrieval at its best: the baseline that a new memory has to beat."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from memrig import (
    Address,
    Encoder,
    Footprint,
    Host,
    Judge,
    Query,
    Record,
    RecordPlugin,
    Site,
    hookimpl,
    standing,
)
from memrig_baselines.in_prompt import InPrompt, address_of
from memrig_baselines.retrieval import RagSettings, Retriever, texts_of
from memrig_baselines.subjects import Subjects


class Rag(InPrompt):
    """The records that a sentence encoder and BM25 match to the question, if any, in the prompt."""

    Settings = RagSettings
    settings: RagSettings
    given = ("text", "examples", "triple")
    presets = {  # noqa: RUF012
        "judged": {"settings": {"judge": Judge.DEFAULT}},
        "ranked": {"settings": {"judge": Judge.BUILT_IN, "judge_weight": 0.1}},
    }
    defers_index = True

    @hookimpl
    def attach(self, host: Host) -> list[Site]:
        settings, device = self.settings, str(host.device)
        self.encoder = Encoder(settings.encoder, device)
        self.judge = Judge(settings.judge, device) if settings.judge else None
        return super().attach(host)

    def dump_entry(self, entry: Record) -> Any:
        """Vectors are not saved, since their last bits depend on what they were batched with."""
        return RecordPlugin.dump_entry(self, entry)

    def load_entry(self, data: Any) -> Record:
        return RecordPlugin.load_entry(self, data)

    def clear(self) -> None:
        self._subjects = Subjects()
        self.encoder.kept.clear()
        vars(self).pop("retriever", None)

    def add(self, entries: Sequence[Record]) -> None:
        self._subjects.add(entries)
        vars(self).pop("retriever", None)

    @hookimpl
    def write(self, records: Sequence[Record]) -> None:
        """Encoding is a cost of writing. A loaded memory encodes only what a question needs."""
        super().write(records)
        self.encoder.keep(text for record in records for text in texts_of(record))

    @hookimpl
    def address(self, query: Query) -> Address:
        return address_of([[r.id for r in row] for row in self.retriever.retrieve(query.questions)])

    @hookimpl
    def locate(self, ids: Sequence[tuple[str, ...]]) -> Address:
        return address_of(ids)

    @hookimpl
    def helpers(self) -> dict[str, int]:
        return self.encoder.size | (self.judge.size if self.judge else {})

    @hookimpl
    def footprint(self) -> Footprint:
        touched = sum(self.helpers().values())
        return Footprint(touched=touched, softmax=True, matrix_products=True, floats=True)

    @cached_property
    def retriever(self) -> Retriever:
        self.ensure_indexed()
        groups = standing(self.records.values())
        return Retriever(groups, self._subjects, self.encoder, self.judge, self.settings)
