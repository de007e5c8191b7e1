"""GRACE (Hartvigsen et al., arXiv:2211.11031): a codebook around one projection.

    key       the projection's input at a prompt's last token
    reading   if the nearest key is within its radius, its value replaces the output at that token

Deviations:
- The first radius and the learning rate are relative to the model's own scales.
- Only the prompt's last token is replaced, as in EasyEdit. The authors replace earlier ones too.
- A value is trained on all the questions that its entry was widened for, together. No value then
  depends on another, so a write places all its keys first and trains its values in batches.
- A correction removes the old answer's entries, and their other questions are placed again. The
  published split would leave both radii at 0.
- The records' examples are saved too, for that and for forgetting.
"""

import random
from collections.abc import Sequence
from itertools import compress
from typing import Any, TypedDict

import cattrs
import torch
from attrs import evolve, frozen
from attrs.validators import ge, gt
from torch import Tensor

from memrig import (
    Address,
    Example,
    ProjectionSite,
    Query,
    Reading,
    Record,
    Site,
    Tokens,
    Trainer,
    hookimpl,
    setting,
)
from memrig_editors.editor import CalibratedEditor, edits

MARGIN = 1.05
"""A widened radius reaches a little past its question, so that rounding cannot put that outside."""


class Entry(TypedDict):
    """What a key was written for."""

    questions: list[str]
    reply: str
    records: list[str]


@frozen
class GraceSettings:
    layer: int | None = setting(None, "Unset: 35/48 of the way up", ge(0))
    projection: str = setting("mlp.down", "The projection whose output is replaced")
    radius: float = setting(0.05, "A new key's radius, over the distance between prompts", gt(0))
    steps: int = setting(100, "The most steps for a value", ge(1))
    learning_rate: float = setting(1.0, "Adam's, over the size of an output's entries", gt(0))
    stop_below: float = setting(0.05, "A value is done at this loss", ge(0))


