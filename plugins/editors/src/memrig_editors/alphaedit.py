"""AlphaEdit (Fang et al., arXiv:2410.02355): MEMIT, confined to where general text has no keys.

    P = U Uᵀ                           U holds the eigenvectors of C with the smallest eigenvalues
    S = Σ K Kᵀ                         over earlier writes, whose outputs must stay as they are
    (P (K Kᵀ + S) + βI) ΔWᵀ = P K Rᵀ

The vectors, the keys and the layers are `memit`'s, and so are its deviations. Further ones:
- The null space is a share of the dimensions, and not all that lies under an absolute threshold.
- β is a multiple of the squared length that a key of general text has in that space.
- The earlier keys are saved, and not S, which is larger until there are as many as C is wide.
"""

import torch
from attrs import frozen
from attrs.validators import gt, le
from torch import Tensor
from torch.nn import functional

from memrig import ProjectionSite, setting
from memrig_editors.memit import LocatedSettings, Memit, least_squares


@frozen
class AlphaEditSettings(LocatedSettings):
    null_space: float = setting(0.5, "The share of dimensions that may change", gt(0), le(1))
    ridge: float = setting(0.3, "β, over a general key's squared length in that space", gt(0))


class AlphaEdit(Memit):
    """AlphaEdit: MEMIT's update in a null space of general text, holding earlier edits fixed."""

    Settings = AlphaEditSettings
    settings: AlphaEditSettings

    def correction(self, site: ProjectionSite, keys: Tensor, residuals: Tensor) -> Tensor:
        moments, name = self.statistics[site], f"keys.{site.layer}"
        size = max(round(self.settings.null_space * len(moments.eigenvalues)), 1)
        beta = self.settings.ridge * moments.eigenvalues[:size].sum()
        # An earlier key is one more equation, whose wanted change is zero. Then G = P / β.
        keys = self.tensors[name] = torch.cat([self.tensors.get(name, keys[:0]), keys])
        residuals = functional.pad(residuals, (0, 0, len(keys) - len(residuals), 0))
        return least_squares(keys, residuals, moments.eigenvectors[:, :size] * beta.rsqrt())
