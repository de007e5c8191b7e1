"""The no-memory baseline."""

from torch import nn

from memrig import Address, Footprint, ModulePlugin, Reading, Site, hookimpl


class NoMemory(ModulePlugin):
    """No memory: the bare model's own answers."""

    lists = "always"
    given = ()

    @hookimpl
    def attach(self) -> list[Site]:
        self.module = nn.Module()
        return []

    @hookimpl
    def write(self) -> None:
        pass

    @hookimpl
    def address(self) -> Address:
        return Address()

    @hookimpl
    def read(self) -> Reading:
        return Reading()

    @hookimpl
    def footprint(self) -> Footprint:
        return Footprint(touched=0, softmax=False, matrix_products=False, floats=False)
