"""A mechanism under test: fresh memories on demand, and the bare logits to compare them with."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import attrs
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from memrig.engine.host import Host
from memrig.engine.trace import Access
from memrig.memory import Memory
from memrig.plugin import Plugin
from memrig.spec.records import Example, Record

FLIPPED_SHARE = 0.02
"""The largest share of a row's selected slots that rounding may change."""
ROWS_PER_FLIP = 5
"""Rounding may change one selection per this many rows. A bug changes one in most rows."""


@attrs.frozen
class _Outputs:
    rows: list[Tensor]
    slots: list[NDArray[np.int64]]
    """For each row, every slot that it selected, in order."""
    applied: list[bool]
    """For each row, whether any reading reached the model."""
    passes: int

    @property
    def logits(self) -> Tensor:
        return torch.stack(torch.cat(self.rows).chunk(self.passes))

    def beside(self, other: "_Outputs", tolerance: float) -> tuple[Tensor, Tensor]:
        """Both sets of logits, with rows made equal where a near-tie selected another slot.

        Top-k is not continuous, so rounding can move such a row's logits by any amount.
        """
        first, second = torch.cat(self.rows), torch.cat(other.rows)
        limit, flips = tolerance * first.abs().max(), set()
        settled = list(other.rows)
        for n, (ours, theirs) in enumerate(zip(self.slots, other.slots, strict=True)):
            if ours.shape != theirs.shape or (self.rows[n] - other.rows[n]).abs().max() <= limit:
                continue
            (places,) = (ours != theirs).nonzero()
            if 0 < len(places) <= FLIPPED_SHARE * len(ours):
                # Rows with a common prefix have the same flip in it.
                flips.add(ours[: places[0] + 1].tobytes())
                settled[n] = self.rows[n]
        rare = len(flips) <= math.ceil(len(self.rows) / ROWS_PER_FLIP)
        return first, torch.cat(settled) if rare else second


def _slots(accesses: Sequence[Access]) -> NDArray[np.int64]:
    # One pass gives them site by site, and decoding gives them token by token.
    ordered = sorted(accesses, key=lambda access: (access.site, access.hop))
    return np.concatenate([[0], *(a.slots for a in ordered if a.slots is not None)])


