"""Making the caller's model read a memory in `generate` (and so `pipeline`) and `forward`.

Three methods are overridden on the model instance, and nothing else of it changes. memrig itself
runs a twin of the model, so its own passes never reach the overrides.

What a prompt site adds is given to the model alone. `generate` goes on with the caller's tokens,
so its result, lengths, streamer and stopping criteria never see the addition.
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
from memrig.errors import InputError, TooLongError
from memrig.memory import Memory
from memrig.spec.sites import LogitsSite, PromptSite, StateSite

SUPPORTED_MODES = ("greedy_search", "sample", "beam_search", "beam_sample")
_OVERRIDDEN = ("generate", "prepare_inputs_for_generation", "forward")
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


class _Override(partial[Any]):
    """Stands in for one of the model's methods. A copy of the model gets the original method."""

    original: tuple[Callable[..., Any], tuple[Any, ...]]

    def __reduce__(self) -> Any:
        return self.original


class _TrimmedLayout:
    """Drops any left padding beyond what the caller's longest row needs."""

    def __init__(self, stream: Stream, width: int) -> None:
        self._extra = width - stream.new

    def to_rows(self, packed: Tensor) -> Tensor:
        return packed[:, self._extra :]

    def from_rows(self, rows: Tensor) -> Tensor:
        return functional.pad(rows, (0, 0, self._extra, 0))


