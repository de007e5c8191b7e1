"""Early stopping: do not spend thirty epochs on a memory that has plainly collapsed."""

from attrs import frozen

from memrig import Epoch, SlotUse

COLLAPSED_SLOTS, COLLAPSED_SHARE = 2, 0.8
PATIENCE = 12
"""Slot use swings in the first epochs, so collapse before this one is only recorded."""


@frozen
class Checkpoint:
    epoch: int
    distinct_slots: int
    top_slot_share: float
    stop: bool
    decision: str


def is_checkpoint(epoch: Epoch) -> bool:
    """After epochs 2 and 4, every sixth, and the last."""
    return epoch.number in (2, 4, epoch.of) or epoch.number % 6 == 0


def is_collapsed(use: SlotUse) -> bool:
    return use.distinct <= COLLAPSED_SLOTS or use.top_share > COLLAPSED_SHARE


def check_collapse(
    epoch: int, use: SlotUse, earlier: Checkpoint | None, *, may_stop: bool
) -> Checkpoint:
    improving = earlier is not None and (
        use.distinct > earlier.distinct_slots or use.top_share < earlier.top_slot_share
    )
    stop = False
    if not is_collapsed(use):
        decision = "not collapsed"
    elif not may_stop:
        decision = "collapsed; early stopping is off, or training is over"
    elif epoch < PATIENCE:
        decision = f"collapsed; going on until epoch {PATIENCE}"
    elif improving:
        decision = "collapsed but improving; going on"
    else:
        stop, decision = True, "collapsed and not improving; stopped"
    return Checkpoint(epoch, use.distinct, use.top_share, stop, decision)
