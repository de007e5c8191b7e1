"""Fine-tuning as a memory.

peft builds and initialises the adapters, around placeholder layers without weights. So the model
is never modified: the host applies the factors.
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
    anchor: float | None = setting(None, "Weight of a KL term on generic prompts", ge(0))


class Lora(Plugin):
    """Low-rank adapters from peft, trained on the records' examples."""

    Settings = LoraSettings
    settings: LoraSettings
    lists = "in one write"
    given = ("examples",)
    presets = {  # noqa: RUF012
        **{f"rank{rank}": {"settings": {"rank": rank}} for rank in (4, 8, 16)},
        "anchored": {"settings": {"anchor": 1.0}},
    }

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
                    self.factors[name] = _expert_factors(shape, self.settings.rank, host.device)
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
            anchor=self.settings.anchor,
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
        # A memory saved by 0.3.0 lacks the experts' factors. Their initial values have no effect.
        for name, tensor in self.state().tensors.items():
            if name in snapshot.tensors:
                tensor.detach().copy_(snapshot.tensors[name])

    @hookimpl
    def diagnostics(self) -> dict[str, Any]:
        return {"projections": list(self.factors)}


def _targets(model: Any, wanted: Sequence[str]) -> dict[str, torch.Size | None]:
    """The text model's projections. The value is a shape for stacked MoE experts, else None."""
    decoder, head = model.get_decoder(), model.get_output_embeddings()
    prefix = next(name for name, module in model.named_modules() if module is decoder)
    shapes: dict[str, torch.Size | None] = {}
    for name, module in decoder.named_modules(prefix=prefix):
        if isinstance(module, nn.Linear | Conv1D) and module is not head:
            shapes[name] = None
        elif hasattr(module, "num_experts"):
            weights = module.named_parameters(name, recurse=False)
            shapes |= {path: weight.shape for path, weight in weights if weight.ndim == 3}
    if tuple(wanted) == (EVERY_PROJECTION,):
        return shapes
    shapes |= {name: None for name, module in model.named_modules() if module is head}
    for target in wanted:
        if not any(_matches(name, target) for name in shapes):
            choices = ", ".join(dict.fromkeys(name.rpartition(".")[2] for name in shapes))
            raise InputError(
                f"unknown target {target!r}; choose {EVERY_PROJECTION}, or from: {choices}"
            )
    return {name: shape for name, shape in shapes.items() if any(_matches(name, t) for t in wanted)}


def _matches(name: str, target: str) -> bool:
    return f".{name}".endswith(f".{target}")


def _adapted_layers(model: Any, names: Sequence[str], settings: LoraSettings) -> dict[str, Any]:
    """Adapters are built around weightless placeholders, so quantised layers work too."""
    if not names:
        return {}
    sizes = (_features(model.get_submodule(name)) for name in names)
    placeholders = nn.ModuleList(nn.Linear(*size, device="meta") for size in sizes)
    config = LoraConfig(r=settings.rank, target_modules=r"\d+")
    inject_adapter_in_model(config, placeholders, ADAPTER)
    return dict(zip(names, placeholders, strict=True))


def _features(module: Any) -> tuple[int, int]:
    """The input and output sizes."""
    if isinstance(module, Conv1D):
        return module.nx, module.nf
    return module.in_features, module.out_features


def _expert_factors(shape: torch.Size, rank: int, device: torch.device) -> LowRank:
    """Initialised the way peft initialises a linear layer's factors."""
    experts, rows, columns = shape
    down = torch.empty(experts, rank, columns).uniform_(-(columns**-0.5), columns**-0.5)
    return LowRank(*(nn.Parameter(f.to(device)) for f in (down, torch.zeros(experts, rows, rank))))
