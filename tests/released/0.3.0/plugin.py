"""A starting point. `address` chooses a record, and `read` says what the model gets from it."""

from collections.abc import Sequence

from attrs import frozen
from attrs.validators import ge

from memrig import (
    Address,
    Plugin,
    PromptSite,
    Query,
    Reading,
    Record,
    Site,
    Snapshot,
    Status,
    hookimpl,
    setting,
    words,
)


@frozen
class Settings:
    least_shared: int = setting(2, "Words that a question must share with a record", ge(1))


class Notes(Plugin):
    """The record that shares the most words with the question, put before it."""

    Settings = Settings
    settings: Settings

    @hookimpl
    def attach(self) -> list[Site]:
        self.notes: dict[str, str] = {}
        return [PromptSite()]

    @hookimpl
    def write(self, records: Sequence[Record]) -> None:
        self.notes |= {record.id: record.text for record in records}

    @hookimpl
    def address(self, query: Query) -> Address:
        return Address(keys=[[self.best(question)] for question in query.questions])

    def best(self, question: str) -> str | None:
        """The latest wins a tie, so an update is read in place of what it replaced."""
        asked = set(words(question))
        shared = {id: len(asked.intersection(words(text))) for id, text in self.notes.items()}
        best = max(reversed(shared), key=shared.__getitem__, default=None)
        return best if best and shared[best] >= self.settings.least_shared else None

    @hookimpl
    def locate(self, ids: Sequence[tuple[str, ...]]) -> Address:
        """With this, the harness can tell a wrong address from a reading that went unused."""
        return Address(keys=[[next((id for id in own if id in self.notes), None)] for own in ids])

    @hookimpl
    def read(self, address: Address) -> Reading:
        ids = [key and str(key) for (key,) in address.keys or ()]
        return Reading(
            [id and f"Fact: {self.notes[id]}\nAnswer from that fact.\nQuestion: " for id in ids],
            status=[[Status.HIT if id else Status.NONE] for id in ids],
            records=[[(id,) if id else ()] for id in ids],
        )

    @hookimpl
    def detach(self) -> None:
        self.notes = {}

    @hookimpl
    def forget(self, ids: Sequence[str]) -> None:
        for id in ids:
            del self.notes[id]

    @hookimpl
    def state(self) -> Snapshot:
        return Snapshot(data=list(self.notes.items()))

    @hookimpl
    def restore(self, snapshot: Snapshot) -> None:
        self.notes = dict(snapshot.data)
