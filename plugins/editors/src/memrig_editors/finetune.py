"""Localised fine-tuning (Yang et al., arXiv:2509.22072): one down projection, trained plainly.

Editing papers fine-tune one edit to convergence and then the next. This goes over all the edits in
minibatches, epoch after epoch, which is what makes it work.

Deviations:
- The learning rate is relative to the model's own scales.
- The paper has all its edits at hand. So that a later write can go over them all too, the memory
  keeps their examples. `replay=false` keeps none, and trains each write alone.
- A record with no examples is trained on as plain text.
"""

from collections.abc import Sequence

import cattrs
import torch
from attrs import evolve, frozen
from attrs.validators import ge, gt

from memrig import (
    Address,
    ProjectionSite,
    Reading,
    Record,
    Site,
    Trainer,
    WeightsSite,
    hookimpl,
    setting,
)
from memrig_editors.editor import CalibratedEditor, lessons


@frozen
class FinetuneSettings:
    layer: int | None = setting(None, "Unset: 22/32 of the way up", ge(0))
    epochs: int = setting(25, "The most passes over the edits", ge(1))
    batch_size: int = setting(16, "Edits in a training step", ge(1))
    learning_rate: float = setting(1.0, "AdamW's, in the model's scale of weights", gt(0))
    stop_below: float = setting(0.02, "It is done after an epoch of this mean loss", ge(0))
    replay: bool = setting(True, "Train each write together with all earlier ones")
    anchor: float | None = setting(None, "Weight of a KL term on generic prompts", ge(0))


class Finetune(CalibratedEditor):
    """One MLP's down projection, fine-tuned by minibatches over all the edits."""

    Settings = FinetuneSettings
    settings: FinetuneSettings
    given = ("text", "examples")
    learned = ("update",)

    def sites(self) -> list[Site]:
        layer = self.layer_at(self.settings.layer, 22 / 32)
        self.settings = evolve(self.settings, layer=layer)
        self.site = ProjectionSite(layer, "mlp.down")
        self.projection = self.host.projection(self.site)
        return [WeightsSite((self.projection.name,))]

    def learn(self, records: Sequence[Record], trainer: Trainer) -> None:
        settings, shape = self.settings, (self.projection.outputs, self.projection.inputs)
        if settings.replay:
            self.data.setdefault("records", []).extend(cattrs.unstructure(list(records)))
            records = cattrs.structure(self.data["records"], list[Record])
        update = self.tensors.setdefault("update", torch.zeros(shape, device=self.host.device))
        unit = self.scales.weight / update.numel() ** 0.5
        trainer.fit(
            [update.requires_grad_()],
            lessons(records),
            epochs=settings.epochs,
            learning_rate=settings.learning_rate * unit,
            batch_size=settings.batch_size,
            cooldown=0.3,
            anchor=settings.anchor,
            after_epoch=lambda epoch: (epoch.loss or 0) < settings.stop_below,
        )

    @hookimpl
    def address(self) -> Address:
        return Address()

    @hookimpl
    def read(self) -> Reading:
        return Reading({self.projection.name: self.tensors["update"]} if self.tensors else None)
