"""A memory with no store and no address: one MLP in the residual stream.

r = rms(h) · down(gelu(up(h / rms(h))))
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from memrig.access import Address, Footprint, Query, Reading, Snapshot
from memrig.hookspecs import hookimpl
from memrig.host import Host
from memrig.plugin import Plugin
from memrig.records import Record, training_examples
from memrig.sites import ResidualSite, Site
from memrig.training import Trainer


class ResidualMlp(Plugin):
    """The control for a mechanism of the same size. Its settings need epochs and learning_rate."""

    lists = "in one write"

    def build(self, host: Host, seed: int, layer: int, parameters: int) -> list[Site]:
        """For a subclass's `attach` to return."""
        size = host.hidden_size
        width = max(round(parameters / (2 * size)), 1)
        up = torch.randn(width, size, generator=torch.Generator().manual_seed(seed)) * size**-0.5
        self.mlp = nn.ParameterDict({"up": up, "down": torch.zeros(width, size)}).to(host.device)
        return [ResidualSite(layer)]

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
