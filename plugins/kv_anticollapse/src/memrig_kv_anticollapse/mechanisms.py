"""The key-value memory's hooks."""

from collections.abc import Sequence
from typing import Any

import attrs
import torch
from torch import Tensor

from memrig import (
    Address,
    Epoch,
    Footprint,
    Host,
    ModulePlugin,
    Query,
    Reading,
    Record,
    ResidualSite,
    Site,
    SlotUse,
    Trainer,
    hookimpl,
    training_examples,
)
from memrig_kv_anticollapse import early_stop
from memrig_kv_anticollapse.module import SlotMemory, concentration
from memrig_kv_anticollapse.protocol import GOAL6, default_layer, notes
from memrig_kv_anticollapse.settings import Goal5Settings, KvSettings

ANCHORED = {"settings": {"anchor": 1.0}}


class KvAnticollapse(ModulePlugin):
    """Learned key-value slots in the residual stream, trained so that addresses do not collapse."""

    Settings = KvSettings
    settings: KvSettings
    module: SlotMemory
    lists = "in one write"
    given = ("examples",)
    presets = {"goal6": GOAL6, "anchored": ANCHORED}  # noqa: RUF012

    @hookimpl
    def attach(self, host: Host, seed: int) -> list[Site]:
        self.layer = (
            default_layer(host.depth) if self.settings.layer is None else self.settings.layer
        )
        self.settings = attrs.evolve(self.settings, layer=self.layer)
        self.module = SlotMemory(host.hidden_size, self.settings, seed).to(host.device)
        self.checkpoints: list[early_stop.Checkpoint] = []
        return [ResidualSite(self.layer)]

    @hookimpl
    def write(self, records: Sequence[Record], trainer: Trainer) -> None:
        examples = training_examples(records)
        # The layers below are frozen, so the queries' inputs do not change during training.
        states = trainer.host.hidden([example.question for example in examples], self.layer)
        self.module.calibrate(states)
        self.checkpoints = []
        trainer.fit(
            self.module.parameters(),
            examples,
            epochs=self.settings.epochs,
            learning_rate=self.settings.learning_rate,
            batch_size=self.settings.batch_size,
            cooldown=0.3,
            anchor=self.settings.anchor,
            after_epoch=lambda epoch: self._after_epoch(epoch, states),
        )

    @hookimpl
    def address(self, query: Query) -> Address:
        assert query.hidden is not None
        if query.progress is None:
            queries, scores = self.module.score(query.hidden, self.module.temperature)
            best = scores.topk(min(2, scores.shape[-1])).values
            measures = {"query_norm": queries.norm(dim=-1), "margin": best[..., 0] - best[..., -1]}
            return Address(weights=scores.softmax(-1), measures=measures)
        weights = self.module.address(query.hidden, self._temperature(query.progress))
        excess = concentration(weights[query.step == 0], self.settings.spread_slots)
        return Address(weights=weights, penalty=self.settings.spread_weight * excess)

    @hookimpl
    def read(self, address: Address) -> Reading:
        assert address.weights is not None
        return Reading(self.module.read(address.weights))

    @hookimpl
    def footprint(self) -> Footprint:
        touched = sum(parameter.numel() for parameter in self.parameters())
        return Footprint(touched=touched, softmax=True, matrix_products=True, floats=True)

    @hookimpl
    def diagnostics(self) -> dict[str, Any]:
        return {
            "early_stop": [attrs.asdict(checkpoint) for checkpoint in self.checkpoints],
            "notes": notes(self.settings),
        }

    def _temperature(self, progress: float) -> float:
        first, last = self.settings.initial_temperature, self.settings.final_temperature
        return float(first * (last / first) ** progress)

    @torch.no_grad()
    def _after_epoch(self, epoch: Epoch, states: Tensor) -> bool:
        self.module.temperature.fill_(self._temperature(epoch.number / epoch.of))
        if not early_stop.is_checkpoint(epoch):
            return False
        use = SlotUse.of(self.module.address(states, self.module.temperature).argmax(-1).tolist())
        earlier = self.checkpoints[-1] if self.checkpoints else None
        may_stop = self.settings.early_stop and epoch.number < epoch.of
        self.checkpoints.append(
            early_stop.check_collapse(epoch.number, use, earlier, may_stop=may_stop)
        )
        return self.checkpoints[-1].stop


class Goal5(KvAnticollapse):
    """kv_anticollapse's slots under the original recipe, which collapses: the negative control."""

    Settings = Goal5Settings
    presets = {"anchored": ANCHORED}  # noqa: RUF012
