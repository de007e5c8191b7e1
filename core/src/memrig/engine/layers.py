"""Finding a decoder's layers and their projections, whatever its family calls them."""

import re
from typing import Any, NamedTuple

from torch import nn
from transformers.pytorch_utils import Conv1D

from memrig.errors import InputError
from memrig.spec.sites import (
    LayerSite,
    MlpSite,
    ProjectionSite,
    ResidualSite,
    Site,
    StateSite,
    WeightsSite,
)

_BLOCKS = {
    "mlp": ("mlp", "feed_forward"),
    "attention": ("self_attn", "attn", "attention", "self_attention"),
}
_PROJECTIONS = {
    "mlp.up": ("up_proj", "gate_up_proj", "c_fc", "dense_h_to_4h", "fc_in", "fc1"),
    "mlp.gate": ("gate_proj",),
    "mlp.down": ("down_proj", "c_proj", "dense_4h_to_h", "fc_out", "fc2"),
    "attention.query": ("q_proj",),
    "attention.key": ("k_proj",),
    "attention.value": ("v_proj",),
    "attention.qkv": ("qkv_proj", "c_attn", "query_key_value"),
    "attention.output": ("o_proj", "c_proj", "out_proj", "dense"),
}


class Projection(NamedTuple):
    name: str
    """Its full name in the model, as a `WeightsSite` takes it."""
    inputs: int
    outputs: int


def decoder_layers(model: Any) -> nn.ModuleList:
    depth = model.config.get_text_config().num_hidden_layers
    for module in model.get_decoder().children():
        if isinstance(module, nn.ModuleList) and len(module) == depth:
            return module
    raise InputError(f"cannot find the decoder layers of {type(model).__name__}")


def module_at(model: Any, site: LayerSite | str) -> nn.Module:
    """A string is a module's full name."""
    if isinstance(site, str):
        if (named := dict(model.named_modules()).get(site)) is None:
            raise InputError(f"{type(model).__name__} has no module {site!r}")
        assert isinstance(named, nn.Module)
        return named
    layer = decoder_layers(model)[site.layer]
    if isinstance(site, ResidualSite):
        return layer
    where = f"layer {site.layer} of {type(model).__name__}"
    if isinstance(site, ProjectionSite):
        if site.name not in (projections := _projections(layer)):
            raise InputError(
                f"{where} has no projection {site.name!r}; choose from: {', '.join(projections)}"
            )
        return projections[site.name]
    if not isinstance(mlp := getattr(layer, "mlp", None), nn.Module):
        raise InputError(f"{where} has no MLP")
    return mlp


def projection(model: Any, site: ProjectionSite) -> Projection:
    module: Any = module_at(model, site)
    name = next(name for name, other in model.named_modules() if other is module)
    if isinstance(module, Conv1D):
        return Projection(name, module.nx, module.nf)
    return Projection(name, module.in_features, module.out_features)


def _projections(layer: nn.Module) -> dict[str, nn.Module]:
    """By portable name, and by their own."""
    own = {
        n: module for n, module in layer.named_modules() if isinstance(module, nn.Linear | Conv1D)
    }
    portable: dict[str, nn.Module] = {
        name: own[f"{block}.{alias}"]
        for name, aliases in _PROJECTIONS.items()
        for block in _BLOCKS[name.partition(".")[0]]
        for alias in aliases
        if f"{block}.{alias}" in own
    }
    return portable | own


def unaffected_layers(site: Site, depth: int) -> int:
    """How many of the first layers give the same output with a memory at this site as without."""
    if isinstance(site, ResidualSite):
        return site.layer + 1
    if isinstance(site, MlpSite | ProjectionSite):
        return site.layer
    if isinstance(site, WeightsSite):
        numbers = [re.search(r"\.(\d+)\.", name) for name in site.modules]
        return min((int(number[1]) if number else 0 for number in numbers), default=depth)
    return 0 if isinstance(site, StateSite) else depth
