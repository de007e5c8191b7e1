"""What the trainer announces as it goes."""

from attrs import frozen


@frozen
class Epoch:
    number: int
    """From 1. Epoch 0 is announced before the first step, and has no loss."""
    of: int
    loss: float | None = None
    """Mean cross-entropy per reply token, without the penalty."""
    penalty: float | None = None
    seconds: float = 0.0
    resumed: bool = False
    """True if an earlier run trained it, and was killed."""
    journal_seconds: float = 0.0
    """Spent on keeping it, which is no part of what training costs."""