class Trial:
    """A mechanism under test. Build it before any memory is attached to the host."""

    def __init__(
        self,
        host: Host,
        mechanism: str | type[Plugin],
        settings: Mapping[str, Any],
        records: Sequence[Record],
        *,
        epochs: int,
        seed: int = 0,
    ) -> None:
        self.host, self.mechanism, self.settings = host, mechanism, settings
        self.records, self.epochs, self.seed = records, epochs, seed
        asked = [(example, (record.id,)) for record in records for example in record.examples]
        # One question that the memory knows nothing about.
        asked.append((Example("Is it raining?", "No."), ()))  # type: ignore[arg-type]
        self.examples, self._known = zip(*asked, strict=True)
        self._checksum = host.checksum()
        self.bare = self._bare_logits()
        self._shared: Memory | None = None
        self._outputs: dict[str, _Outputs] = {}

    @contextmanager
    def written(self, records: Sequence[Record] | None = None) -> Iterator[Memory]:
        with Memory(self.host, self.mechanism, self.settings, seed=self.seed) as memory:
            memory.write(self.records if records is None else records, max_epochs=self.epochs)
            yield memory

    @contextmanager
    def randomised(self) -> Iterator[Memory]:
        """Noise in every parameter, so that a readout still near zero cannot hide a fault."""
        if self._shared:
            yield self._shared
            return
        generator = torch.Generator().manual_seed(self.seed)
        with self.written() as memory:
            for parameter in memory.parameters():
                noise = torch.randn(parameter.shape, generator=generator)
                parameter.detach().add_(noise.to(parameter), alpha=0.02)
            yield memory

    @contextmanager
    def sharing(self) -> Iterator[None]:
        """Let checks that only read use one randomised memory, and each other's forward passes."""
        with self.randomised() as self._shared:
            try:
                yield
            finally:
                self._shared, self._outputs = None, {}

    def logits(self, memory: Memory, **way: Any) -> Tensor:
        """[A, N, V] with the memory's own addresses, and then with known-good ones if it has them.

        The second makes sure that something is read, however poor the memory's own addressing.
        """
        return self._run(memory, **way).logits

    def gives_bare(self, memory: Memory) -> bool:
        return bool((self.logits(memory) == self.bare[memory.runner.path.name]).all())

    def agree(self, memory: Memory, ways: Sequence[Mapping[str, Any]]) -> bool:
        """Whether these ways (keywords of `_run`) give the same logits, up to rounding."""
        reference, *others = (self._recalled(memory, **way) for way in ways)
        return all(self._close(*reference.beside(other, self.host.tolerance)) for other in others)

    def paths_agree(self, memory: Memory, *, stepwise: bool = False) -> bool:
        """Whether the memory's path gives the plain path's logits.

        Sharp addressing magnifies rounding past the host's tolerance. How far it does is measured
        between two layouts of the plain path, and the paths may differ by ten times that.
        """
        plain = self._recalled(memory, path=self.host.plain)
        pair = plain.beside(self._run(memory, stepwise=stepwise), self.host.tolerance)
        if self._close(*pair):
            return True
        alone = self._recalled(memory, path=self.host.plain, batch_size=1)
        layouts = plain.beside(alone, self.host.tolerance)
        return bool(torch.sub(*pair).float().norm() <= 10 * torch.sub(*layouts).float().norm())

    def unread_rows_are_bare(self, memory: Memory) -> bool:
        outputs = self._recalled(memory)
        bare = self.bare[memory.runner.path.name].repeat(outputs.passes, 1)
        rows = bare.split([len(row) for row in outputs.rows])
        triples = zip(outputs.applied, rows, outputs.rows, strict=True)
        return all(applied or self._close(before, now) for applied, before, now in triples)

    def model_is_bare(self) -> bool:
        """On both paths: a hook that a mechanism left on the model shows only on the plain one."""
        return all(torch.equal(now, self.bare[path]) for path, now in self._bare_logits().items())

    def weights_are_unchanged(self) -> bool:
        return self.host.checksum() == self._checksum

    def _recalled(self, memory: Memory, **way: Any) -> "_Outputs":
        """`_run`, but only once for each way while the memory is shared."""
        if memory is not self._shared:
            return self._run(memory, **way)
        size = min(way.get("batch_size", self.host.batch_size), len(self.examples))
        key = repr(sorted((way | {"batch_size": size}).items()))
        if key not in self._outputs:
            self._outputs[key] = self._run(memory, **way)
        return self._outputs[key]

    def _run(
        self,
        memory: Memory,
        *,
        stepwise: bool = False,
        flipped: bool = False,
        alone: bool = False,
        **runner: Any,
    ) -> "_Outputs":
        """`flipped` reverses the questions, and `alone` asks only the first.

        `runner` overrides the path or the batch size.
        """
        order, count = -1 if flipped else 1, 1 if alone else len(self.examples)
        examples, ids = self.examples[:count][::order], self._known[:count][::order]
        addresses: list[Any] = [] if memory.plugin.uses_gold else [None]
        if memory.offers("locate"):
            addresses.append(ids)
        rows, slots, applied = list[Tensor](), list[NDArray[np.int64]](), list[bool]()
        for known in addresses or [ids]:
            traced, tracer = attrs.evolve(memory.runner, **runner).tracing(True)
            rows += traced.logits(examples, known, stepwise=stepwise)[::order]
            traces = [tracer.accesses[row] for row in range(count)][::order]
            slots += map(_slots, traces)
            applied += [any(access.applied for access in trace) for trace in traces]
        return _Outputs(rows, slots, applied, len(rows) // count)

    def _close(self, first: Tensor, second: Tensor) -> bool:
        return bool((first - second).abs().max() <= self.host.tolerance * first.abs().max())

    def _bare_logits(self) -> dict[str, Tensor]:
        paths = {self.host.plain, self.host.path}
        return {path.name: torch.cat(self.host.bare(path).logits(self.examples)) for path in paths}
