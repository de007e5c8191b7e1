"""A saved memory is one safetensors file, so that it is replaced in one step.

Its metadata holds `format`, a JSON `manifest` and a `checksum`. The snapshot's tensors are stored
under `tensors/`. Its data is UTF-8 JSON in the byte tensor `data`, since headers have a size limit.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from memrig.access import Snapshot
from memrig.errors import InputError, MechanismError, brief

FORMAT = "1"


@attrs.frozen
class Manifest:
    mechanism: str
    settings: dict[str, Any]
    seed: int
    base: str
    """The fingerprint of the model that the memory was written on."""
    chat: str
    """The fingerprint of its vocabulary and chat template."""
    records: list[str]


def digest(snapshot: Snapshot) -> str:
    """Equal for two snapshots exactly when they hold the same bits."""
    return hash_tensors(_flatten(snapshot))


def difference(first: Snapshot, second: Snapshot) -> float:
    """The largest gap between their tensors: 0 only if they are equal.

    It is at least 1 if their data or their tensors' names or shapes differ.
    """
    ours, theirs = first.tensors, second.tensors
    alike = [name for name in ours if name in theirs and ours[name].shape == theirs[name].shape]
    same = len(alike) == len(ours) == len(theirs)
    gaps = [0.0 if same and json.dumps(first.data) == json.dumps(second.data) else 1.0]
    for one, other in ((ours[name], theirs[name]) for name in alike):
        if not torch.equal(one, other):
            gap = (one.double() - other.double()).abs().nan_to_num(1, 1).max()
            gaps.append(gap.item() or 1.0)  # integers past 2**53 can differ by less than a double
    return max(gaps)


def encode(manifest: Manifest, snapshot: Snapshot) -> bytes:
    header, tensors = json.dumps(attrs.asdict(manifest)), _flatten(snapshot)
    metadata = {"format": FORMAT, "manifest": header, "checksum": hash_tensors(tensors, header)}
    return safetensors.torch.save(tensors, metadata)


def read(path: Path) -> tuple[Manifest, Snapshot]:
    if path.is_dir():
        raise InputError(
            f"{path} is a folder; give the file, such as {path / 'memory.safetensors'}"
        )
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"cannot read the memory {path}: {brief(error)}") from error
    if "manifest" not in metadata:
        raise InputError(f"{path} is not a memory that memrig saved")
    if metadata.get("format") != FORMAT:
        found = metadata.get("format")
        raise InputError(f"{path} has format {found}, and this memrig reads {FORMAT}; upgrade it")
    if metadata.get("checksum") != hash_tensors(tensors, metadata["manifest"]):
        raise InputError(f"{path} is damaged: its contents do not match its checksum")
    data = json.loads(tensors.pop("data").numpy().tobytes())
    own = {name.removeprefix("tensors/"): tensor for name, tensor in tensors.items()}
    return Manifest(**json.loads(metadata["manifest"])), Snapshot(own, data)


def _flatten(snapshot: Snapshot) -> dict[str, Tensor]:
    try:
        data = bytearray(json.dumps(snapshot.data).encode())
    except (TypeError, ValueError) as error:
        raise MechanismError(f"a snapshot's data must fit JSON: {brief(error)}") from error
    # The copy keeps a view from bringing along the rest of its storage.
    return {"data": torch.frombuffer(data, dtype=torch.uint8)} | {
        f"tensors/{name}": tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, tensor in snapshot.tensors.items()
    }


def hash_tensors(tensors: Mapping[str, Tensor], header: str = "") -> str:
    checksum = hashlib.sha256(header.encode())
    for name, tensor in sorted(tensors.items()):
        checksum.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        checksum.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy().data)
    return checksum.hexdigest()
