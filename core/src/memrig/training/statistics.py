"""General text for a model, and the statistics of its activations over such text."""

from collections.abc import Sequence
from itertools import islice

import torch
from attrs import frozen
from torch import Tensor

from memrig.engine.host import Host
from memrig.spec.sites import LayerSite
from memrig.spec.tokens import Tokens
from memrig.training.generic_prompts import GENERIC_PROMPTS

TOP_K = 100
_TEXTS_PER_PRODUCT = 16


@frozen(eq=False)
class Statistics:
    """Of a module's inputs k over every token of some texts, with C = mean(k kᵀ), uncentred.

    Args:
        mean: [in] the mean of k.
        eigenvalues: [in] of C, ascending.
        eigenvectors: [in, in] its columns go with them.

    Example:
        >>> sites = [ProjectionSite(1, "mlp.down")]
        >>> (inputs,) = Shared(host, Plugin).statistics(["Some plain text."], sites)
        >>> inputs.eigenvectors.shape
        torch.Size([64, 64])
    """

    mean: Tensor
    eigenvalues: Tensor
    eigenvectors: Tensor


def openings(count: int) -> list[str]:
    """Generic prompts, spread over all their kinds."""
    return [GENERIC_PROMPTS[n * len(GENERIC_PROMPTS) // count] for n in range(count)]


def sample(host: Host, prompts: Sequence[str], length: int) -> dict[str, Tensor]:
    replies = host.bare().sample(prompts, length, min(TOP_K, host.config.vocab_size // 2), seed=0)
    return {"tokens": torch.tensor([reply.tokens for reply in replies])}


def second_moments(
    host: Host, texts: Sequence[Tokens], sites: Sequence[LayerSite]
) -> dict[LayerSite, tuple[Tensor, Tensor]]:
    """At each site, the inputs' mean and C, in float64."""
    sums, products, count = dict[LayerSite, Tensor](), dict[LayerSite, Tensor](), 0
    activations = host.activations(texts, sites)
    while batch := list(islice(activations, _TEXTS_PER_PRODUCT)):
        count += sum(len(text[0].input) for text in batch)
        for n, site in enumerate(sites):
            inputs = torch.cat([text[n].input for text in batch]).float()
            sums[site] = inputs.sum(0).double() + sums.get(site, 0)
            products[site] = (inputs.T @ inputs).double() + products.get(site, 0)
    return {site: (sums[site] / count, products[site] / count) for site in sites}


def decomposed(mean: Tensor, moment: Tensor) -> dict[str, Tensor]:
    values, vectors = torch.linalg.eigh(moment)
    parts = {"mean": mean, "eigenvalues": values.clamp(min=0), "eigenvectors": vectors}
    return {name: tensor.float() for name, tensor in parts.items()}
