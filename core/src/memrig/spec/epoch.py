"""The trainer's progress reports."""

from attrs import frozen


@frozen
class Epoch:
    """The report on one epoch of training.

    Args:
        number: From 1. Epoch 0 is reported before the first step, and has no loss.
        of: The number of epochs planned.
        loss: Mean cross-entropy per reply token, or the mechanism's own loss, without the penalty.
        penalty: The addresses' penalty, averaged over steps.
        seconds: The time spent training.
        resumed: True if it was restored from the checkpoints of a killed run.
        journal_seconds: The time spent on its checkpoint, which is not part of `seconds`.
        anchor_kl: The mean KL from the bare model on generic prompts, if it was trained on them.

    Example:
        >>> Epoch(0, of=3).loss is None
        True
    """

    number: int
    of: int
    loss: float | None = None
    penalty: float | None = None
    seconds: float = 0.0
    resumed: bool = False
    journal_seconds: float = 0.0
    anchor_kl: float | None = None
