"""Checkpoints of a training run, from which a killed one resumes with the same result.

The parameters are saved after every epoch, not only the last. A resumed run steps through them and
fires each epoch's callbacks again, which restores whatever a mechanism or panel derived from them.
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

    def save_epoch(self, number: int, notes: Any) -> None:
        self._write(f"epoch-{number}", {str(n): t for n, t in enumerate(self.tensors)}, notes)
        # Written last, since it records the last complete epoch.
        moments = {
            f"{which}/{index}/{name}": value
            for which, optimizer in enumerate(self.optimizers)
            for index, state in optimizer.state_dict()["state"].items()
            for name, value in state.items()
        }
        tensors = {name: value for name, value in moments.items() if isinstance(value, Tensor)}
        counts = {name: value for name, value in moments.items() if name not in tensors}
        self._write("optimizers", tensors, [number, counts])

    def resume(self) -> int:
        """Restore the optimizers, and return the number of saved epochs: 0 if a file is damaged."""
        try:
            saved = memory_file.read(self.folder / "optimizers")[1]
            last, counts = saved.data
            for number in range(1, last + 1):
                memory_file.read(self.folder / f"epoch-{number}")
        except InputError:
            return 0
        states: list[dict[int, dict[str, Any]]] = [{} for _ in self.optimizers]
        for path, value in {**saved.tensors, **counts}.items():
            which, index, name = path.split("/")
            states[int(which)].setdefault(int(index), {})[name] = value
        for optimizer, state in zip(self.optimizers, states, strict=True):
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        return int(last)

    def load_epoch(self, number: int) -> Any:
        """Set the parameters to what they were after that epoch, and return its notes."""
        saved = memory_file.read(self.folder / f"epoch-{number}")[1]
        for index, tensor in enumerate(self.tensors):
            tensor.detach().copy_(saved.tensors[str(index)])
        return saved.data

    def _write(self, name: str, tensors: dict[str, Tensor], data: Any) -> None:
        manifest = memory_file.Manifest(name, {}, 0, "", "", [])
        write_atomically(self.folder / name, memory_file.encode(manifest, Snapshot(tensors, data)))
