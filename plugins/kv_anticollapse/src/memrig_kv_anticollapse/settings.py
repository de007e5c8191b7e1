"""The two recipes. They share every size, and the optimiser."""

from typing import Any, Literal

from attrs import frozen
from attrs.validators import ge, gt

from memrig import setting


@frozen
class KvSettings:
    layer: int | None = setting(
        None, "Read after this layer, from 0. Unset: 18, or 2/3 of the way up"
    )
    slots: int = setting(128, "Number of key-value slots", ge(1))
    key_size: int = setting(128, "Width of queries and keys", ge(1))
    value_size: int = setting(512, "Width of values", ge(1))

    epochs: int = setting(30, "Passes over the training examples", ge(1))
    learning_rate: float = setting(3e-3, "AdamW's learning rate", gt(0))
    batch_size: int = setting(8, "Examples in a training step", ge(1))
    anchor: float | None = setting(None, "Weight of a KL term on generic prompts", ge(0))

    whiten: bool = setting(True, "Centre and decorrelate the states that queries are made from")
    similarity: Literal["cosine", "dot"] = setting("cosine", "cosine, or dot / sqrt(key_size)")
    initial_temperature: float = setting(0.3, "Scores are divided by this at the first step", gt(0))
    final_temperature: float = setting(0.1, "And by this at the end, falling geometrically", gt(0))
    spread_weight: float = setting(0.5, "Weight of the penalty on concentrated slot use", ge(0))
    spread_slots: int = setting(8, "No penalty once a batch spreads over this many slots", ge(1))
    key_std: float = setting(0.1, "Standard deviation of the initial keys", gt(0))
    value_std: float = setting(1.0, "Standard deviation of the initial values", gt(0))
    readout_std: float = setting(0.002, "Standard deviation of the initial readout", ge(0))
    early_stop: bool = setting(True, "Stop at epoch 12 or later if collapsed and not improving")


_ORIGINAL_RECIPE = {
    "whiten": False,
    "similarity": "dot",
    "initial_temperature": 1.0,
    "final_temperature": 1.0,
    "spread_weight": 0.0,
    "key_std": 0.02,
    "value_std": 0.02,
    "readout_std": 0.0,
    "early_stop": False,
}


def _original_defaults(cls: type, fields: list[Any]) -> list[Any]:
    return [f.evolve(default=_ORIGINAL_RECIPE.get(f.name, f.default)) for f in fields]


@frozen(field_transformer=_original_defaults)
class Goal5Settings(KvSettings):
    pass
