"""Word similarity: the cosine of the frozen model's whitened embeddings, in integers.

Hidden states of later layers separate relations no better, and would cost a forward pass for each
fact that is written.
"""

from functools import lru_cache
from math import isqrt

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from memrig import Host, common_length, whitener

ONE = 64
"""The fixed-point 1, for cosines and all other features."""
RELATED = 3 * ONE // 4
"""The similarity of words that are related, but not the same."""
_LENGTH, _SHRINK, _STEM = 1024, 0.05, 4
_ENDINGS = (
    *(("s", ""), ("es", ""), ("ies", "y"), ("ied", "y")),
    *(("ed", ""), ("ed", "e"), ("ing", ""), ("ing", "e")),
)
MORE_CUES = "explain describe why story paragraph detail elaborate"
CUES = (
    "previous previously earlier former formerly before prior until old last ago past ex",
    "now current currently present today latest",
    "sentence sentences phrase statement",
    MORE_CUES,
)
"""Cue words for the past, the present, a sentence and more text. The channel sees similarities."""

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
        self.similarity = lru_cache(2**16)(self._similarity)
        self.cues = lru_cache(2**14)(self._cues)

    def fit(self) -> None:
        table = self._embeddings.float().cpu()
        self.centre.copy_(table.mean(0))
        self.whitening.copy_(whitener(table.T.cov(), _SHRINK))
        self.clear()

    def _similarity(self, first: str, second: str) -> int:
        """From 0 to ONE. Only two forms of the same word get ONE."""
        cosine = int(self.of(first) @ self.of(second)) * ONE // _LENGTH**2
        spelling = _spelling_similarity(first, second) if first[:2] == second[:2] else 0
        return max(min(cosine, ONE - 1), spelling)

    def _vector(self, word: str) -> NDArray[np.int32]:
        """The word's whitened embedding, as integers with norm _LENGTH."""
        rows = self._embeddings[self._chat.literal(f" {word}")].float().cpu()
        vector = (((rows.mean(0) - self.centre) @ self.whitening) * 256).round().long().numpy()
        scaled: NDArray[np.int32] = vector * _LENGTH // max(isqrt(int(vector @ vector)), 1)
        return scaled.astype(np.int32)

    def _cues(self, word: str) -> list[int]:
        """A word that only resembles a cue counts half, to keep it well below the cue itself."""
        scores = (max(self._similarity(word, cue) for cue in group.split()) for group in CUES)
        return [score if score == ONE else score // 2 for score in scores]


def _spelling_similarity(first: str, second: str) -> int:
    """ONE for "brew" and "brewed". Less for "brewer" and "brewery", which are two relations."""
    if _stems(first) & _stems(second):
        return ONE
    shared, (shorter, longer) = common_length(first, second), sorted(map(len, (first, second)))
    related = first.isalpha() and shared >= max(_STEM, shorter - 2, longer - 4)
    return RELATED * related


def _stems(word: str) -> set[str]:
    cut = ((word.removesuffix(end), back) for end, back in _ENDINGS if word.endswith(end))
    return {word, *(stem + back for stem, back in cut if len(stem) > 1)}
