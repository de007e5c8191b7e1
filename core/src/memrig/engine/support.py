"""Whether the tuned path serves a model: decided by trying it, and not from a list of families."""

from typing import Any

import torch
from attrs import evolve
from torch import Tensor, nn

from memrig.engine import decoding
from memrig.engine.path import Path
from memrig.engine.stream import Request, Stream
from memrig.engine.tuned import TunedPath
from memrig.spec.sites import ResidualSite, Site

# Rows that share a prefix, branch, differ in length, and finish at different steps.
_ROWS = (
    Request(0, "", (11, 12, 13, 14, 15, 16, 17), (21, 22, 23)),
    Request(1, "", (11, 12, 18), (24,)),
    Request(2, "", (11, 19, 13, 14, 20), (25, 26, 27)),
)
_agrees: dict[object, bool] = {}
"""By architecture, so that attaching again does not repeat the trial."""


def fastest_path(model: Any, plain: Path, tolerance: float, bfloat16_training: bool | None) -> Path:
    """The tuned path if it gives the plain path's logits on a short trial, or else the plain."""
    if not _could_be_served(model):
        return plain
    layers = frozenset(map(type, model.modules()))
    key = layers, model.config.to_json_string(), model.dtype, model.device.type
    if _agrees.get(key) is False:
        return plain
    try:
        tuned = TunedPath(model, bfloat16_training)
        if key not in _agrees:
            expected = _scored(plain)
            others = _scored(tuned), _scored(tuned, ResidualSite(0)), _decoded(tuned)
            limit = tolerance * expected.abs().max()
            _agrees[key] = all((logits - expected).abs().max() <= limit for logits in others)
    except Exception:  # a family that does not fit can fail anywhere in its own code
        _agrees.setdefault(key, False)
        return plain
    return tuned if _agrees[key] else plain


def _could_be_served(model: Any) -> bool:
    """This rules out what a short trial might miss."""
    config = model.config.get_text_config()
    kinds = set(getattr(config, "layer_types", None) or ())
    return (
        kinds <= {"full_attention", "sliding_attention"}
        and not getattr(config, "attention_chunk_size", None)
        # Rounding may flip a router's choice of experts, so that the paths agree only mostly.
        and not any("expert" in type(module).__name__.lower() for module in model.modules())
        # A convolution or a recurrence would run along the packed tree, across rows.
        and not any(isinstance(module, nn.Conv1d) for module in model.modules())
    )


@torch.no_grad()
def _scored(path: Path, *sites: Site) -> Tensor:
    """With `sites`, from the cached output of the layers below them, as in training."""
    return path.score(
        Stream(_ROWS, None, path.model.device), path.lower_states(_ROWS, sites)
    ).float()


@torch.no_grad()
def _decoded(path: Path) -> Tensor:
    stream = Stream([evolve(row, reply=()) for row in _ROWS], None, path.model.device)
    logits = decoding.teacher_forced(path, stream, {row.index: row.reply for row in _ROWS})
    return torch.cat([logits[row.index] for row in _ROWS]).float()
