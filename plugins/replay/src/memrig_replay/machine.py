"""A transformers model as a `Machine`."""

from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakSet

import torch
from attrs import evolve
from torch import Tensor
from transformers import DynamicCache

from memrig import Host, InputError
from memrig_replay import caches
from memrig_replay.active import Active, Tokens
from memrig_replay.families import FAMILIES, captured
from memrig_replay.receipts import Log

_CHECKED_HOSTS: WeakSet[Host] = WeakSet()


class ModelMachine:
    def __init__(self, host: Host) -> None:
        self.model, self.config, self.device = host.model, host.config, host.device
        self.context: int | None = getattr(host.config, "max_position_embeddings", None)
        self.family = FAMILIES.get(host.config.model_type)
        self._tolerance = min(10 * host.tolerance, 0.25)
        if host not in _CHECKED_HOSTS:
            self._check_cache(tuple(host.chat.prompt("Is this understood?")))
            _CHECKED_HOSTS.add(host)

    def advance(self, state: Active, tokens: Tokens) -> Active:
        cache = caches.thaw(self.config, state)
        self._feed(cache, tokens)
        return caches.freeze(cache)

    def logged(self, state: Active, tokens: Tokens) -> tuple[Active, Log]:
        if self.family is None:
            raise InputError(
                f"{self.config.model_type} has no recurrent state to take a receipt of"
            )
        with captured(self.model, self.family) as layers:
            after = self.advance(state, tokens)
        reached = self.matrices(after)
        if len(layers) != len(reached):
            raise caches.refusal(self.config, "a fused kernel hides its recurrence")
        log = Log.joined(layers, dim=1)
        recomputed = log.run(self.matrices(state) if state.length else torch.zeros_like(reached))
        if not self._close(recomputed, reached):
            raise caches.refusal(self.config, "its recurrence is not the one expected")
        return after, log

    def matrices(self, state: Active) -> Tensor:
        return self._oriented(torch.cat([state.fixed[name] for name in _recurrent(state)]).float())

    def with_matrices(self, state: Active, matrices: Tensor) -> Active:
        changed = {
            name: matrix[None].to(state.fixed[name]).contiguous()
            for name, matrix in zip(_recurrent(state), self._oriented(matrices), strict=True)
        }
        return evolve(state, fixed={**state.fixed, **changed})

    def logits(self, state: Active, tokens: Tokens) -> Tensor:
        return self._predict(caches.thaw(self.config, state), tokens)

    def rebuild(self, chunks: Sequence[Tokens], probe: Tokens) -> Iterator[Active | Tensor]:
        cache = DynamicCache(config=self.config)
        for chunk in chunks:
            self._feed(cache, chunk)
            yield caches.freeze(cache)
        yield self._predict(cache, probe)

    @torch.no_grad()
    def _feed(self, cache: Any, tokens: Tokens) -> None:
        self.model.base_model(input_ids=self._row(tokens), cache=cache, use_cache=True)

    @torch.no_grad()
    def _predict(self, cache: Any, tokens: Tokens) -> Tensor:
        logits: Tensor = self.model(input_ids=self._row(tokens), cache=cache, use_cache=True).logits
        return logits[0, -1].float()

    def _check_cache(self, tokens: Tokens) -> None:
        """Refuse the model unless its cache holds all its state and resumes exactly."""
        cache: Any = DynamicCache(config=self.config)
        caches.check(self.config, cache)
        first, second, probe = tokens[:3], tokens[3:-2], tokens[-2:]
        whole = self._predict(cache, tokens)
        caches.check(self.config, cache)  # some fields appear only when it is used
        if any(int(layer.get_seq_length()) != len(tokens) for layer in cache.layers):
            raise caches.refusal(self.config, "it does not fill the cache that it is given")
        *_, unbroken = self.rebuild([first, second], probe)
        early = self.advance(Active(), first)
        restored = self.advance(early, probe).rewound(early.checkpoint())
        logits = self.logits(self.advance(restored, second), probe)
        assert isinstance(unbroken, Tensor)
        if not (torch.equal(logits, unbroken) and self._close(logits, whole)):
            raise caches.refusal(self.config, "it does not resume exactly from a checkpoint")

    def _close(self, actual: Tensor, expected: Tensor) -> bool:
        return bool((actual - expected).norm() <= self._tolerance * expected.norm())

    def _oriented(self, matrices: Tensor) -> Tensor:
        """Convert between the cache's layout and K x V, in either direction."""
        return matrices.mT if self.family and self.family.transposed else matrices

    def _row(self, tokens: Tokens) -> Tensor:
        return torch.tensor([tokens], device=self.device)


def _recurrent(state: Active) -> list[str]:
    return sorted(name for name in state.fixed if name.endswith(".recurrent_states"))
