"""The floor: a mechanism that keeps nothing."""

from memrig import Address, Footprint, Plugin, Reading, Site, Snapshot, hookimpl


class NoMemory(Plugin):
    """No memory: the bare model's own answers."""

    lists = "always"

    @hookimpl
    def attach(self) -> list[Site]:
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
    def detach(self) -> None:
        pass

    @hookimpl
    def footprint(self) -> Footprint:
        return Footprint(touched=0, softmax=False, matrix_products=False, floats=False)

    @hookimpl
    def state(self) -> Snapshot:
        return Snapshot()

    @hookimpl
    def restore(self) -> None:
        pass
