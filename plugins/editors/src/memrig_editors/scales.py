"""A short calibration on the model in hand.

The papers' radii, margins and learning rates are absolute, and suit the activations of one model.
Here each is a multiple of one of these sizes.
"""

import torch
from attrs import frozen
from torch import Tensor

from memrig import GENERIC_PROMPTS, Example, Host, ProjectionSite, ResidualSite, Shared, Tokens

PROMPTS = GENERIC_PROMPTS[::2]


@frozen(eq=False)
class Scales:
    """Of one projection, over the questions of 106 generic prompts. The sizes are medians."""

    means: Tensor
    """[106, in] each question's mean input."""
    input: float
    """The norm of an input."""
    output: float
    residual: float
    """The norm of the layer's output."""
    spacing: float
    """The distance between two prompts' inputs at their last token."""

    @property
    def weight(self) -> float:
        """The norm of a change of weights that can move the residual stream by its own length."""
        return self.residual / self.input


def scales(shared: Shared, site: ProjectionSite) -> Scales:
    measured = shared.get(f"scales of {site}", {}, lambda: _measure(shared.host, site))
    sizes = {name: size.item() for name, size in measured.items() if name != "means"}
    return Scales(measured["means"].to(shared.host.device), **sizes)


def _measure(host: Host, site: ProjectionSite) -> dict[str, Tensor]:
    prompts = [Tokens(tuple(host.chat.prompt(question))) for question in PROMPTS]
    means, norms, last = [], [], []
    activations = host.activations(prompts, [site, ResidualSite(site.layer)])
    for text, (projection, layer) in zip(prompts, activations, strict=True):
        span = list(host.chat.span(text.prompt))
        parts = [part[span].float() for part in (*projection, layer.output)]
        means.append(parts[0].mean(0))
        norms.append(torch.stack([part.norm(dim=1) for part in parts], dim=1))
        last.append(projection.input[-1].float().clone())
    medians = torch.cat(norms).cpu().median(0).values
    return dict(zip(("input", "output", "residual"), medians, strict=True)) | {
        "means": torch.stack(means),
        "spacing": torch.pdist(torch.stack(last).cpu()).median(),
    }


def adds_directly(shared: Shared, site: ProjectionSite) -> bool:
    """Whether a change to the projection's output reaches its layer's output as it is."""
    watched = site, ResidualSite(site.layer)
    rows = shared.host.requests([Example("Why?", "")], watched)
    runners = shared.host.bare(), shared.runner([site], lambda query: query.output)
    bare, doubled = (next(runner.activations(rows, watched)) for runner in runners)
    change = (doubled[1].output - bare[1].output)[-1].float()
    return bool((change - bare[0].output[-1]).norm() <= 0.1 * change.norm())
