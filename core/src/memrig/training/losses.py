"""What the trainer and a mechanism's own training loop both need of a loss."""

from collections.abc import Sequence

import torch
from torch import Tensor

from memrig.engine.rerun import Scored
from memrig.errors import CheckError


def mean_cross_entropy(texts: Sequence[Scored]) -> Tensor:
    """The mean of the texts' own mean cross-entropies, so that each text counts the same.

    Args:
        texts: Scored texts that have replies.

    Example:
        >>> mean_cross_entropy([Scored(0, torch.zeros(1, 2), torch.tensor([1]))])
        tensor(0.6931)
    """
    return torch.stack([text.cross_entropy() for text in texts]).mean()


def finite(loss: Tensor) -> float:
    """The loss as a number. It raises a `CheckError` if training has diverged.

    Args:
        loss: A scalar.

    Example:
        >>> finite(torch.tensor(0.5))
        0.5
    """
    if not loss.isfinite():
        raise CheckError("training diverged: the loss is not finite; lower the learning rate")
    return loss.item()
