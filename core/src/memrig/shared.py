"""Parts that are trained once for a base model, and shared by every memory on it."""

import hashlib
import json
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from torch import Tensor

import memrig
from memrig import saving
from memrig.access import Snapshot
from memrig.errors import InputError
from memrig.files import cache_folder, source_digest, write_atomically
from memrig.host import Host


class Shared:
    """Handed to `prepare`."""

    def __init__(self, host: Host, plugin: type) -> None:
        self._host = host
        self._package = sys.modules[plugin.__module__.partition(".")[0]]
        self.seconds: dict[str, float] = {}
        """What each part took to train, on whichever day that was."""

    def get(
        self, name: str, recipe: Mapping[str, Any], train: Callable[[], Mapping[str, Tensor]]
    ) -> Mapping[str, Tensor]:
        """What `train` returns, from the cache if it is there. The tensors are on the CPU.

        `recipe` must hold every setting that `train` depends on. The model, its chat format and
        the source of the plugin and of memrig are part of the key already.
        """
        host = self._host
        bases = host.fingerprint, host.chat.fingerprint
        code = source_digest(memrig), source_digest(self._package), sys.version
        key = [name, dict(recipe), bases, code, host.config.to_json_string(), host.device.type]
        path = cache_folder("shared") / hashlib.sha256(json.dumps(key).encode()).hexdigest()
        try:
            _, part = saving.read(path)
        except InputError:  # not there, or damaged
            started = time.perf_counter()
            tensors = {label: tensor.detach().cpu() for label, tensor in train().items()}
            part = Snapshot(tensors, time.perf_counter() - started)
            manifest = saving.Manifest(name, dict(recipe), 0, *bases, [])
            with suppress(OSError):  # a cache that cannot be written only costs time
                write_atomically(path, saving.encode(manifest, part))
        self.seconds[name] = part.data
        return part.tensors
