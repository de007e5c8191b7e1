"""A history as a snapshot: tensors named `PLACE/PART/NAME`, and the rest as data."""

from typing import Any

import torch
from attrs import evolve

from memrig import Snapshot
from memrig_replay.active import Active
from memrig_replay.history import History

_ACTIVE = "active"


def snapshot_of(history: History, **more: Any) -> Snapshot:
    places = {_ACTIVE: history.active} | {str(at): s for at, s in history.checkpoints.items()}
    tensors = {
        f"{place}/{part}/{name}": array
        for place, state in places.items()
        for part, arrays in (("attention", state.attention), ("fixed", state.fixed))
        for name, array in arrays.items()
    }
    notes = {place: [dict(state.flags), state.length] for place, state in places.items()}
    return Snapshot(tensors, {"chunks": history.chunks, "states": notes, **more})


def history_from(snapshot: Snapshot, empty: History, device: torch.device) -> History:
    notes = snapshot.data["states"]
    parts: dict[str, dict[str, Any]] = {place: {"attention": {}, "fixed": {}} for place in notes}
    for path, array in snapshot.tensors.items():
        place, part, name = path.split("/")
        parts[place][part][name] = array.to(device)
    states = {
        place: Active(**parts[place], flags=flags, length=length)
        for place, (flags, length) in notes.items()
    }
    return evolve(
        empty,
        chunks=tuple(map(tuple, snapshot.data["chunks"])),
        active=states.pop(_ACTIVE),
        checkpoints={int(at): state for at, state in states.items()},
    )
