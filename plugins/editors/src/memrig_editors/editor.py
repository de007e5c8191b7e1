"""What the editors share: their state, and the form in which they take records."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from memrig import (
    Example,
    Host,
    Plugin,
    ProjectionSite,
    Record,
    Shared,
    Site,
    Snapshot,
    Tokens,
    Trainer,
    current,
    hookimpl,
    training_examples,
)
from memrig_editors.scales import Scales, scales

PREFIX_TOKENS = 10


class Edit(NamedTuple):
    """One fact as it now stands."""

    ids: tuple[str, ...]
    subject: str
    """Empty if the record has no triple."""
    examples: list[Example]


def edits(records: Iterable[Record]) -> list[Edit]:
    by_key = defaultdict(list)
    for record in records:
        by_key[record.key or record.id].append(record)
    return [
        Edit(
            tuple(record.id for record in current(history)),
            history[-1].triple.subject if history[-1].triple else "",
            training_examples(history),
        )
        for history in by_key.values()
    ]


def lessons(records: Sequence[Record]) -> list[Example | str]:
    """The current records' examples, and the plain text of those that have none."""
    notes = [record for record in current(records) if not record.examples]
    replaced = {note.key or note.id for note in notes}
    taught = (record for record in records if (record.key or record.id) not in replaced)
    return [*training_examples(taught), *(note.text for note in notes)]


class Editor(Plugin):
    """A subclass defines `sites`, `learn`, `address` and `read`.

    All that it learns goes in `tensors` and `data`, which are empty until the first write. It may
    change a tensor or a list in `data` in place, but must replace a list's items.
    """

    lists = "in one write"
    given: ClassVar[tuple[str, ...]] = ("examples",)
    learned: ClassVar[tuple[str, ...]] = ()
    """How the names of the trained tensors begin."""

    def sites(self) -> list[Site]:
        """Fill in the settings that depend on the model, and say where the edit is read."""
        raise NotImplementedError

    def learn(self, records: Sequence[Record], trainer: Trainer) -> None:
        raise NotImplementedError

    @hookimpl
    def attach(self, host: Host, seed: int) -> list[Site]:
        self.host, self.seed = host, seed
        self.shared = Shared(host, type(self))
        """A loaded memory is not prepared, and gets its shared parts here at its next write."""
        self.tensors: dict[str, Tensor] = {}
        self.data: dict[str, Any] = {}
        return self.sites()

    @hookimpl
    def write(self, records: Sequence[Record], trainer: Trainer) -> None:
        self.all_or_nothing(lambda: self.learn(records, trainer))

    def all_or_nothing(self, change: Callable[[], None]) -> None:
        tensors = {name: tensor.detach().clone() for name, tensor in self.tensors.items()}
        data = {name: copy(value) for name, value in self.data.items()}
        try:
            with torch.enable_grad():
                change()
        except BaseException:
            self.tensors, self.data = tensors, data
            raise

    @hookimpl
    def parameters(self) -> list[Tensor]:
        return [tensor for name, tensor in self.tensors.items() if name.startswith(self.learned)]

    @hookimpl
    def state(self) -> Snapshot:
        return Snapshot(dict(self.tensors), self.data)

    @hookimpl
    def restore(self, snapshot: Snapshot) -> None:
        self.tensors = {name: t.to(self.host.device) for name, t in snapshot.tensors.items()}
        self.data = snapshot.data

    def layer_at(self, chosen: int | None, share: float) -> int:
        """The user's layer, or the one at this share of the depth, with at least one above it."""
        depth = self.host.depth
        return max(min(int(share * depth), depth - 2), 0) if chosen is None else chosen

    def prefixes(self, count: int) -> list[str]:
        """Nothing, and then `count` short texts that the model wrote, to put before a question."""
        samples = self.shared.samples(count, PREFIX_TOKENS) if count else []
        texts = (" ".join(self.host.chat.decode(sample.reply).split()) for sample in samples)
        return ["", *(f"{text}. " for text in texts)]

    def copies(self, example: Example, prefixes: Sequence[str]) -> list[Tokens]:
        questions = (prefix + example.question for prefix in prefixes)
        return [self.host.chat.tokens(Example(question, example.reply)) for question in questions]


class CalibratedEditor(Editor):
    """An editor whose `sites` sets `self.site`, the projection that its scales are measured at."""

    site: ProjectionSite

    @cached_property
    def scales(self) -> Scales:
        return scales(self.shared, self.site)

    @hookimpl
    def prepare(self, shared: Shared) -> None:
        self.shared = shared
        self.warm_up()

    def warm_up(self) -> object:
        """Get all that is made once for a model, so that its time is not counted as writing."""
        return self.scales, self.prefixes(getattr(self.settings, "prefixes", 0))
