"""A small language model that is trained from the start with an exact store."""

from collections.abc import Callable
from pathlib import Path

from memrig import Epoch
from memrig_inborn.training import Recipe, train


def build(folder: Path, announce: Callable[[Epoch], None]) -> None:
    """`--model memrig:inborn`. It is here so that any change to the package trains it again."""
    train(folder, Recipe(), announce)
