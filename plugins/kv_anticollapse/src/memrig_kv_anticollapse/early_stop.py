"""The early-stop gate: do not spend thirty epochs on a memory that has plainly collapsed."""

from attrs import frozen

from memrig import SlotUse

PATIENCE = 12
"""Slot use swings in the first epochs, so collapse before this one is recorded and let pass."""


@frozen
class Checkpoint:
    epoch: int
    distinct_slots: int
    top_slot_share: float
    stop: bool
    decision: str


def judge(epoch: int, use: SlotUse, earlier: Checkpoint | None, *, may_stop: bool) -> Checkpoint:
    improving = earlier is not None and (
        use.distinct > earlier.distinct_slots or use.top_share < earlier.top_slot_share
    )
    stop = False
    if not use.collapsed:
        decision = "not collapsed"
    elif not may_stop:
        decision = "collapsed; the gate is off, or training is over"
    elif epoch < PATIENCE:
        decision = f"collapsed; going on until epoch {PATIENCE}"
    elif improving:
        decision = "collapsed but improving; going on"
    else:
        stop, decision = True, "collapsed and not improving; stopped"
    return Checkpoint(epoch, use.distinct, use.top_share, stop, decision)
