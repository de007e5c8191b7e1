"""A saved memory is one safetensors file, so that it is replaced in one step.

Its metadata holds `format`, a JSON `manifest` and a `checksum`. The snapshot's tensors are stored
under `tensors/`. Its data is UTF-8 JSON in the byte tensor `data`, since headers have a size limit.
Format 2 is format 1 with the records too, as JSON Lines in the byte tensor `records`.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import attrs
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from memrig.errors import InputError, MechanismError, brief
from memrig.spec.queries import Snapshot

FORMATS = ("1", "2")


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
    left, right = first.tensors, second.tensors
    alike = [name for name in left if name in right and left[name].shape == right[name].shape]
    same = len(alike) == len(left) == len(right)
    gaps = [0.0 if same and json.dumps(first.data) == json.dumps(second.data) else 1.0]
    for one, other in ((left[name], right[name]) for name in alike):
        if not torch.equal(one, other):
            gap = (one.double() - other.double()).abs().nan_to_num(1, 1).max()
            gaps.append(gap.item() or 1.0)  # integers past 2**53 can differ by less than a double
    return max(gaps)


def encode(manifest: Manifest, snapshot: Snapshot, records: bytes = b"") -> bytes:
    """Equal memories give equal bytes."""
    header, tensors = json.dumps(attrs.asdict(manifest)), _flatten(snapshot)
    if records:
        tensors["records"] = torch.frombuffer(bytearray(records), dtype=torch.uint8)
    metadata = {"format": "2" if records else "1", "manifest": header}
    metadata["checksum"] = hash_tensors(tensors, header)
    return _with_metadata(safetensors.torch.save(tensors), metadata)


def _with_metadata(contents: bytes, metadata: Mapping[str, str]) -> bytes:
    """Add metadata in a fixed order. safetensors' own order changes from call to call."""
    end = 8 + int.from_bytes(contents[:8], "little")
    fields = {"__metadata__": metadata} | json.loads(contents[8:end])
    header = json.dumps(fields, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    return b"".join([len(header).to_bytes(8, "little"), header, memoryview(contents)[end:]])


def read(path: Path) -> tuple[Manifest, Snapshot]:
    return read_with_records(path)[:2]


def read_with_records(path: Path) -> tuple[Manifest, Snapshot, bytes]:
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
    if metadata.get("format") not in FORMATS:
        version, known = metadata.get("format"), " and ".join(FORMATS)
        raise InputError(f"{path} has format {version}, and this memrig reads {known}; upgrade it")
    if metadata.get("checksum") != hash_tensors(tensors, metadata["manifest"]):
        raise InputError(f"{path} is damaged: its contents do not match its checksum")
    data = json.loads(tensors.pop("data").numpy().tobytes())
    records = tensors.pop("records").numpy().tobytes() if "records" in tensors else b""
    state = {name.removeprefix("tensors/"): tensor for name, tensor in tensors.items()}
    return Manifest(**json.loads(metadata["manifest"])), Snapshot(state, data), records


def _flatten(snapshot: Snapshot) -> dict[str, Tensor]:
    try:
        data = bytearray(json.dumps(snapshot.data).encode())
    except (TypeError, ValueError) as error:
        raise MechanismError(f"a snapshot's data must fit JSON: {brief(error)}") from error
    return {"data": torch.frombuffer(data, dtype=torch.uint8)} | {
        f"tensors/{name}": compact(tensor) for name, tensor in snapshot.tensors.items()
    }


def compact(tensor: Tensor) -> Tensor:
    """A copy on the CPU, so that a view does not bring along the rest of its storage."""
    return tensor.detach().cpu().clone(memory_format=torch.contiguous_format)


def hash_tensors(
    tensors: Mapping[str, Tensor],
    header: str = "",
    dtype: torch.dtype | None = None,
    algorithm: Callable[[bytes], Any] = hashlib.sha256,
) -> str:
    """With `dtype`, as if each floating tensor had been cast to it."""
    checksum = algorithm(header.encode())
    for name, tensor in sorted(tensors.items()):
        if dtype and tensor.is_floating_point():
            tensor = tensor.to(dtype)
        checksum.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        checksum.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy().data)
    return str(checksum.hexdigest())
