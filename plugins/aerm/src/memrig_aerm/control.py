"""What `aerm` is compared with: as many parameters at the same layer, and no store."""

from collections.abc import Sequence

import attrs
import torch
from attrs.validators import ge, gt
from torch import Tensor, nn
from torch.nn import functional

from memrig import (
    Address,
    Footprint,
    Host,
    Plugin,
    Query,
    Reading,
    Record,
    ResidualSite,
    Site,
    Snapshot,
    Trainer,
    hookimpl,
    setting,
    training_examples,
)
from memrig_aerm.heads import Heads
from memrig_aerm.reader import Reader
from memrig_aerm.settings import HeadsSettings, layers


@attrs.frozen
class ControlSettings(HeadsSettings):
    epochs: int = setting(15, "Passes over the training examples", ge(1))
    learning_rate: float = setting(3e-3, "AdamW's learning rate", gt(0))


class Control(Plugin):
    """aerm's parameters as one MLP, with no store: it learns the records' examples instead."""

    Settings = ControlSettings
    settings: ControlSettings

    @hookimpl
    def attach(self, host: Host, seed: int) -> list[Site]:
        tag, read = layers(self.settings, host.depth)
        self.settings = attrs.evolve(self.settings, tag_layer=tag, read_layer=read)
        size = host.hidden_size
        matched = nn.ModuleList([Heads(size, self.settings.head_width, 0), Reader(host)])
        width = round(sum(parameter.numel() for parameter in matched.parameters()) / (2 * size))
        up = torch.randn(width, size, generator=torch.Generator().manual_seed(seed)) * size**-0.5
        self.mlp = nn.ParameterDict({"up": up, "down": torch.zeros(width, size)}).to(host.device)
        return [ResidualSite(read)]

    @hookimpl
    def write(self, records: Sequence[Record], trainer: Trainer) -> None:
        trainer.fit(
            self.parameters(),
            training_examples(records),
            epochs=self.settings.epochs,
            learning_rate=self.settings.learning_rate,
            cooldown=0.3,
        )

    @hookimpl
    def address(self) -> Address:
        return Address()

    @hookimpl
    def read(self, query: Query) -> Reading:
        assert query.hidden is not None
        hidden = query.hidden.float()
        units = functional.gelu(functional.rms_norm(hidden, hidden.shape[-1:]) @ self.mlp["up"].T)
        return Reading(units @ self.mlp["down"] * hidden.square().mean(-1, keepdim=True).sqrt())

    @hookimpl
    def detach(self) -> None:
        """Nothing to undo: the host did all the wiring."""

    @hookimpl
    def parameters(self) -> list[Tensor]:
        return list(self.mlp.parameters())

    @hookimpl
    def footprint(self) -> Footprint:
        touched = sum(parameter.numel() for parameter in self.parameters())
        return Footprint(touched=touched, softmax=False, matrix_products=True, floats=True)

    @hookimpl
    def state(self) -> Snapshot:
        return Snapshot(self.mlp.state_dict())

    @hookimpl
    def restore(self, snapshot: Snapshot) -> None:
        self.mlp.load_state_dict(snapshot.tensors)
