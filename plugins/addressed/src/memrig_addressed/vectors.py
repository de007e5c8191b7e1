"""How alike two words are to the frozen model: the cosine of its whitened embeddings, in integers.

The states of later layers told relations apart no better, and would cost a forward pass for each
fact that is written.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import isqrt

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from memrig import Host, common_length

ONE = 64
"""A cosine of 1, and every other feature's 1."""
_LENGTH, _SHRINK, _STEM = 1024, 0.05, 4
CUES = (
    "previous previously earlier former formerly before prior until old last ago past",
    "now current currently present today latest",
    "sentence sentences phrase statement",
    "explain describe why story paragraph detail elaborate",
)
"""The channel is shown each word's likeness to the past, the present, a sentence and more text."""

Integers = NDArray[np.int64]


class Vectors(nn.Module):
    centre: Tensor
    whitening: Tensor

    def __init__(self, host: Host) -> None:
        super().__init__()
        self._chat = host.chat
        self._embeddings: Tensor = host.model.get_input_embeddings().weight.detach()
        size = self._embeddings.shape[1]
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("whitening", torch.eye(size))
        self.clear()

    def clear(self) -> None:
        self.of = lru_cache(2**14)(self._vector)
        self.cues = lru_cache(2**14)(self._cues)

    def fit(self) -> None:
        table = self._embeddings.float().cpu()
        self.centre.copy_(table.mean(0))
        spreads, axes = torch.linalg.eigh(table.T.cov().double())
        self.whitening.copy_(axes * (spreads + _SHRINK * spreads.mean()) ** -0.5)
        self.clear()

    def alike(self, first: Sequence[str], second: Sequence[str]) -> Integers:
        """[first, second], from 0 to ONE. Two forms of a word get ONE."""
        if not (first and second):
            return np.zeros((len(first), len(second)), np.int64)
        ours, theirs = (np.stack([self.of(word) for word in each]) for each in (first, second))
        found: Integers = (ours @ theirs.T * ONE // _LENGTH**2).clip(0, ONE - 1).astype(np.int64)
        for row, one in enumerate(first):
            for column, other in enumerate(second):
                if one[:3] == other[:3] and _one_word(one, other):
                    found[row, column] = ONE
        return found

    def _vector(self, word: str) -> NDArray[np.int32]:
        """A row of the table, filled in when it is first needed."""
        rows = self._embeddings[self._chat.literal(f" {word}")].float().cpu()
        vector = (((rows.mean(0) - self.centre) @ self.whitening) * 256).round().long().numpy()
        found: NDArray[np.int32] = vector * _LENGTH // max(isqrt(int(vector @ vector)), 1)
        return found.astype(np.int32)

    def _cues(self, word: str) -> list[int]:
        return [int(self.alike([word], each.split()).max()) for each in CUES]


def _one_word(first: str, second: str) -> bool:
    """As "brew" and "brewing" are. It is a guess from spelling alone."""
    shared, shorter = common_length(first, second), min(len(first), len(second))
    longer = max(first, second, key=len)
    if shared == shorter and longer[shared:] in ("", "s", "d", "ed"):
        return True
    return shared >= max(_STEM, shorter - 2) and len(longer) - shared <= 4
