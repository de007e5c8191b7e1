"""Where a run's model comes from: the hub, a folder, or training here."""

import hashlib
import math
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from memrig import CheckError, Epoch, InputError
from memrig.files import cache_folder, source_digest
from memrig_harness import hybrid
from memrig_harness.hybrid import training
from memrig_harness.worlds import admin

HYBRID = "memrig:hybrid"
USABLE_LOSS = 0.1
"""Guessing among a conversation's records scores about 0.37."""


def source_of(model: str, announce: Callable[[Epoch], None] = lambda epoch: None) -> str:
    """What `load_host` should be given. The hybrid is trained first, unless it is in the cache."""
    if model != HYBRID:
        return model
    key = source_digest(hybrid) + source_digest(admin) + sys.version  # its prose is Python's manual
    folder = cache_folder("models") / hashlib.sha256(key.encode()).hexdigest()
    draft = folder.with_suffix(".draft")
    if not folder.exists():
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.with_suffix(".lock")):
                if not folder.exists():  # another run may have trained it meanwhile
                    shutil.rmtree(draft, ignore_errors=True)
                    _train(draft, announce)
                    draft.rename(folder)
        except OSError as error:
            raise InputError(
                f"cannot keep {HYBRID} in {folder.parent} ({error.strerror}); set MEMRIG_CACHE"
            ) from error
    return str(folder)


def _train(folder: Path, announce: Callable[[Epoch], None]) -> None:
    losses: list[float] = []

    def watch(epoch: Epoch) -> None:
        losses.append(math.inf if epoch.loss is None else epoch.loss)
        announce(epoch)

    training.train(folder, watch)
    if not losses[-1] < USABLE_LOSS:
        shutil.rmtree(folder)
        raise CheckError(f"{HYBRID} did not learn to recall (loss {losses[-1]:.2f}); use --model")
