"""The control for `aerm`: the same parameter count at the same layer, and no store."""

import attrs
from attrs.validators import ge, gt
from torch import nn

from memrig import Host, ResidualMlp, Site, hookimpl, setting
from memrig_aerm.heads import Heads
from memrig_aerm.reader import Reader
from memrig_aerm.settings import HeadsSettings, layers


@attrs.frozen
class ControlSettings(HeadsSettings):
    epochs: int = setting(15, "Passes over the training examples", ge(1))
    learning_rate: float = setting(3e-3, "AdamW's learning rate", gt(0))
    anchor: float | None = setting(None, "Weight of a KL term on generic prompts", ge(0))


class Control(ResidualMlp):
    """An MLP with aerm's parameter count and no store, trained on the records' examples."""

    Settings = ControlSettings
    settings: ControlSettings
    given = ("examples",)
    presets = {"anchored": {"settings": {"anchor": 4.0}}}  # noqa: RUF012

    @hookimpl
    def attach(self, host: Host, seed: int) -> list[Site]:
        tag, read = layers(self.settings, host.depth)
        self.settings = attrs.evolve(self.settings, tag_layer=tag, read_layer=read)
        matched = nn.ModuleList(
            [Heads(host.hidden_size, self.settings.head_width, 0), Reader(host)]
        )
        return self.build(host, seed, read, sum(p.numel() for p in matched.parameters()))
