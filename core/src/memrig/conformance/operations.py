"""Watching which kinds of arithmetic a mechanism asks torch for. numpy and Python go unseen."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from memrig.memory import Memory
from memrig.spec.markers import hookimpl

_PRODUCTS = {"mm", "bmm", "addmm", "baddbmm", "mv", "addmv", "dot", "int_mm", "convolution"}
_SELECTIONS = {"topk", "sort", "argmax", "embedding_bag", "embedding_bag_forward_only"}


class _Watcher(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.seen: dict[str, str] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__.strip("_")
        attends = "attention" in name
        softmax = attends or "softmax" in name or name == "logsumexp"
        product = attends or name in _PRODUCTS
        in_floats = any(isinstance(each, Tensor) and each.is_floating_point() for each in args)
        kinds = {
            "softmax": softmax,
            "matrix_products": product,
            "floats": in_floats and (softmax or product or name in _SELECTIONS),
        }
        self.seen |= {kind: name for kind, used in kinds.items() if used}
        return func(*args, **(kwargs or {}))

    @hookimpl(wrapper=True)
    def address(self) -> Generator[None, Any, Any]:
        with self:
            return (yield)

    read = address


@contextmanager
def observed(memory: Memory) -> Iterator[dict[str, str]]:
    """For each field of `Footprint` that a read uses meanwhile, an operation that shows it."""
    watcher = _Watcher()
    memory.manager.register(watcher)
    try:
        yield watcher.seen
    finally:
        memory.manager.unregister(watcher)