class Patch:
    """The method overrides on one model, in place from construction until `remove`."""

    @staticmethod
    def check(model: Any) -> None:
        if isinstance(vars(model).get("generate"), _Override):
            raise InputError("the model already has a memory attached; detach that first")

    def __init__(self, model: Any, memory: Memory) -> None:
        self._model, self._memory = model, memory
        self._previous = {name: vars(model)[name] for name in _OVERRIDDEN if name in vars(model)}
        self._generating = self._extended = False
        self._stream: Stream | None = None
        self._history: Tensor | None = None
        self._overrides: dict[str, Any] = {}
        handlers = self._generate, self._prepare, self._forward
        for name, handler in zip(_OVERRIDDEN, handlers, strict=True):
            # generate reads these methods' signatures.
            method = getattr(model, name)
            self._overrides[name] = override = _Override(self._route, handler, method)
            update_wrapper(override, method)
            as_is = itemgetter(0), ((method,),)
            override.original = as_is if name in self._previous else (getattr, (model, name))
        vars(model).update(self._overrides)

    def remove(self) -> None:
        if self._overrides:
            for name in self._overrides:
                del vars(self._model)[name]
            vars(self._model).update(self._previous)
            self._overrides = {}

    def _route(self, handler: Any, method: Any, /, *arguments: Any, **keywords: Any) -> Any:
        with self._memory.lock:
            return self._routed(handler, method, arguments, keywords)

    def _routed(self, handler: Any, method: Any, arguments: Any, keywords: dict[str, Any]) -> Any:
        """Falls back to the original, since a caller may still hold an override after `remove`."""
        if not (self._overrides and self._memory.gate and self._memory.sites):
            return method(*arguments, **keywords)
        if StateSite() in self._memory.sites:
            raise InputError(
                f"{self._memory.name} continues from a cache, which the model's own methods cannot "
                "follow; use the memory's ask, or set its gate to 0"
            )
        bound = inspect.signature(method).bind(*arguments, **keywords)
        kwargs = dict(zip(bound.arguments, arguments, strict=False)) | keywords
        return handler(method, kwargs)

    def _generate(self, method: Callable[..., Any], kwargs: dict[str, Any]) -> Any:
        settings = {k: v for k, v in kwargs.items() if hasattr(self._model.generation_config, k)}
        base_config = kwargs.get("generation_config")
        config = self._model._prepare_generation_config(base_config, **settings)[0]
        mode = config.get_generation_mode(kwargs.get("assistant_model")).value
        grows = PromptSite() in self._memory.sites
        # A static cache would be sized for the caller's tokens alone.
        if grows and "static" in (config.cache_implementation or ""):
            kwargs = kwargs | {"cache_implementation": "dynamic"}
        refused = {
            mode.replace("_", " "): mode not in SUPPORTED_MODES,
            "a custom_generate": kwargs.get("custom_generate"),
            "classifier-free guidance": config.guidance_scale not in (None, 1),
            "a chunked prefill": config.prefill_chunk_size,
            "a paged cache": config.cache_implementation == "paged",
            "a cache of a fixed size": grows
            and any(getattr(c, "is_compileable", 0) for c in _caches(kwargs)),
        }
        self._refuse(refused)
        self._generating = True
        try:
            return method(**kwargs | {"use_cache": True, "disable_compile": True})
        finally:
            self._generating, self._stream, self._history = False, None, None

    def _prepare(self, method: Callable[..., Any], kwargs: dict[str, Any]) -> Any:
        """`generate` passes each row's whole history here, which shows how beams were reordered."""
        if self._generating:
            tokens = kwargs["input_ids"]
            if self._stream is None or self._history is None:
                given, rows = self._rows(kwargs, in_reply=False)
                self._stream = self._memory.runner.stream(rows)
                self._extended = [row.prompt for row in given] != [row.prompt for row in rows]
            else:
                parents = _parents(self._history, tokens[:, :-1])
                self._stream.advance(parents, self._stream.tokens[:, -1])
                self._stream.tokens[:, -1] = tokens[:, -1]
            self._history = tokens.clone()
            if self._extended:
                self._check_fits(int(self._stream.token_mask.sum(1).max()))
                kwargs = kwargs | _inputs_of(self._stream, kwargs)
        return method(**kwargs)

    def _forward(self, method: Callable[..., Any], kwargs: dict[str, Any]) -> Any:
        if self._stream is None and PromptSite() in self._memory.sites:
            return self._forward_with_prompt(method, kwargs)
        stream = self._stream or self._memory.runner.stream(self._rows(kwargs, in_reply=True)[1])
        layout = _TrimmedLayout(stream, kwargs["input_ids"].shape[1])
        if LogitsSite() not in stream.sites:
            with wired(self._model, stream, lambda: layout):
                return method(**kwargs)
        scored, final = stream.scored, list[Tensor]()
        self._check_logits(kwargs, reach := scored.shape[1])
        head = self._model.get_output_embeddings()
        with (
            wired(self._model, stream, lambda: layout),
            head.register_forward_pre_hook(this_thread(lambda _, inputs: final.append(inputs[0]))),
        ):
            output = method(**kwargs)
        output.logits = output.logits.clone()
        scores = output.logits[:, -reach:]
        scores[scored] = stream.finish(scores[scored], final[0][:, -reach:][scored])
        return output

    def _forward_with_prompt(self, method: Callable[..., Any], kwargs: dict[str, Any]) -> Any:
        """Only the reply's logits change, since the records are chosen by the whole question."""
        given, rows = self._rows(kwargs, in_reply=True)
        self._check_logits(kwargs, max(len(row.reply) for row in rows))
        self._refuse(
            {name: kwargs.get(name) for name in ("output_hidden_states", "output_attentions")}
        )
        read = [row for row, plain in zip(rows, given, strict=True) if row != plain]
        self._check_fits(max((len(row.tokens) for row in read), default=0))
        output = method(**kwargs)
        output.logits = output.logits.clone()
        for row, logits in zip(read, self._memory.runner.score(read), strict=True):
            output.logits[row.index, -len(logits) :] = logits
        return output

    def _check_fits(self, length: int) -> None:
        if (context := self._memory.runner.context) and length > context:
            raise TooLongError(
                f"with what {self._memory.name} puts before the question, the text needs {length} "
                f"tokens, and the model's context holds {context}",
                length - context,
            )

    def _check_logits(self, kwargs: dict[str, Any], reach: int) -> None:
        """For a memory that changes the logits of the last `reach` positions after the pass."""
        kept = kwargs.get("logits_to_keep", 0)
        self._refuse(
            {
                "labels": kwargs.get("labels") is not None,
                "return_dict=False": kwargs.get("return_dict") is False,
                "that logits_to_keep": not isinstance(kept, int) or 0 < kept < reach,
            }
        )

    def _rows(
        self, kwargs: dict[str, Any], *, in_reply: bool
    ) -> tuple[list[Request], list[Request]]:
        """The caller's rows, and the same after the sites that are asked once.

        With `in_reply`, the tokens after the last reply header are a teacher-forced reply.
        """
        tokens, mask = kwargs.get("input_ids"), kwargs.get("attention_mask")
        self._refuse(
            {
                "inputs_embeds": tokens is None or kwargs.get("inputs_embeds") is not None,
                "a cache that is already filled": any(map(_is_filled, _caches(kwargs))),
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
            ids = tuple(row[-length:])
            turn = self._memory.host.chat.last_turn(ids)
            start = (in_reply and turn.reply_start) or length
            reply = *ids[start:], 0  # the last is never fed
            rows.append(Request(index, turn.text, ids[:start], reply))
        runner = self._memory.runner
        return rows, runner.routed(runner.prompted(rows))

    def _refuse(self, causes: dict[str, Any]) -> None:
        for cause, holds in causes.items():
            if holds:
                raise InputError(f"a memory ({self._memory.name}) cannot follow {cause}")


def _inputs_of(stream: Stream, kwargs: dict[str, Any]) -> dict[str, Any]:
    """What `prepare_inputs_for_generation` takes, for the stream's tokens."""
    mask = stream.token_mask.long()
    inputs = {
        "input_ids": stream.tokens,
        "attention_mask": mask,
        "next_sequence_length": stream.new,
    }
    optional = {"position_ids": (mask.cumsum(1) - 1).clamp(min=0), "token_type_ids": 0 * mask}
    return inputs | {name: x for name, x in optional.items() if kwargs.get(name) is not None}


def _caches(kwargs: dict[str, Any]) -> list[Any]:
    return [kwargs[name] for name in _CACHE_NAMES if kwargs.get(name) is not None]


def _is_filled(cache: Any) -> bool:
    recurrent = cache.layers and all(cache.is_linear)
    return bool(cache.has_previous_state() if recurrent else cache.get_seq_length())


def _parents(before: Tensor, now: Tensor) -> Sequence[int]:
    """For each row, the index of a previous row with its history. Any will do: carries match."""
    if torch.equal(before, now):
        return range(len(now))
    places = {tuple(row): index for index, row in enumerate(before.tolist())}
    return [places[tuple(row)] for row in now.tolist()]
