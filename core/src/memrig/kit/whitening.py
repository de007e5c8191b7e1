"""Decorrelating a model's states or embeddings, so that no few directions dominate a cosine."""

import torch
from torch import Tensor


def whitener(covariance: Tensor, shrinkage: float, *, symmetric: bool = False) -> Tensor:
    """A float64 matrix W, [D, D], for which (x - mean)·W has about unit covariance.

    `shrinkage` times the mean variance is added to each variance, so that noise is not magnified.
    The result is in the principal axes (PCA), or with `symmetric` in the original ones (ZCA).
    """
    variances, axes = torch.linalg.eigh(covariance.double())
    scaled: Tensor = axes * (variances.clamp(min=0) + shrinkage * variances.mean()).rsqrt()
    return scaled @ axes.T if symmetric else scaled
