"""A memory with no store and no address: one MLP in the residual stream.

r = rms(h) · down(gelu(up(h / rms(h))))
"""

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional

from memrig.engine.host import Host
from memrig.plugin import ModulePlugin
from memrig.spec.markers import hookimpl
from memrig.spec.queries import Address, Footprint, Query, Reading
from memrig.spec.records import Record, training_examples
from memrig.spec.sites import ResidualSite, Site
from memrig.training.trainer import Trainer


class ResidualMlp(ModulePlugin):
    """A base class for controls: one trained MLP with as many parameters as another mechanism.

    Args:
        settings: The subclass's `Settings`, which must have `epochs` and `learning_rate`, and
            may have `anchor`.

    Example:
        >>> class Control(ResidualMlp):
        ...     @hookimpl
        ...     def attach(self, host, seed):
        ...         return self.build(host, seed, layer=1, parameters=640)
        >>> Memory(host, Control).footprint().touched
        640
    """

    module: nn.ParameterDict
    lists = "in one write"

    def build(self, host: Host, seed: int, layer: int, parameters: int) -> list[Site]:
        """Create an MLP with about this many parameters. Returns the sites for `attach`."""
        size = host.hidden_size
        width = max(round(parameters / (2 * size)), 1)
        up = torch.randn(width, size, generator=torch.Generator().manual_seed(seed)) * size**-0.5
        self.module = nn.ParameterDict({"up": up, "down": torch.zeros(width, size)}).to(host.device)
        return [ResidualSite(layer)]

    @hookimpl
    def write(self, records: Sequence[Record], trainer: Trainer) -> None:
        trainer.fit(
            self.parameters(),
            training_examples(records),
            epochs=self.settings.epochs,
            learning_rate=self.settings.learning_rate,
            cooldown=0.3,
            anchor=getattr(self.settings, "anchor", None),
        )

    @hookimpl
    def address(self) -> Address:
        return Address()

    @hookimpl
    def read(self, query: Query) -> Reading:
        assert query.hidden is not None
        hidden = query.hidden.float()
        units = functional.gelu(
            functional.rms_norm(hidden, hidden.shape[-1:]) @ self.module["up"].T
        )
        return Reading(units @ self.module["down"] * hidden.square().mean(-1, keepdim=True).sqrt())

    @hookimpl
    def footprint(self) -> Footprint:
        touched = sum(parameter.numel() for parameter in self.parameters())
        return Footprint(touched=touched, softmax=False, matrix_products=True, floats=True)
