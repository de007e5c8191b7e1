"""Following one record's imprint on the recurrent matrices, along a suffix.

Two runs read the same suffix: one after the record, and one that omits it. Two references result.
The **native** one is that second run. The **frozen-input** one starts where it does, but takes each
token's decay, key and value from the first run, so it has no forcing.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from attrs import frozen
from torch import Tensor

from memrig_replay.active import Active, Machine, Tokens
from memrig_replay.history import History
from memrig_replay.receipts import RECEIPTS, Log, forced, full

SETTLED = 128
"""The suffix length at which write rules, partial recomputation and rechunking are measured."""
LONGEST_CHUNK = 256
TOLERANCE = 1e-4
"""Relative to the state's norm. Below it, a receipt counts as exact and a forcing as zero."""


@frozen(kw_only=True)
class Cut:
    """Measured after some tokens of the suffix. Norms are relative to the never-stored state."""

    tokens: int
    imprint: float
    """The native difference, uncorrected."""
    native: dict[str, float]
    """What remains of that difference after subtracting each receipt."""
    frozen: dict[str, float]
    """Each receipt's error against the frozen-input reference, in its worst layer."""
    forcing_ratio: float | None
    """The accumulated forcing over the native difference. They can cancel, so it may exceed 1."""
    criterion_holds: bool
    identity_error: float
    """The full receipt plus the forcing, minus the native difference."""
    floor: float
    """Rounding: the logged recurrence's error in either run, or full transport's, if worse."""
    replay: float
    """The largest difference that replay leaves in any array."""


@frozen(kw_only=True)
class Study:
    cuts: list[Cut]
    rules: dict[str, dict[str, float]]
    """Each receipt's frozen-input error, had the same writes followed each rule."""
    partial: dict[str, float]
    """The difference left, as a share, by recomputing part of the suffix and transporting after."""
    rechunked: float
    """How far the never-stored state moves when its suffix is read in one call."""

    @property
    def settled(self) -> Cut:
        return next(cut for cut in self.cuts if cut.tokens == SETTLED)


def study(machine: Machine, prefix: Sequence[Tokens], record: Tokens, suffix: Tokens) -> Study:
    """The suffix is cut at 0, 16, 32, 64, … and its end, and must reach `SETTLED`."""
    cuts = {0, *(2**power for power in range(4, len(suffix).bit_length())), len(suffix)}
    ends = sorted({*cuts, *range(0, len(suffix), LONGEST_CHUNK)})
    chunks = [suffix[start:end] for start, end in pairwise(ends)]
    start = History(machine, 1).revised([*prefix, record])
    before = History(machine, 1).revised(prefix).active  # it has never held the record
    replayed = start.revised([*prefix, record, *chunks]).revised([*prefix, *chunks])
    present, never = start.active, before
    origin, marked = machine.matrices(before), machine.matrices(present)
    carried = dict.fromkeys(RECEIPTS, marked - origin)
    frozen_input, logged_present, logged_never, forcing = origin, marked, origin, 0 * origin
    measured, logs, gaps = [], [], {}
    for index, end in enumerate(ends):
        if index:
            (present, log), (never, other) = (
                machine.logged(state, chunks[index - 1]) for state in (present, never)
            )
            if end <= SETTLED:
                logs.append(log)
            carried = {name: RECEIPTS[name](receipt, log) for name, receipt in carried.items()}
            frozen_input, logged_present = log.run(torch.stack([frozen_input, logged_present]))
            forcing, logged_never = forced(forcing, logged_never, log, other)
        if end not in cuts:
            continue
        stored, omitted = machine.matrices(present), machine.matrices(never)
        gaps[end] = gap = stored - omitted
        if end == SETTLED:
            at_once = machine.matrices(machine.advance(before, suffix[:end]))
            rechunked = _share(at_once - omitted, omitted)
        restored = replayed.active.rewound(replayed.checkpoints[len(prefix) + index])
        rounding = (
            logged_present - stored,
            logged_never - omitted,
            stored - carried["full"] - frozen_input,
        )
        cut = Cut(
            tokens=end,
            imprint=_share(gap, omitted),
            native={name: _share(gap - r, omitted) for name, r in carried.items()},
            frozen={
                name: _worst(stored - r - frozen_input, omitted) for name, r in carried.items()
            },
            forcing_ratio=_share(forcing, gap) if gap.any() else None,
            criterion_holds=_share(forcing, omitted) <= TOLERANCE,
            identity_error=_share(carried["full"] + forcing - gap, omitted),
            floor=max(_share(error, omitted) for error in rounding),
            replay=_largest_difference(restored, never),
        )
        measured.append(cut)
    partial = {
        f"1/{SETTLED // end}": _share(
            gaps[SETTLED] - full(gaps[end], Log.joined(logs[index:])), gaps[SETTLED]
        )
        for index, end in enumerate(ends)
        if 0 < end < SETTLED
    }
    rules = _rules(Log.joined(logs), origin, marked)
    return Study(cuts=measured, rules=rules, partial=partial, rechunked=rechunked)


def _rules(log: Log, origin: Tensor, marked: Tensor) -> dict[str, dict[str, float]]:
    errors = {}
    for rule, writes in log.rules().items():
        omitted, stored = writes.run(torch.stack([origin, marked]))
        errors[rule] = {
            name: _worst(stored - transport(marked - origin, writes) - omitted, omitted)
            for name, transport in RECEIPTS.items()
        }
    return errors


def _share(part: Tensor, whole: Tensor) -> float:
    return float(part.double().norm() / whole.double().norm())


def _worst(part: Tensor, whole: Tensor) -> float:
    return max(map(_share, part, whole))


def _largest_difference(actual: Active, expected: Active) -> float:
    pairs = zip(sorted(actual.arrays), sorted(expected.arrays), strict=True)
    gaps = [(actual.arrays[a].double() - expected.arrays[b]).abs().max() for a, b in pairs]
    return torch.stack(gaps).max().item()
