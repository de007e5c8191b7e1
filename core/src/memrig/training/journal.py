"""A record of a training run, from which a killed one goes on with the same result.

It holds the parameters after every epoch, and not only the last. A resumed run steps through them
and fires each epoch's callbacks again, so whatever a mechanism or a panel made of them comes back.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
import torch
from torch import Tensor

from memrig.errors import InputError
from memrig.spec.queries import Snapshot
from memrig.storage import memory_file
from memrig.storage.files import write_atomically


@attrs.frozen
class Journal:
    folder: Path
    """It must belong to one training: the same model, examples, settings and starting point."""
    tensors: Sequence[Tensor]
    optimizers: Sequence[torch.optim.Optimizer]

    def keep(self, number: int, notes: Any) -> None:
        self._write(f"epoch-{number}", {str(n): each for n, each in enumerate(self.tensors)}, notes)
        # This goes second, since it says how far the journal reaches.
        moments = {
            f"{which}/{index}/{name}": value
            for which, optimizer in enumerate(self.optimizers)
            for index, state in optimizer.state_dict()["state"].items()
            for name, value in state.items()
        }
        tensors = {name: each for name, each in moments.items() if isinstance(each, Tensor)}
        counts = {name: each for name, each in moments.items() if name not in tensors}
        self._write("optimizers", tensors, [number, counts])

    def resume(self) -> int:
        """Restore the optimizers, and say how many epochs are kept: 0 if any file is damaged."""
        try:
            kept = memory_file.read(self.folder / "optimizers")[1]
            last, counts = kept.data
            for number in range(1, last + 1):
                memory_file.read(self.folder / f"epoch-{number}")
        except InputError:
            return 0
        states: list[dict[int, dict[str, Any]]] = [{} for _ in self.optimizers]
        for path, value in {**kept.tensors, **counts}.items():
            which, index, name = path.split("/")
            states[int(which)].setdefault(int(index), {})[name] = value
        for optimizer, state in zip(self.optimizers, states, strict=True):
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        return int(last)

    def go_to(self, number: int) -> Any:
        """Set the parameters to what they were after that epoch, and return its notes."""
        kept = memory_file.read(self.folder / f"epoch-{number}")[1]
        for index, tensor in enumerate(self.tensors):
            tensor.detach().copy_(kept.tensors[str(index)])
        return kept.data

    def _write(self, name: str, tensors: dict[str, Tensor], data: Any) -> None:
        manifest = memory_file.Manifest(name, {}, 0, "", "", [])
        write_atomically(self.folder / name, memory_file.encode(manifest, Snapshot(tensors, data)))
