"""Parts that are trained once for a base model, and shared by every memory on it."""

import json
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import safetensors.torch
import torch
from torch import Tensor

from memrig.engine.host import Host
from memrig.engine.link import Link
from memrig.engine.runner import Runner
from memrig.spec.queries import Address, Query, Reading
from memrig.spec.sites import Site
from memrig.storage.cache import Cache, package_of, source_digest
from memrig.storage.memory_file import compact
from memrig.training.trainer import Trainer

SHARED_PARTS = Cache("shared")
_SECONDS = "__seconds__"

Read = Callable[[Query], Any]
"""From a query to what its site applies, as a `Reading`'s value. None leaves the model alone."""


class Shared:
    """Handed to `prepare`."""

    def __init__(self, host: Host, plugin: type) -> None:
        self.host, self._package = host, package_of(plugin)
        self.seconds: dict[str, float] = {}
        """What each part took to train, on whichever day that was."""

    def get(
        self, name: str, recipe: Mapping[str, Any], train: Callable[[], Mapping[str, Tensor]]
    ) -> Mapping[str, Tensor]:
        """What `train` returns, from the cache if it is there. The tensors are on the CPU.

        `recipe` must hold every setting that `train` depends on. The model, its chat format and
        the source of the plugin and of memrig are part of the key already.
        """
        host = self.host
        model = host.fingerprint, host.chat.fingerprint, host.config.to_json_string()
        code = source_digest("memrig"), source_digest(self._package), sys.version

        def train_and_encode() -> bytes:
            started = time.perf_counter()
            tensors = {label: compact(tensor) for label, tensor in train().items()}
            tensors[_SECONDS] = torch.tensor(time.perf_counter() - started, dtype=torch.float64)
            return safetensors.torch.save(tensors)

        key = json.dumps([name, dict(recipe), model, code, host.device.type])
        tensors = safetensors.torch.load(SHARED_PARTS.get(key, train_and_encode))
        self.seconds[name] = tensors.pop(_SECONDS).item()
        return tensors

    def trainer(self, sites: Sequence[Site], read: Read, *, seed: int = 0) -> Trainer:
        """A trainer that applies `read(query)` at these sites, with no memory behind it."""
        return Trainer(self.host, self.runner(sites, read), seed)

    def runner(self, sites: Sequence[Site], read: Read) -> Runner:
        """The model with `read(query)` applied at these sites, to `generate` training data."""
        self.host.check_sites(sites)
        link = Link(
            "a shared part",
            tuple(sites),
            gate=1.0,
            address=lambda query: Address(),
            read=lambda address, query: Reading(read(query)),
        )
        return attrs.evolve(self.host.bare(), link=link)
