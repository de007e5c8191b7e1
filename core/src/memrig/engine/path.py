"""What the plain path and the tuned path have in common."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, ClassVar, NamedTuple

from attrs import frozen
from torch import Tensor, nn

from memrig.engine.layers import decoder_layers
from memrig.engine.stream import Request, Stream
from memrig.engine.wiring import Layout, by_token, main_output, this_thread, wired
from memrig.errors import InputError
from memrig.spec.sites import Site


@frozen(eq=False)
class LowerStates:
    """The output of the layers below a memory, which no training step can change."""

    depth: int
    rows: dict[int, tuple[Tensor, Tensor]]
    """By row index: [N, D] states that several rows share, and the indices of this row's."""


class Activation(NamedTuple):
    """What one module took and gave."""

    input: Tensor
    output: Tensor


class _EarlyExitError(Exception):
    """Ends a forward pass at the last module that is needed."""


@contextmanager
def captured(modules: Sequence[nn.Module]) -> Iterator[list[Activation]]:
    """Ends the forward pass in the block once all of these have run. The list is then filled."""
    seen: dict[nn.Module, Activation] = {}
    activations: list[Activation] = []

    def keep(name: str, module: nn.Module, inputs: Any, named: dict[str, Any], output: Any) -> None:
        given = next(x for x in (*inputs, *named.values()) if isinstance(x, Tensor))
        given = given if given.is_floating_point() else given[..., None]  # token ids
        seen[module] = Activation(given, by_token(main_output(output), name))
        if len(seen) == len(set(modules)):
            raise _EarlyExitError

    with suppress(_EarlyExitError), ExitStack() as stack:
        for module in set(modules):
            hook = this_thread(partial(keep, type(module).__name__))
            stack.enter_context(module.register_forward_hook(hook, with_kwargs=True))
        yield activations
    if unused := [module for module in modules if module not in seen]:
        raise InputError(f"the model never runs its {type(unused[0]).__name__}")
    activations += (seen[module] for module in modules)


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

    def capture(
        self, stream: Stream, modules: Sequence[nn.Module], lower: LowerStates | None = None
    ) -> tuple[list[Activation], Layout]:
        """These modules' activations, in this path's layout. Nothing above them is run."""
        layout = self.layout(stream)
        with wired(self.model, stream, lambda: layout), captured(modules) as activations:
            self.run_layers(stream, layout, lower)
        return activations, layout

    def run_until(
        self, stream: Stream, layer: int, lower: LowerStates | None = None
    ) -> tuple[Tensor, Layout]:
        """The output of `layer`."""
        (last,), layout = self.capture(stream, [decoder_layers(self.model)[layer]], lower)
        return last.output, layout
