"""`--model memrig:hybrid`: a small model of Kimi Linear's architecture that recalls records."""

from collections.abc import Callable
from pathlib import Path

from memrig import CheckError, Epoch
from memrig_replay.hybrid import training

USABLE_LOSS = 0.1
"""Guessing among a conversation's records scores about 0.37."""


def build(folder: Path, announce: Callable[[Epoch], None]) -> None:
    """The entry point in the group `memrig.models`."""
    loss = training.train(folder, announce)
    if not loss < USABLE_LOSS:
        raise CheckError(f"memrig:hybrid did not learn to recall (loss {loss:.2f}); use --model")
