"""The residual memory that preceded the slot memories. Only its name is known, not its design."""

from attrs import evolve, frozen
from attrs.validators import ge, gt

from memrig import Host, ResidualMlp, Site, hookimpl, setting


@frozen
class Goal4Settings:
    layer: int | None = setting(None, "Read after this layer. Unset: the slot memories' layer")
    parameters: int | None = setting(None, "How many. Unset: as many as the slot memories", ge(1))
    epochs: int = setting(15, "Passes over the training examples", ge(1))
    learning_rate: float = setting(3e-3, "AdamW's learning rate", gt(0))
    anchor: float | None = setting(None, "Weight of a KL term on generic prompts", ge(0))


class Goal4(ResidualMlp):
    """A bottleneck MLP in the residual stream, at the slot memories' layer and size."""

    Settings = Goal4Settings
    settings: Goal4Settings
    given = ("examples",)
    presets = {"anchored": {"settings": {"anchor": 1.0}}}  # noqa: RUF012

    @hookimpl
    def attach(self, host: Host, seed: int) -> list[Site]:
        settings, size = self.settings, host.hidden_size
        slot_layer = 18 if host.depth > 19 else max(2 * host.depth // 3 - 1, 0)
        layer = slot_layer if settings.layer is None else settings.layer
        # A norm, a query map with its bias, 128 keys and values, and a readout.
        parameters = (
            settings.parameters or 2 * size + 128 * (size + 1) + 128 * (128 + 512) + 512 * size
        )
        self.settings = evolve(settings, layer=layer, parameters=parameters)
        return self.build(host, seed, layer, parameters)
