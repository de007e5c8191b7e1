"""Fine-tuning as a memory.

peft chooses the projections, and builds and initialises their adapters. It does so in a skeleton
of the model that holds no weights, so the real one is never rewired: the host applies the factors.
"""

import copy
import warnings
from collections.abc import Sequence
from typing import Any

import torch
from attrs import evolve, frozen
from attrs.validators import ge, gt, min_len
from peft import LoraConfig, inject_adapter_in_model
from peft.tuners import lora
from torch import Tensor

from memrig import (
    Address,
    Footprint,
    Host,
    InputError,
    LowRank,
    Plugin,
    Reading,
    Record,
    Site,
    Snapshot,
    Trainer,
    WeightsSite,
    hookimpl,
    setting,
    training_examples,
)

ADAPTER = "default"
EVERY_PROJECTION = "all-linear"


@frozen
class LoraSettings:
    rank: int = setting(8, "Rank of each adapter", ge(1))
    alpha: float | None = setting(
        None, "Factors are scaled by alpha / rank. Unset: 2 x rank", gt(0)
    )
    targets: tuple[str, ...] = setting(
        (EVERY_PROJECTION,), "Projections to adapt, such as q_proj,v_proj", min_len(1)
    )
    epochs: int = setting(10, "Passes over the training examples", ge(1))
    learning_rate: float = setting(1e-3, "AdamW's learning rate", gt(0))
    batch_size: int = setting(8, "Examples in a training step", ge(1))


class Lora(Plugin):
    """Low-rank adapters from peft, trained on the records' examples."""

    Settings = LoraSettings
    settings: LoraSettings
    presets = {f"rank{rank}": {"settings": {"rank": rank}} for rank in (4, 8, 16)}  # noqa: RUF012

    @hookimpl
    def attach(self, host: Host, seed: int) -> list[Site]:
        self.settings = evolve(self.settings, alpha=self.settings.alpha or 2.0 * self.settings.rank)
        self.factors: dict[str, LowRank] = {}
        with torch.random.fork_rng(devices=[]):  # peft draws from the global generator
            layers = _adapted_layers(host.model, self.settings)
            torch.default_generator.manual_seed(seed)
            for name, layer in layers.items():
                halves = [half[ADAPTER] for half in (layer.lora_A, layer.lora_B)]
                for half in halves:
                    half.to_empty(device="cpu").float()
                layer.reset_lora_parameters(ADAPTER, True)
                self.factors[name] = LowRank(*(half.to(host.device).weight for half in halves))
                self.scale: float = layer.scaling[ADAPTER]
        return [WeightsSite(tuple(self.factors))]

    @hookimpl
    def write(self, records: Sequence[Record], trainer: Trainer) -> None:
        trainer.fit(
            self.parameters(),
            training_examples(records),
            epochs=self.settings.epochs,
            learning_rate=self.settings.learning_rate,
            batch_size=self.settings.batch_size,
            cooldown=0.3,
        )

    @hookimpl
    def address(self) -> Address:
        """Every input reads the same weights, so there is nothing to choose."""
        return Address()

    @hookimpl
    def read(self) -> Reading:
        return Reading(
            {name: LowRank(f.down, self.scale * f.up) for name, f in self.factors.items()}
        )

    @hookimpl
    def detach(self) -> None:
        self.factors = {}

    @hookimpl
    def parameters(self) -> list[Tensor]:
        return list(self.state().tensors.values())

    @hookimpl
    def footprint(self) -> Footprint:
        touched = sum(factor.numel() for factor in self.parameters())
        return Footprint(touched=touched, softmax=False, matrix_products=True, floats=True)

    @hookimpl
    def state(self) -> Snapshot:
        """Under peft's own names, so that `set_peft_model_state_dict` takes it."""
        return Snapshot(
            {
                f"{name}.lora_{letter}.weight": tensor
                for name, factors in self.factors.items()
                for letter, tensor in (("A", factors.down), ("B", factors.up))
            }
        )

    @hookimpl
    def restore(self, snapshot: Snapshot) -> None:
        for name, tensor in self.state().tensors.items():
            tensor.detach().copy_(snapshot.tensors[name])


def _adapted_layers(model: Any, settings: LoraSettings) -> dict[str, Any]:
    with torch.device("meta"):
        skeleton = type(model)(copy.deepcopy(model.config))
    everything = settings.targets == (EVERY_PROJECTION,)
    names = [name for name, module in skeleton.named_modules() if _is_projection(module)]
    # peft passes over a misspelt target in silence, so long as another one matches.
    for target in () if everything else settings.targets:
        if not any(f".{name}".endswith(f".{target}") for name in names):
            choices = ", ".join(dict.fromkeys(name.rpartition(".")[2] for name in names))
            raise InputError(
                f"unknown target {target!r}; choose {EVERY_PROJECTION}, or from: {choices}"
            )
    config = LoraConfig(
        r=settings.rank,
        lora_alpha=settings.alpha,  # type: ignore[arg-type]
        target_modules=EVERY_PROJECTION if everything else list(settings.targets),
    )
    with warnings.catch_warnings():
        # Both are about merging into the base weights, which never happens here.
        warnings.filterwarnings("ignore", ".*(fan_in_fan_out|tie_word_embeddings)")
        inject_adapter_in_model(config, skeleton, ADAPTER)
    return {name: each for name, each in skeleton.named_modules() if isinstance(each, lora.Linear)}


def _is_projection(module: torch.nn.Module) -> bool:
    return isinstance(module, torch.nn.Linear) or type(module).__name__ == "Conv1D"
