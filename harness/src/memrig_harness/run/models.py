"""Where a run's model comes from: the hub, a folder, or a plugin that builds it."""

import sys
from collections.abc import Callable

from memrig import Epoch, InputError
from memrig.discovery import MODELS, load
from memrig.storage.cache import Cache, source_digest

BUILT_MODELS = Cache("models")
PREFIX = "memrig:"


def source_of(model: str, announce: Callable[[Epoch], None] = lambda epoch: None) -> str:
    """What `load_host` should be given. A plugin's model is built first, unless it is cached."""
    if not model.startswith(PREFIX):
        return model
    build = load(MODELS, model.removeprefix(PREFIX))
    # `plain_text` is Python's own manual, so it changes with Python's version.
    key = [model, source_digest(build.__module__), source_digest("memrig.kit"), sys.version]
    try:
        return str(BUILT_MODELS.get_folder(key, lambda folder: build(folder, announce)))
    except OSError as error:
        raise InputError(
            f"cannot keep {model} in {BUILT_MODELS.folder} ({error.strerror}); set MEMRIG_CACHE"
        ) from error
