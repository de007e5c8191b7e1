"""The learned half of an address: two scorers of each candidate path.

*Wording* is a linear score of how well the question's words and a relation's cover each other. A
network does this worse, since it overfits the corpus's templates. *Syntax* is a small network over
the items. It predicts whether the question has this path's hops, in this order, and what kind of
reply it wants. Neither has a softmax, and the integer form runs the same steps on int8 weights.
"""

from collections.abc import Callable, Sequence
from enum import IntEnum

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from memrig import integer_layer
from memrig_addressed.evidence import WIDTH, WordingFit
from memrig_addressed.vectors import ONE, Integers

NARROW, WIDE = 32, 64
Layer = Callable[[Tensor], Tensor]


class Output(IntEnum):
    """The syntax network's output logits. Above 0 means yes."""

    MEANT = 0  # the question has the shape of this path
    PREVIOUS = 1  # it asks for the value before the current one
    SENTENCE = 2  # it wants a sentence in the model's own words
    MORE = 3  # it wants more than one sentence
    OPEN = 4  # the prompt asks about the subject in general


class Channel(nn.Module):
    def __init__(self, seed: int) -> None:
        super().__init__()
        sizes = (
            (WIDTH, NARROW),
            (5 * NARROW, WIDE),
            (3 * WIDE, WIDE),
            (WIDE + WIDTH, WIDE),
            (WIDE, len(Output)),
        )
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            self.layers = nn.ModuleList(nn.Linear(*size) for size in sizes)
            self.weights = nn.Linear(len(WordingFit._fields), 1)

    def wording(self, fits: Tensor) -> Tensor:
        scores: Tensor = self.weights(fits / ONE)[:, 0]
        return scores

    def syntax(self, features: Tensor, mask: Tensor) -> Tensor:
        return _network(list(self.layers), features / ONE, mask)


class IntegerChannel:
    """The int8 form. Activations, and outputs before rescaling, are in units of 1 / ONE."""

    def __init__(self, channel: Channel) -> None:
        self._layers = [integer_layer(layer, 1 / ONE) for layer in channel.layers]
        self._weights = integer_layer(channel.weights, 1 / ONE)

    def wording(self, fits: Tensor) -> Tensor:
        return self._weights(fits)[:, 0] / ONE

    def syntax(self, features: Tensor, mask: Tensor) -> Tensor:
        return _network(self._layers, features.long(), mask) / ONE


def batched(features: Sequence[Integers]) -> tuple[Tensor, Tensor]:
    """The padded features [paths, items, WIDTH], and their mask [paths, items, 1]."""
    padded = np.zeros((len(features), max(map(len, features)), WIDTH), features[0].dtype)
    mask = np.zeros((*padded.shape[:2], 1), bool)
    for row, path in enumerate(features):
        padded[row, : len(path)], mask[row, : len(path)] = path, True
    return torch.from_numpy(padded), torch.from_numpy(mask)


def _network(layers: Sequence[Layer], x: Tensor, mask: Tensor) -> Tensor:
    embed, near, far, mix, head = layers
    pooled = x.amax(1)  # skip connection: a cue counts anywhere, and windows learn it slowly
    x = embed(x).relu() * mask
    x = near(_window(x, (-2, -1, 0, 1, 2))).relu() * mask
    x = (x + far(_window(x, (-3, 0, 3))).relu()) * mask
    return head(mix(torch.cat([x.amax(1), pooled], 1)).relu())


def _window(x: Tensor, offsets: Sequence[int]) -> Tensor:
    reach, length = offsets[-1], x.shape[1]
    padded = functional.pad(x, (0, 0, reach, reach))
    return torch.cat([padded[:, reach + shift : reach + shift + length] for shift in offsets], -1)
