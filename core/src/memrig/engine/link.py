"""The host's side of an access: it calls `address`, then `read`, and validates the results."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import torch
from torch import Tensor

from memrig.engine.trace import Tracer
from memrig.errors import InputError, MechanismError
from memrig.spec.queries import Address, Query, Reading, Status
from memrig.spec.sites import (
    LogitsSite,
    LowRank,
    MlpSite,
    ModelState,
    ProjectionSite,
    PromptSite,
    RouterSite,
    Site,
    TokenSite,
    WeightsSite,
)

MAX_HOPS = 8


@attrs.frozen
class Link:
    """A mechanism's hooks, as the engine calls them."""

    name: str
    sites: tuple[Site, ...]
    gate: float
    address: Callable[..., Any]
    read: Callable[..., Any]
    locate: Callable[..., Any] | None = None
    tracer: Tracer | None = None

    def consult(
        self, query: Query, known: Sequence[tuple[str, ...]] | None
    ) -> tuple[Any, list[Address]]:
        """The value to apply, and the address of each hop."""
        before = _versions(query)
        address, reading = self._access(query, known)
        value, addresses = reading.value, [address]
        while reading.follow_up is not None and reading.follow_up.mask.any():
            if len(addresses) == MAX_HOPS:
                raise self._error(f"a reading may take at most {MAX_HOPS} hops; end the chain")
            follow_up = attrs.evolve(reading.follow_up, hop=len(addresses))
            if follow_up.site != query.site or follow_up.mask.shape != query.mask.shape:
                raise self._error("a follow-up must keep its query's site and its mask's shape")
            address, reading = self._access(follow_up, None)
            value = self._merge(follow_up, value, reading.value)
            addresses.append(address)
        if _versions(query) != before:
            raise self._error("it changed a query's states or scores in place; clone them first")
        return value, addresses

    def _access(
        self, query: Query, known: Sequence[tuple[str, ...]] | None
    ) -> tuple[Address, Reading]:
        if known is None:
            address = self.address(query=query)
        elif self.locate:
            address = self.locate(query=query, ids=known)
        else:
            raise InputError(f"{self.name} does not offer 'locate'")
        if not isinstance(address, Address):
            raise self._error(f"address gave {address!r}; return an Address, `Address()` to miss")
        if address.weights is not None and address.weights.shape[:-1] != query.mask.shape:
            raise self._error("an address's weights must be [B, T, K], like its query's mask")
        if address.slots is not None and address.slots.shape != getattr(
            address.weights, "shape", 0
        ):
            raise self._error("an address's slots must be [B, T, K], like its weights")
        if address.keys is not None and not _is_grid(address.keys, query):
            raise self._error(f"an address's keys must be {_grid_shape(query)}")
        if any(measure.shape != query.mask.shape for measure in address.measures.values()):
            raise self._error("an address's measures must be [B, T], like its query's mask")
        if address.carry is not None and len(address.carry) != len(query.mask):
            raise self._error("a carry must have one entry for each row")
        reading = self.read(address=address, query=query)
        if not isinstance(reading, Reading):
            raise self._error(f"read gave {reading!r}; return a Reading, `Reading()` for nothing")
        if not (isinstance(reading.status, Status) or _is_grid(reading.status, query)):
            raise self._error(f"a reading's status must be one Status, or {_grid_shape(query)}")
        if reading.records is not None and not _is_grid(reading.records, query):
            raise self._error(f"a reading's records must be {_grid_shape(query)}")
        if reading.value is not None and (wanted := _mismatch(query, reading.value)):
            raise self._error(f"a reading at the {query.site} site must be {wanted}")
        if reading.mask is not None and not (
            isinstance(query.site, ProjectionSite) and reading.mask.shape == query.mask.shape
        ):
            raise self._error("only a projection site's reading has a mask, which must be [B, T]")
        if isinstance(query.site, ProjectionSite) and reading.value is not None:
            assert query.output is not None
            change = query.site.change(query.output, reading.value, reading.mask)
            reading = attrs.evolve(reading, value=change)
        if self.tracer:
            self.tracer.record(query, address, reading, self.gate)
        return address, reading

    def _merge(self, follow_up: Query, earlier: Any, later: Any) -> Any:
        site, mask = follow_up.site, follow_up.mask
        if isinstance(site, WeightsSite) or (earlier is None and later is None):
            return later
        if isinstance(site, TokenSite):
            if isinstance(site, MlpSite) and site.replace and (earlier is None or later is None):
                raise self._error("in an MLP's place, every hop must read a value")
            earlier, later = (0.0 if r is None else r.to_dense() for r in (earlier, later))
            return torch.where(mask[..., None], later, earlier)
        earlier, later = (value or [None] * len(mask) for value in (earlier, later))
        return [later[b] if hopped else earlier[b] for b, hopped in enumerate(mask[:, 0].tolist())]

    def _error(self, message: str) -> MechanismError:
        return MechanismError(f"{self.name}: {message}")


def _is_grid(rows: Any, query: Query) -> bool:
    height, width = query.mask.shape
    sized = isinstance(rows, list | tuple) and len(rows) == height
    return sized and all(isinstance(row, list | tuple) and len(row) == width for row in rows)


def _grid_shape(query: Query) -> str:
    return "a list of {} rows with {} each, like its query's mask".format(*query.mask.shape)


def _versions(query: Query) -> list[int]:
    """torch's counters of in-place writes. Inference-mode tensors have none."""
    tensors = (t for t in (query.hidden, query.output, query.scores) if t is not None)
    return [tensor._version for tensor in tensors if not tensor.is_inference()]


def _mismatch(query: Query, value: Any) -> str | None:
    """What the site expects, or None if the value fits. Broadcasting would hide a wrong shape."""
    site = query.site
    if isinstance(site, TokenSite):
        like = next(t for t in (query.scores, query.output, query.hidden) if t is not None)
        fits = isinstance(value, Tensor) and value.shape == like.shape
        if fits and value.is_sparse and not isinstance(site, LogitsSite):
            return "a dense tensor"
        return None if fits else f"a tensor of shape {list(like.shape)}"
    if isinstance(site, WeightsSite):
        fits = isinstance(value, Mapping) and set(value) == set(site.modules)
        fits = fits and all(isinstance(update, LowRank | Tensor) for update in value.values())
        return None if fits else "a LowRank or a tensor for each module that it declared"
    if isinstance(site, RouterSite):
        return "without a value; read at a token site, by the key in query.upstream"
    kind = str if isinstance(site, PromptSite) else ModelState
    fits = isinstance(value, list | tuple) and len(value) == len(query.mask)
    fits = fits and all(entry is None or isinstance(entry, kind) for entry in value)
    return None if fits else f"a list with a {kind.__name__} or None for each row"