class Grace(CalibratedEditor):
    """GRACE: a codebook of keys with radii, whose values replace one projection's output."""

    Settings = GraceSettings
    settings: GraceSettings
    learned = ("values",)

    def sites(self) -> list[Site]:
        layer = self.layer_at(self.settings.layer, 35 / 48)
        self.settings = evolve(self.settings, layer=layer)
        self.site = ProjectionSite(layer, self.settings.projection, replace=True)
        return [self.site]

    def learn(self, records: Sequence[Record], trainer: Trainer) -> None:
        size, taught = self.host.projection(self.site), self._reopen(records)
        entries, prompts = self.data["entries"], [Tokens(prompt) for prompt in taught]
        for name, shape in {"keys": [size.inputs], "values": [size.outputs], "radii": []}.items():
            room = torch.zeros(len(taught), *shape, device=self.host.device)
            self.tensors[name] = torch.cat([self.tensors.get(name, room[:0]), room])
        queries = (a.input[-1].float() for (a,) in self.host.activations(prompts, [self.site]))
        changed = sorted(
            {self._place(*pair) for pair in zip(queries, taught.values(), strict=True)}
        )
        self.tensors = {name: tensor[: len(entries)] for name, tensor in self.tensors.items()}

        unit = self.scales.output / size.outputs**0.5
        self.tensors["values"][changed] = trainer.fit_vectors(
            self.site,
            [self._texts(entries[n]) for n in changed],
            unit * torch.stack([self._uniform(entries[n], size.outputs) for n in changed]),
            steps=self.settings.steps,
            learning_rate=self.settings.learning_rate * unit,
            stop_below=self.settings.stop_below,
        )

    def _reopen(self, records: Sequence[Record]) -> dict[tuple[int, ...], Entry]:
        """Remove the entries that these records correct. Returns all that is to be placed."""
        stored, entries = self.data.setdefault("records", []), self.data.get("entries", [])
        keys = {record.key for record in records} - {None}
        ids = {old["id"] for old in stored if tuple(old["key"] or ()) in keys}
        asked = {example.question.strip() for record in records for example in record.examples}
        stale = [
            bool(ids & {*entry["records"]} or asked & {q.strip() for q in entry["questions"]})
            for entry in entries
        ]
        for entry in compress(entries, stale):
            ids |= {*entry["records"]}
            asked |= {question.strip() for question in entry["questions"]}
        kept = [n for n, gone in enumerate(stale) if not gone]
        self.data["entries"] = [entries[n] for n in kept]
        self.tensors = {name: tensor[kept] for name, tensor in self.tensors.items()}
        earlier = [cattrs.structure(old, Record) for old in stored if old["id"] in ids]
        stored += cattrs.unstructure(list(records))
        return {
            (*self.host.chat.prompt(x.question),): Entry(
                questions=[x.question], reply=x.reply, records=[*edit.ids]
            )
            for edit in edits([*earlier, *records])
            for x in edit.examples
            if x.question.strip() in asked
        }

    def _place(self, query: Tensor, new: Entry) -> int:
        """Add, widen or split an entry. Returns the one that now covers the query."""
        entries, keys, radii = self.data["entries"], self.tensors["keys"], self.tensors["radii"]
        radius = self.settings.radius * self.scales.spacing
        if entries:
            distances, places = _nearest(query[None], keys[: len(entries)])
            distance, n = distances.item(), int(places)
            old, near = entries[n], distance <= radii[n] + radius
            if near and old["reply"] == new["reply"]:
                ids = [*dict.fromkeys(old["records"] + new["records"])]
                entries[n] = old | {
                    "questions": old["questions"] + new["questions"],
                    "records": ids,
                }
                radii[n] = max(radii[n].item(), MARGIN * distance)
                return n
            if near:
                radii[n] = radius = distance / 2
        keys[len(entries)], radii[len(entries)] = query, radius
        entries.append(new)
        return len(entries) - 1

    def _texts(self, entry: Entry) -> list[Tokens]:
        texts = (self.host.chat.tokens(Example(q, entry["reply"])) for q in entry["questions"])
        return [evolve(text, start=len(text.prompt) - 1) for text in texts]

    def _uniform(self, entry: Entry, size: int) -> Tensor:
        """Seeded by the entry's question, so that it does not depend on the order of writing."""
        seed = random.Random(ascii([self.seed, entry["questions"][0]])).getrandbits(63)
        return torch.rand(size, generator=torch.Generator().manual_seed(seed))

    @hookimpl
    def address(self, query: Query) -> Address:
        rows, columns = (query.step == 0).nonzero().T if self.tensors else ([], [])
        if not len(rows):
            return Address()
        assert query.hidden is not None
        distances, places = _nearest(query.hidden[rows, columns].float(), self.tensors["keys"])
        hits = torch.full_like(query.step, -1)
        hits[rows, columns] = places.where(distances <= self.tensors["radii"][places], -1)
        return Address(keys=[[None if n < 0 else n for n in row] for row in hits.tolist()])

    @hookimpl
    def read(self, address: Address, query: Query) -> Reading:
        keys: Any = address.keys or []
        if all(n is None for row in keys for n in row):
            return Reading()
        hits = query.step.new_tensor([[-1 if n is None else n for n in row] for row in keys])
        entries = self.data["entries"]
        ids = [[() if n is None else (*entries[n]["records"],) for n in row] for row in keys]
        return Reading(self.tensors["values"][hits], mask=hits >= 0, records=ids)

    @hookimpl
    def forget(self, ids: Sequence[str], trainer: Trainer) -> None:
        """Radii depend on the order of writing, so the survivors are written again."""
        records, forgotten = cattrs.structure(self.data.get("records", []), list[Record]), {*ids}

        def replay() -> None:
            self.tensors, self.data = {}, {}
            if survivors := [record for record in records if record.id not in forgotten]:
                self.learn(survivors, trainer)

        self.all_or_nothing(replay)

    @hookimpl
    def diagnostics(self) -> dict[str, Any]:
        return {"entries": len(self.data.get("entries", []))}


def _nearest(queries: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    """By differences: the quicker form, by products, is not exact enough for small radii."""
    distances = torch.cdist(queries, keys, compute_mode="donot_use_mm_for_euclid_dist")
    return distances.min(1)
