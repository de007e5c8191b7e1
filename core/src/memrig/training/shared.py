"""Parts that are trained once for a base model, and shared by every memory on it."""

import json
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import attrs
import safetensors.torch
import torch
from torch import Tensor

from memrig.engine.decoding import endless_sampler
from memrig.engine.host import Host
from memrig.engine.link import Link
from memrig.engine.runner import Runner
from memrig.errors import InputError
from memrig.spec.queries import Address, Query, Reading
from memrig.spec.records import Example
from memrig.spec.sites import LayerSite, Site
from memrig.spec.tokens import Tokens
from memrig.storage.cache import Cache, package_of, source_digest
from memrig.storage.memory_file import compact
from memrig.training import statistics
from memrig.training.statistics import Statistics
from memrig.training.trainer import Trainer

SHARED_PARTS = Cache("shared")
_SECONDS = "__seconds__"

Read = Callable[[Query], Any]
"""From a query to what its site applies, as a `Reading`'s value. None leaves the model alone."""


class Shared:
    """Trains and caches the parts that every memory on a base model shares. `prepare` gets one.

    Args:
        host: The frozen model.
        plugin: The mechanism's class. Its package's source is part of each cache key.

    Example:
        >>> shared = Shared(host, Plugin)
        >>> shared.get("probe", {"width": 2}, lambda: {"weight": torch.ones(2)})
        {'weight': tensor([1., 1.])}
    """

    def __init__(self, host: Host, plugin: type) -> None:
        self.host, self._package = host, package_of(plugin)
        self.seconds: dict[str, float] = {}
        """Each part's training time, also when it came from the cache."""

    def get(
        self, name: str, recipe: Mapping[str, Any], train: Callable[[], Mapping[str, Tensor]]
    ) -> Mapping[str, Tensor]:
        """Return a part's tensors, on the CPU, training it only if it is not in the cache.

        Args:
            name: The part's name.
            recipe: Every setting that `train` depends on. The model, its chat format and the
                source of the plugin and of memrig are part of the key already.
            train: Trains the part and returns its tensors.
        """
        return self._cached(name, recipe, train, ["memrig", self._package])

    def samples(self, count: int, length: int) -> list[Tokens]:
        """Return general text that needs no download: the model's own, after generic prompts.

        Args:
            count: How many texts.
            length: The tokens of each one's reply, which are drawn from the 100 likeliest.
        """
        prompts = statistics.openings(count)
        batches = self.host.batch_size, self.host.batch_tokens  # a batch's rows share the noise
        recipe = {"prompts": prompts, "length": length, "batches": batches}
        draw = partial(statistics.sample, self.host, prompts, length)
        code = [statistics.__name__, Runner.__module__, endless_sampler.__module__]
        replies = self._cached(f"{count} samples", recipe, draw, code)["tokens"]
        return [
            Tokens(tuple(self.host.chat.prompt(prompt)), tuple(reply))
            for prompt, reply in zip(prompts, replies.tolist(), strict=True)
        ]

    def statistics(
        self, texts: Sequence[Example | str | Tokens], sites: Sequence[LayerSite]
    ) -> list[Statistics]:
        """Return the statistics of each site's inputs. All mechanisms share the cached ones.

        Args:
            texts: As `host.chat.tokens` takes them, such as plain strings or `samples`.
            sites: Sites in the layers.
        """
        if not (tokens := [Tokens(r.prompt, r.reply) for r in self.host.requests(texts, sites)]):
            raise InputError("there is no text to take statistics over")
        recipe = {"texts": [(text.prompt, text.reply) for text in tokens]}
        moments = cache(partial(statistics.second_moments, self.host, tokens, sites))

        def of(site: LayerSite) -> Mapping[str, Tensor]:
            return statistics.decomposed(*moments()[site])

        code = [statistics.__name__]
        return [
            Statistics(**self._cached(f"statistics of {site}", recipe, partial(of, site), code))
            for site in sites
        ]

    def _cached(
        self,
        name: str,
        recipe: Mapping[str, Any],
        train: Callable[[], Mapping[str, Tensor]],
        modules: Sequence[str],
    ) -> dict[str, Tensor]:
        host = self.host
        model = host.fingerprint, host.chat.fingerprint, host.config.to_json_string()
        code = *map(source_digest, modules), sys.version

        def train_and_encode() -> bytes:
            started = time.perf_counter()
            tensors = {label: compact(tensor) for label, tensor in train().items()}
            tensors[_SECONDS] = torch.tensor(time.perf_counter() - started, dtype=torch.float64)
            return safetensors.torch.save(tensors)

        rounding = host.device.type, host.path.bfloat16_training
        key = json.dumps([name, dict(recipe), model, code, rounding])
        tensors = safetensors.torch.load(SHARED_PARTS.get(key, train_and_encode))
        self.seconds[name] = tensors.pop(_SECONDS).item()
        return tensors

    def trainer(self, sites: Sequence[Site], read: Read, *, seed: int = 0) -> Trainer:
        """Return a trainer for the model with `read` applied, and no memory behind it.

        Args:
            sites: Where `read` is applied.
            read: From a query to what its site applies, or None.
            seed: Seeds the order of the examples.
        """
        return Trainer(self.host, self.runner(sites, read), seed)

    def runner(self, sites: Sequence[Site], read: Read) -> Runner:
        """Return the model with `read` applied, to `generate` training data.

        Args:
            sites: Where `read` is applied.
            read: From a query to what its site applies, or None.
        """
        self.host.check_sites(sites)
        link = Link(
            "a shared part",
            tuple(sites),
            gate=1.0,
            address=lambda query: Address(),
            read=lambda address, query: Reading(read(query)),
        )
        return attrs.evolve(self.host.bare(), link=link)
