"""A memory under the caller's own model: its `generate`, and so `pipeline`, and its forward pass.

Three methods are shadowed on the model object, and nothing else of it changes. memrig itself
works on a twin, so its own passes never meet them.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import partial, update_wrapper
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from transformers import GenerationMixin

from memrig.engine.stream import Request, Stream
from memrig.engine.wiring import this_thread, wired
from memrig.errors import InputError
from memrig.memory import Memory
from memrig.spec.sites import LogitsSite, extends_prompt

FOLLOWED = ("greedy_search", "sample", "beam_search", "beam_sample")
_SHADOWED = ("generate", "prepare_inputs_for_generation", "forward")
_CACHE_NAMES = ("cache", "past_key_values", "cache_params")


def causal_model(model: Any) -> Any:
    """The transformers model that does the work. A PeftModel's has the adapters inside it."""
    if hasattr(model, "get_base_model"):
        if model.active_peft_config.is_prompt_learning:
            raise InputError("a memory cannot follow a PeftModel that learns a prompt or a prefix")
        model = model.get_base_model()
    if not isinstance(model, GenerationMixin) or vars(model)["config"].is_encoder_decoder:
        raise InputError(f"{type(model).__name__} is not a causal model from transformers")
    return model


class _Shadow(partial[Any]):
    """Stands in for one of the model's methods. A copy of the model gets the method itself."""

    original: tuple[Callable[..., Any], tuple[Any, ...]]

    def __reduce__(self) -> Any:
        return self.original


class _Trimmed:
    """The caller's rows may have more padding on the left than the longest needs."""

    def __init__(self, stream: Stream, width: int) -> None:
        self._extra = width - stream.new

    def to_rows(self, packed: Tensor) -> Tensor:
        return packed[:, self._extra :]

    def from_rows(self, rows: Tensor) -> Tensor:
        return functional.pad(rows, (0, 0, self._extra, 0))


