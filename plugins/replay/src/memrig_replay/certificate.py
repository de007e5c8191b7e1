"""The deletion certificate: compares a history with one rebuilt from only its surviving chunks.

It holds no hash, id or length of a deleted record, and no time: each would help guess the record.
"""

import platform
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import torch
import transformers
from torch import Tensor

from memrig_replay.active import Active, Tokens
from memrig_replay.history import History

NOT_COVERED = (
    "replies that were given before the deletion",
    "surviving records that repeat a deleted one, or were written under its influence",
    "copies saved earlier, and memory that the process has freed but not overwritten",
    "the model's weights",
    "other chunk boundaries, or another environment: both change the low bits",
)


def certify(history: History, probe: Tokens) -> dict[str, Any]:
    """`largest_difference` is None where arrays differ in shape, or are not finite."""
    arrays: list[tuple[str, float | None]] = []
    differing: list[str] = []
    flags = 0
    for place, state, rebuilt in _pairs(history, probe):
        actual = state.arrays
        for name in sorted(actual.keys() | rebuilt.arrays.keys()):
            arrays.append((f"{place}/{name}", _gap(actual.get(name), rebuilt.arrays.get(name))))
        actual_flags, rebuilt_flags = ({**s.flags, "length": s.length} for s in (state, rebuilt))
        differing += [
            f"{place}/{n}"
            for n in actual_flags | rebuilt_flags
            if actual_flags.get(n) != rebuilt_flags.get(n)
        ]
        differing += [
            f"{place}/{n} (spare storage)" for n in actual if _has_spare_storage(actual[n])
        ]
        flags += len(rebuilt_flags)
    differing += [name for name, gap in arrays if gap != 0]
    differing += [f"checkpoint {at}" for at in history.checkpoints if at > len(history.chunks)]
    gaps = [gap for _, gap in arrays if gap is not None]
    offsets = sum("cumulative_length" in name for name, _ in arrays)
    return {
        "passed": not differing,
        "reference": "the surviving chunks, run anew through one cache that is never restored",
        "compared": {
            "arrays": len(arrays) - offsets - 1,
            "offsets": offsets,
            "flags": flags,
            "checkpoints": len(history.checkpoints),
            "audit_logits": True,
        },
        "largest_difference": max(gaps) if len(gaps) == len(arrays) else None,
        "differing": differing,
        "chunk_boundaries": list(accumulate(map(len, history.chunks))),
        "checkpoint_spacing": history.spacing,
        "environment": {
            "torch": torch.__version__,
            "transformers": transformers.__version__,
            "processor": f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}",
            "threads": torch.get_num_threads(),
        },
        "not_covered": list(NOT_COVERED),
    }


def _pairs(history: History, probe: Tokens) -> Iterator[tuple[str, Active, Active]]:
    last = Active()
    for count, rebuilt in enumerate(history.machine.rebuild(history.chunks, probe), start=1):
        if isinstance(rebuilt, Tensor):
            yield "active", history.active, last
            try:
                audit = {"logits": history.machine.logits(history.active, probe).clone()}
            except (RuntimeError, IndexError):  # a state too damaged to run
                audit = {}
            yield "audit", Active(fixed=audit), Active(fixed={"logits": rebuilt})
        else:
            last = rebuilt
            if count in history.checkpoints:
                yield f"checkpoint {count}", history.checkpoints[count], rebuilt.checkpoint()


def _gap(actual: Tensor | None, rebuilt: Tensor | None) -> float | None:
    if actual is None or rebuilt is None or actual.shape != rebuilt.shape:
        return None
    gap = (actual.double() - rebuilt.double()).abs().max()
    return gap.item() if gap.isfinite() else None


def _has_spare_storage(array: Tensor) -> bool:
    return array.untyped_storage().nbytes() > array.nbytes
