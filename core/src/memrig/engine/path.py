"""What the plain path and the tuned path have in common."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from typing import Any, ClassVar

from attrs import frozen
from torch import Tensor

from memrig.engine.layers import decoder_layers
from memrig.engine.stream import Request, Stream
from memrig.engine.wiring import Layout, main_output, wired
from memrig.spec.sites import Site


@frozen(eq=False)
class LowerStates:
    """The output of the layers below a memory, which no training step can change."""

    depth: int
    rows: dict[int, tuple[Tensor, Tensor]]
    """By row index: [N, D] states that several rows share, and the indices of this row's."""


class _EarlyExitError(Exception):
    """Ends a forward pass at the last layer that is needed."""

    def __init__(self, hidden: Tensor) -> None:
        self.hidden = hidden


class Path(ABC):
    name: ClassVar[str]
    kernel = "torch"
    """The backend for matrix products."""
    bfloat16_training = False
    """Whether a float32 model's frozen products are taken in bfloat16 while a memory trains."""
    shares_states = False
    """Whether rows of different lengths share one copy of a `ModelState` and a common prefix."""
    model: Any

    @abstractmethod
    def score(self, stream: Stream, lower: LowerStates | None = None) -> Tensor:
        """[K, V] logits at the scored positions, row by row."""

    @abstractmethod
    def decode(self, stream: Stream) -> Generator[Tensor, None, None]:
        """[B, V] next-token logits. Advance the stream before asking for the next."""

    @abstractmethod
    def layout(self, stream: Stream) -> Layout:
        """How these rows' tokens are packed for the prefill."""

    @abstractmethod
    def run_layers(self, stream: Stream, layout: Any, lower: LowerStates | None = None) -> object:
        """One forward pass that fills no cache."""

    def lower_states(self, rows: Sequence[Request], sites: Sequence[Site]) -> LowerStates | None:
        return None

    def run_until(
        self, stream: Stream, layer: int, lower: LowerStates | None = None
    ) -> tuple[Tensor, Layout]:
        """The output of `layer`, in this path's layout. The layers above are not run."""

        def stop(module: Any, inputs: Any, output: Any) -> None:
            raise _EarlyExitError(main_output(output))

        layout = self.layout(stream)
        last = decoder_layers(self.model)[layer]
        try:
            with wired(self.model, stream, lambda: layout), last.register_forward_hook(stop):
                self.run_layers(stream, layout, lower)
        except _EarlyExitError as reached:
            return reached.hidden, layout
        raise AssertionError(f"layer {layer} never ran")
