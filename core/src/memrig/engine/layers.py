"""Finding a decoder's layers, whatever its family calls them."""

import re
from typing import Any

from torch import nn

from memrig.errors import InputError
from memrig.spec.sites import MlpSite, ResidualSite, Site, WeightsSite


def decoder_layers(model: Any) -> nn.ModuleList:
    depth = model.config.get_text_config().num_hidden_layers
    for module in model.get_decoder().children():
        if isinstance(module, nn.ModuleList) and len(module) == depth:
            return module
    raise InputError(f"cannot find the decoder layers of {type(model).__name__}")


def module_at(model: Any, site: ResidualSite | MlpSite) -> nn.Module:
    layer = decoder_layers(model)[site.layer]
    if isinstance(site, ResidualSite):
        return layer
    if not isinstance(mlp := getattr(layer, "mlp", None), nn.Module):
        raise InputError(f"layer {site.layer} of {type(model).__name__} has no MLP")
    return mlp


def unaffected_layers(site: Site, depth: int) -> int:
    """How many of the first layers give the same output with a memory at this site as without."""
    if isinstance(site, ResidualSite):
        return site.layer + 1
    if isinstance(site, MlpSite):
        return site.layer
    if isinstance(site, WeightsSite):
        numbers = [re.search(r"\.(\d+)\.", name) for name in site.modules]
        return min((int(number[1]) if number else 0 for number in numbers), default=depth)
    return depth
