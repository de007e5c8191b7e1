"""The host: a frozen Hugging Face model, with what mechanisms need to know about it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import torch
import xxhash
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from memrig.engine import layers
from memrig.engine.batching import batch_tokens
from memrig.engine.chat import Chat
from memrig.engine.path import Activation, Path
from memrig.engine.plain import PlainPath
from memrig.engine.runner import Runner
from memrig.engine.stream import Request
from memrig.engine.support import fastest_path
from memrig.engine.twin import lock_of
from memrig.errors import InputError, MechanismError, unknown
from memrig.spec.records import Example
from memrig.spec.sites import (
    LayerSite,
    ProjectionSite,
    ResidualSite,
    RouterSite,
    Site,
    WeightsSite,
    extends_prompt,
    router_of,
)
from memrig.spec.tokens import Tokens
from memrig.storage.memory_file import hash_tensors

FORMATS = ("chat", "raw")


class Host:
    """A frozen model and its chat format, for memories to attach to.

    Args:
        model: A transformers causal language model. It is frozen and put in evaluation mode, and
            its weights must not change afterwards.
        tokenizer: Its tokenizer.
        tuned: Use the tuned path, which computes shared prefixes once, if it supports the model.
        batch_size: The most questions in one batch. There are fewer where memory is short.
        bfloat16_training: Train through a float32 model with its products in bfloat16. By default
            only where the processor has instructions for that. Replies never use them.
        format: "chat" puts a question in the model's template. "raw" continues it as plain text.

    Example:
        >>> Host(model, tokenizer).hidden(["Who?", "Where?"], layer=1).shape
        torch.Size([2, 32])
    """

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        *,
        tuned: bool = True,
        batch_size: int = 128,
        bfloat16_training: bool | None = None,
        format: str = "chat",
    ) -> None:
        if format not in FORMATS:
            raise unknown("format", format, FORMATS)
        _check_placement(model)
        self.lock = lock_of(model)
        self.model = model.eval().requires_grad_(False)
        self.config = model.config.get_text_config()
        self.device: torch.device = model.device
        self.dtype: torch.dtype = model.dtype
        self.hidden_size: int = self.config.hidden_size
        self.depth: int = self.config.num_hidden_layers
        self.batch_size, self.batch_tokens = batch_size, batch_tokens(model)
        ends = model.generation_config.eos_token_id
        ends = [ends] if isinstance(ends, int) else ends or ()
        self.chat = Chat(tokenizer, ends, raw=format == "raw")
        self.plain: Path = PlainPath(model)
        self.path: Path = self.plain
        if tuned:
            self.path = fastest_path(model, self.plain, self.tolerance, bfloat16_training)
        if bfloat16_training and not self.path.bfloat16_training:
            raise InputError(
                "bfloat16_training needs a float32 model on the tuned path, on an x86 processor"
            )

    def bare(self, path: Path | None = None) -> Runner:
        """The model with no memory."""
        return Runner(self.chat, path or self.path, self.batch_size, self.batch_tokens)

    def check_fits(self, questions: Sequence[str], reply_tokens: int) -> None:
        """Raise a `TooLongError` if the model's context cannot hold a question and its reply."""
        self.bare().rows(questions, room=reply_tokens)

    def hidden(self, questions: Sequence[str], layer: int) -> Tensor:
        """[N, D] the bare model's state after `layer`, at each question's last prompt token."""
        return torch.stack([states[-1].clone() for _, states in self.states(questions, layer)])

    def states(
        self, questions: Sequence[str], layer: int
    ) -> Iterator[tuple[tuple[int, ...], Tensor]]:
        """Each prompt's tokens, and the bare model's [T, D] states after `layer`, in order."""
        self.check_sites([ResidualSite(layer)])
        runner = self.bare()
        rows = runner.rows(questions)
        states = runner.activations(rows, [ResidualSite(layer)])
        return ((row.prompt, a.output) for row, (a,) in zip(rows, states, strict=True))

    def activations(
        self, texts: Sequence[Example | str | Tokens], sites: Sequence[LayerSite | str]
    ) -> Iterator[list[Activation]]:
        """For each text in turn, the bare model's [T, size] `input` and `output` at each site.

        Args:
            texts: As `chat.tokens` takes them. The last token of a reply is never run.
            sites: Sites in the layers, or the full names of any modules.
        """
        return self.bare().activations(self.requests(texts, sites), sites)

    def requests(
        self, texts: Sequence[Example | str | Tokens], sites: Sequence[LayerSite | str] = ()
    ) -> list[Request]:
        """The texts as rows, once they and the sites are checked."""
        if isinstance(texts, str):
            raise InputError("give a list of texts, not one string")
        self.check_sites([site for site in set(sites) if not isinstance(site, str)])
        return self.bare().requests([self.chat.tokens(text) for text in texts])

    def projection(self, site: ProjectionSite) -> layers.Projection:
        """The projection's full name in this model, and its numbers of inputs and outputs."""
        self.check_sites([site])
        return layers.projection(self.model, site)

    @property
    def tolerance(self) -> float:
        """How far rounding may move a logit between paths or layouts, relative to the largest."""
        return 1e-4 if torch.finfo(self.dtype).bits >= 32 else 16 * torch.finfo(self.dtype).eps

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 of the weights, taken at first use.

        The configuration is left out: transformers rewrites it between versions, and a saved
        memory must still load.
        """
        return hash_tensors(_weights(self.model))

    def checksum(self) -> str:
        """A far quicker hash of the weights as they are now, to notice any change."""
        return hash_tensors(_weights(self.model), algorithm=xxhash.xxh3_128)

    def dtype_of(self, fingerprint: str) -> str | None:
        """The dtype in which these weights would have that fingerprint, if there is one."""
        for name in ("float32", "bfloat16", "float16"):
            if hash_tensors(_weights(self.model), dtype=getattr(torch, name)) == fingerprint:
                return name
        return None

    def owns(self, tensors: Iterable[Tensor]) -> bool:
        """Whether any of these shares its storage with a weight of the model."""
        pointers = {weight.untyped_storage().data_ptr() for weight in self.model.parameters()}
        return any(tensor.untyped_storage().data_ptr() in pointers for tensor in tensors)

    def check_sites(self, sites: Sequence[Site]) -> None:
        if not isinstance(sites, Sequence) or not all(isinstance(site, Site) for site in sites):
            raise MechanismError(f"attach must return a list of memrig sites, not {sites!r}")
        if len({str(site) for site in sites}) < len(sites):
            raise MechanismError("attach must declare each site once")
        if router_of(sites) and extends_prompt(sites):
            raise MechanismError("a router sees the bare prompt, so no site may add to it")
        for site in sites:
            if isinstance(site, RouterSite):
                if not isinstance(site.source, LayerSite):
                    raise MechanismError("a router's source must be a site in the model's layers")
                self.check_sites([site.source])
            elif isinstance(site, LayerSite):
                if not 0 <= site.layer < self.depth:
                    raise unknown("layer", site.layer, [f"0 to {self.depth - 1}"])
                layers.module_at(self.model, site)
            elif isinstance(site, WeightsSite):
                modules = dict(self.model.named_modules())
                weights = dict(self.model.named_parameters())
                for name in site.modules:
                    stacked = name in weights and weights[name].ndim == 3
                    if not (stacked or isinstance(modules.get(name), nn.Linear | Conv1D)):
                        raise InputError(f"{name!r} is not a linear projection of this model")


def _weights(model: Any) -> dict[str, Tensor]:
    """Its state dict, unless asking for that would unpack four-bit weights, which alters them."""
    states = (getattr(weight, "quant_state", None) for weight in model.parameters())
    if any(getattr(state, "packing_format_for_cpu", False) for state in states):
        weights = dict(model.named_parameters())
        scales = {n: w.quant_state.absmax for n, w in weights.items() if hasattr(w, "quant_state")}
        return {name: weight.data for name, weight in weights.items()} | {
            f"{name}.absmax": scale for name, scale in scales.items()
        }
    return dict(model.state_dict())


def _check_placement(model: Any) -> None:
    if offloaded := [name for name, weight in model.named_parameters() if weight.is_meta]:
        raise InputError(
            f"the model is offloaded ({offloaded[0]} is not in memory); load it whole, with a "
            "device_map that has no offloading"
        )
    first, *others = dict.fromkeys(weight.device for weight in model.parameters())
    if others:
        raise InputError(
            f"the model is split between {first} and {others[0]}; load it on one device, as with "
            f'device_map="{first}"'
        )
    if first.type not in ("cpu", "cuda"):
        raise InputError(f'memrig runs on cpu and cuda, not {first.type}; use model.to("cpu")')
