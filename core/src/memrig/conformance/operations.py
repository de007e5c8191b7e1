"""Recording which kinds of torch operation a mechanism calls. numpy and Python are not seen."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from memrig.memory import Memory
from memrig.spec.markers import hookimpl

_PRODUCTS = {"mm", "bmm", "addmm", "baddbmm", "mv", "addmv", "dot", "int_mm", "convolution"}
_SELECTIONS = {"topk", "sort", "argmax", "embedding_bag", "embedding_bag_forward_only"}


class _OperationRecorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.seen: dict[str, str] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__.strip("_")
        attends = "attention" in name
        softmax = attends or "softmax" in name or name == "logsumexp"
        product = attends or name in _PRODUCTS
        in_floats = any(isinstance(arg, Tensor) and arg.is_floating_point() for arg in args)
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
    """Maps each `Footprint` field that reads in this block use to one operation that uses it."""
    recorder = _OperationRecorder()
    memory.manager.register(recorder)
    try:
        yield recorder.seen
    finally:
        memory.manager.unregister(recorder)
