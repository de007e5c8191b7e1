"""What the model has besides its layers: it emits an address, and takes in a reading.

    role(word) = argmax MLP(its state, the next word's, the turn's last)
    reading    = gain · embedding(the value's next token) + embedding(the signal)

Neither takes a softmax, and the store between them is exact.
"""

from collections.abc import Sequence
from enum import IntEnum

import torch
from torch import Tensor, nn
from torch.nn import functional

from memrig import integer_layer, quantise

FILE = "inborn.safetensors"
"""The heads, in the model's folder."""
STEP = 1 / 16
"""One integer unit of a normalised state."""


class Role(IntEnum):
    OTHER = 0
    SUBJECT = 1
    RELATION = 2  # of a statement
    VALUE = 3
    ASKED = 4  # the relation of a question


class Signal(IntEnum):
    NONE = 0
    TOKEN = 1  # the value goes on
    END = 2
    UNKNOWN = 3  # absent or evicted


def read_layer(depth: int) -> int:
    """Addresses are formed after this layer, and readings enter there. One layer is above it."""
    return max(depth - 2, 0)


def viewpoints(ends: Sequence[int], last: int) -> list[tuple[int, int, int]]:
    """The three positions that each word is judged from, given each word's last token."""
    return [(end, after, last) for end, after in zip(ends, [*ends[1:], last], strict=False)]


class Heads(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.inner, self.outer = nn.Linear(3 * size, size), nn.Linear(size, len(Role))
        self.gain = nn.Parameter(torch.full((size,), 8.0))
        self.signals = nn.Parameter(0.3 * torch.randn(len(Signal), size))

    def scores(self, states: Tensor, *, integer: bool = False) -> Tensor:
        """[W, roles] from the [W, 3, D] states at W words' viewpoints."""
        x = functional.rms_norm(states.float(), states.shape[-1:]).flatten(1)
        if integer:
            inner = integer_layer(self.inner, STEP)(quantise(x, STEP)[0])
            return integer_layer(self.outer, STEP)(inner.relu())
        scores: Tensor = self.outer(self.inner(x).relu())
        return scores

    def reading(self, signals: Tensor, embedded: Tensor) -> Tensor:
        """[..., D] for [...] signals, and the [..., D] embeddings of the tokens that they bring."""
        brought = self.gain * embedded * (signals == Signal.TOKEN)[..., None]
        signalled = functional.embedding(signals, self.signals)
        return (brought + signalled) * (signals != Signal.NONE)[..., None]
