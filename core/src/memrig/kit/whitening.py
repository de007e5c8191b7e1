"""Decorrelating a model's states or embeddings, so that no few directions dominate a cosine."""

import torch
from torch import Tensor


def whitener(covariance: Tensor, shrinkage: float, *, symmetric: bool = False) -> Tensor:
    """A float64 matrix W, [D, D], for which (x - mean)·W has about unit covariance.

    Args:
        covariance: [D, D] the covariance of x.
        shrinkage: The share of the mean variance added to each variance, so that noise is not
            magnified.
        symmetric: Whiten in the original axes (ZCA) instead of the principal ones (PCA).

    Example:
        >>> whitener(torch.diag(torch.tensor([4.0, 16.0])), 0, symmetric=True).diag().tolist()
        [0.5, 0.25]
    """
    variances, axes = torch.linalg.eigh(covariance.double())
    scaled: Tensor = axes * (variances.clamp(min=0) + shrinkage * variances.mean()).rsqrt()
    return scaled @ axes.T if symmetric else scaled
