"""A mechanism under test: fresh memories on demand, and the bare logits to hold them to."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import attrs
import torch
from torch import Tensor

from memrig.host import Host
from memrig.memory import Memory
from memrig.plugin import Plugin
from memrig.records import Example, Record


class Trial:
    """Build it before any memory is attached to the host."""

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
        self.fingerprint = host.fingerprint
        self.bare = self._bare_logits()

    @contextmanager
    def written(self, records: Sequence[Record] | None = None) -> Iterator[Memory]:
        with Memory(self.host, self.mechanism, self.settings, seed=self.seed) as memory:
            memory.write(self.records if records is None else records, max_epochs=self.epochs)
            yield memory

    @contextmanager
    def randomised(self) -> Iterator[Memory]:
        """Noise in every parameter, so that a readout still near zero cannot hide a fault."""
        generator = torch.Generator().manual_seed(self.seed)
        with self.written() as memory:
            for parameter in memory.parameters():
                noise = torch.randn(parameter.shape, generator=generator)
                parameter.detach().add_(noise.to(parameter), alpha=0.02)
            yield memory

    def logits(
        self, memory: Memory, *, stepwise: bool = False, flipped: bool = False, **runner: Any
    ) -> Tensor:
        """`runner` overrides the path or the batch size. `flipped` asks in reverse order."""
        order = -1 if flipped else 1
        examples = self.examples[::order]
        known = self._known[::order] if memory.plugin.uses_gold else None
        each = attrs.evolve(memory.runner, **runner).logits(examples, known, stepwise=stepwise)
        return torch.cat(each[::order])

    def agree(self, first: Tensor, second: Tensor) -> bool:
        """Equal but for the rounding that another path or layout brings."""
        return bool((first - second).abs().max() <= self.host.tolerance * first.abs().max())

    def paths_agree(self, memory: Memory, *, stepwise: bool = False) -> bool:
        """Whether the memory's path gives the plain path's logits.

        Sharp addressing magnifies rounding past the host's tolerance. How far it does is measured
        between two layouts of the plain path, and the paths may differ by ten times that.
        """
        own = self.logits(memory, stepwise=stepwise)
        plain = self.logits(memory, path=self.host.plain)
        if self.agree(plain, own):
            return True
        alone = self.logits(memory, path=self.host.plain, batch_size=1)
        return bool((own - plain).float().norm() <= 10 * (alone - plain).float().norm())

    def model_is_bare(self) -> bool:
        """On both paths: a hook that a mechanism left on the model shows only on the plain one."""
        return all(torch.equal(now, self.bare[path]) for path, now in self._bare_logits().items())

    def weights_are_unchanged(self) -> bool:
        return self.host.take_fingerprint() == self.fingerprint

    def _bare_logits(self) -> dict[str, Tensor]:
        paths = {self.host.plain, self.host.path}
        return {path.name: torch.cat(self.host.bare(path).logits(self.examples)) for path in paths}
