"""Fine-tuning as a memory.

peft builds and initialises the adapters, around stand-ins that hold no weights. So the model is
never rewired: the host applies the factors.
"""

from collections.abc import Sequence
from typing import Any

import torch
from attrs import evolve, frozen
from attrs.validators import ge, gt, min_len
from peft import LoraConfig, inject_adapter_in_model
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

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
    lists = "in one write"
    presets = {f"rank{rank}": {"settings": {"rank": rank}} for rank in (4, 8, 16)}  # noqa: RUF012

    @hookimpl
    def attach(self, host: Host, seed: int) -> list[Site]:
        self.settings = evolve(self.settings, alpha=self.settings.alpha or 2.0 * self.settings.rank)
        self.scale = (self.settings.alpha or 0.0) / self.settings.rank
        self.factors: dict[str, LowRank] = {}
        targets = _targets(host.model, self.settings.targets)
        with torch.random.fork_rng(devices=[]):  # peft draws from the global generator
            linear = [name for name, shape in targets.items() if shape is None]
            layers = _adapted_layers(host.model, linear, self.settings)
            torch.default_generator.manual_seed(seed)
            for name, layer in layers.items():
                halves = [half[ADAPTER] for half in (layer.lora_A, layer.lora_B)]
                for half in halves:
                    half.to_empty(device="cpu").float()
                layer.reset_lora_parameters(ADAPTER, True)
                self.factors[name] = LowRank(*(half.to(host.device).weight for half in halves))
            for name, shape in targets.items():
                if shape is not None:
                    self.factors[name] = _for_experts(shape, self.settings.rank, host.device)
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
        # A memory from 0.3.0 has no factors for experts, which as initialised change nothing.
        for name, tensor in self.state().tensors.items():
            if name in snapshot.tensors:
                tensor.detach().copy_(snapshot.tensors[name])

    @hookimpl
    def diagnostics(self) -> dict[str, Any]:
        return {"projections": list(self.factors)}


def _targets(model: Any, wanted: Sequence[str]) -> dict[str, torch.Size | None]:
    """The text model's projections. A mixture's experts are one stacked weight, with its shape."""
    decoder, head = model.get_decoder(), model.get_output_embeddings()
    prefix = next(name for name, module in model.named_modules() if module is decoder)
    found: dict[str, torch.Size | None] = {}
    for name, module in decoder.named_modules(prefix=prefix):
        if isinstance(module, nn.Linear | Conv1D) and module is not head:
            found[name] = None
        elif hasattr(module, "num_experts"):
            own = module.named_parameters(name, recurse=False)
            found |= {each: weight.shape for each, weight in own if weight.ndim == 3}
    if tuple(wanted) == (EVERY_PROJECTION,):
        return found
    found |= {name: None for name, module in model.named_modules() if module is head}
    for target in wanted:
        if not any(_is_called(name, target) for name in found):
            choices = ", ".join(dict.fromkeys(name.rpartition(".")[2] for name in found))
            raise InputError(
                f"unknown target {target!r}; choose {EVERY_PROJECTION}, or from: {choices}"
            )
    return {name: own for name, own in found.items() if any(_is_called(name, t) for t in wanted)}


def _is_called(name: str, target: str) -> bool:
    return f".{name}".endswith(f".{target}")


def _adapted_layers(model: Any, names: Sequence[str], settings: LoraSettings) -> dict[str, Any]:
    """Each adapter is built around a weightless stand-in, so a quantised layer is no different."""
    if not names:
        return {}
    sizes = (_features(model.get_submodule(name)) for name in names)
    stand_ins = nn.ModuleList(nn.Linear(*each, device="meta") for each in sizes)
    config = LoraConfig(r=settings.rank, target_modules=r"\d+")
    inject_adapter_in_model(config, stand_ins, ADAPTER)
    return dict(zip(names, stand_ins, strict=True))


def _features(module: Any) -> tuple[int, int]:
    """In, and out."""
    if isinstance(module, Conv1D):
        return module.nx, module.nf
    return module.in_features, module.out_features


def _for_experts(shape: torch.Size, rank: int, device: torch.device) -> LowRank:
    """Initialised as peft does a linear layer's."""
    experts, rows, columns = shape
    down = torch.empty(experts, rank, columns).uniform_(-(columns**-0.5), columns**-0.5)
    return LowRank(*(nn.Parameter(e.to(device)) for e in (down, torch.zeros(experts, rows, rank))))