class Patch:
    """The shadows on one model, from building it until `remove`."""

    @staticmethod
    def check(model: Any) -> None:
        if isinstance(vars(model).get("generate"), _Shadow):
            raise InputError("the model already has a memory attached; detach that first")

    def __init__(self, model: Any, memory: Memory) -> None:
        self._model, self._memory = model, memory
        self._found = {name: vars(model)[name] for name in _SHADOWED if name in vars(model)}
        self._generating = False
        self._stream: Stream | None = None
        self._history: Tensor | None = None
        self._ours: dict[str, Any] = {}
        handlers = self._generate, self._prepare, self._forward
        for name, handler in zip(_SHADOWED, handlers, strict=True):
            # generate reads these methods' signatures.
            own = getattr(model, name)
            self._ours[name] = shadow = _Shadow(self._route, handler, own)
            update_wrapper(shadow, own)
            found = itemgetter(0), ((own,),)
            shadow.original = found if name in self._found else (getattr, (model, name))
        vars(model).update(self._ours)

    def remove(self) -> None:
        if self._ours:
            for name in self._ours:
                del vars(self._model)[name]
            vars(self._model).update(self._found)
            self._ours = {}

    def _route(self, handler: Any, own: Any, /, *arguments: Any, **keywords: Any) -> Any:
        with self._memory.lock:
            return self._routed(handler, own, arguments, keywords)

    def _routed(self, handler: Any, own: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        """Someone may still hold one of these methods after the memory has gone."""
        if not (self._ours and self._memory.gate and self._memory.sites):
            return own(*arguments, **keywords)
        if extends_prompt(self._memory.sites):
            raise InputError(
                f"{self._memory.name} adds to the prompt, which the model's own methods cannot "
                "follow; use the memory's ask, or set its gate to 0"
            )
        bound = inspect.signature(own).bind(*arguments, **keywords)
        given = dict(zip(bound.arguments, arguments, strict=False)) | keywords
        return handler(own, given)

    def _generate(self, own: Callable[..., Any], given: dict[str, Any]) -> Any:
        settings = {k: v for k, v in given.items() if hasattr(self._model.generation_config, k)}
        config = self._model._prepare_generation_config(given.get("generation_config"), **settings)[
            0
        ]
        mode = config.get_generation_mode(given.get("assistant_model")).value
        refused = {
            mode.replace("_", " "): mode not in FOLLOWED,
            "a custom_generate": given.get("custom_generate"),
            "classifier-free guidance": config.guidance_scale not in (None, 1),
            "a chunked prefill": config.prefill_chunk_size,
            "a paged cache": config.cache_implementation == "paged",
        }
        self._refuse(refused)
        self._generating = True
        try:
            return own(**given | {"use_cache": True, "disable_compile": True})
        finally:
            self._generating, self._stream, self._history = False, None, None

    def _prepare(self, own: Callable[..., Any], given: dict[str, Any]) -> Any:
        """This is where `generate` shows each row's whole history, and so how beams have moved."""
        if self._generating:
            tokens = given["input_ids"]
            if self._stream is None or self._history is None:
                self._stream = self._opened(given, in_reply=False)
            else:
                parents = _parents(self._history, tokens[:, :-1])
                self._stream.advance(parents, self._stream.tokens[:, -1])
                self._stream.tokens[:, -1] = tokens[:, -1]
            self._history = tokens.clone()
        return own(**given)

    def _forward(self, own: Callable[..., Any], given: dict[str, Any]) -> Any:
        stream = self._stream or self._opened(given, in_reply=True)
        layout = _Trimmed(stream, given["input_ids"].shape[1])
        if LogitsSite() not in stream.sites:
            with wired(self._model, stream, lambda: layout):
                return own(**given)
        scored, final = stream.scored, list[Tensor]()
        kept, reach = given.get("logits_to_keep", 0), scored.shape[1]
        self._refuse(
            {
                "labels": given.get("labels") is not None,
                "return_dict=False": given.get("return_dict") is False,
                "that logits_to_keep": not isinstance(kept, int) or 0 < kept < reach,
            }
        )
        head = self._model.get_output_embeddings()
        with (
            wired(self._model, stream, lambda: layout),
            head.register_forward_pre_hook(this_thread(lambda _, inputs: final.append(inputs[0]))),
        ):
            output = own(**given)
        output.logits = output.logits.clone()
        scores = output.logits[:, -reach:]
        scores[scored] = stream.finish(scores[scored], final[0][:, -reach:][scored])
        return output

    def _opened(self, given: dict[str, Any], *, in_reply: bool) -> Stream:
        """With `in_reply`, what follows the format's last opening of a reply is a forced reply."""
        tokens, mask = given.get("input_ids"), given.get("attention_mask")
        caches = [given[name] for name in _CACHE_NAMES if given.get(name) is not None]
        self._refuse(
            {
                "inputs_embeds": tokens is None or given.get("inputs_embeds") is not None,
                "a cache that is already filled": any(map(_is_filled, caches)),
                "a mask that is not [rows, tokens]": mask is not None and mask.ndim != 2,
            }
        )
        assert tokens is not None
        mask = torch.ones_like(tokens) if mask is None else mask.long()
        left = bool((mask.diff() >= 0).all() and mask[:, -1].all())
        self._refuse({"padding on the right; set the tokenizer's padding_side to left": not left})
        rows = []
        for index, (row, length) in enumerate(
            zip(tokens.tolist(), mask.sum(1).tolist(), strict=True)
        ):
            own = tuple(row[-length:])
            start = (in_reply and self._memory.host.chat.last_turn(own).reply_start) or length
            rows.append(Request(index, "", own[:start], (*own[start:], 0)))  # the last is never fed
        return self._memory.runner.stream(rows)

    def _refuse(self, causes: dict[str, Any]) -> None:
        for cause, holds in causes.items():
            if holds:
                raise InputError(f"a memory ({self._memory.name}) cannot follow {cause}")


def _is_filled(cache: Any) -> bool:
    recurrent = cache.layers and all(cache.is_linear)
    return bool(cache.has_previous_state() if recurrent else cache.get_seq_length())


def _parents(before: Tensor, now: Tensor) -> Sequence[int]:
    """For each row, one that had its history. Rows with equal histories have equal carries."""
    if torch.equal(before, now):
        return range(len(now))
    places = {tuple(row): index for index, row in enumerate(before.tolist())}
    return [places[tuple(row)] for row in now.tolist()]
