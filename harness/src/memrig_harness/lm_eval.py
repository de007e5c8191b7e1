"""A model with a memory, wrapped for lm-evaluation-harness. It needs the `lm-eval` extra.

A task's context is the user's turn, in the format that memrig always uses, so every site applies.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from attrs import evolve
from lm_eval.api.model import LM
from lm_eval.models.utils import normalize_gen_kwargs
from lm_eval.utils import get_rolling_token_windows, make_disjoint_window
from torch import Tensor
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from memrig import Attached, Chat, Example, InputError, Memory
from memrig.engine.chat import until
from memrig.engine.decoding import Sampler, add_gumbel_noise
from memrig.engine.runner import Runner
from memrig.errors import TooLongError
from memrig.spec.sites import extends_prompt
from memrig_harness.measure.likelihood import likelihoods
from memrig_harness.measure.scoring import final_answer

LONGEST_WINDOW = 2048
_WARPERS: dict[str, Callable[[Any], Any]] = {
    "temperature": lambda value: TemperatureLogitsWarper(float(value)),
    "top_k": TopKLogitsWarper,
    "top_p": TopPLogitsWarper,
}
_SUPPORTED = {"until", "max_gen_toks", "do_sample", *_WARPERS}
_WITHOUT_EFFECT = {"num_beams": 1, "repetition_penalty": 1, "min_p": 0}


class MemoryLM(LM):  # type: ignore[misc]
    """Scores at the memory's current gate, so a gate of 0 gives the baseline.

    `max_length` is a perplexity task's window, in tokens. By default it is the model's context, or
    half of that for a memory that puts text or a cache before it, and at most 2,048.
    """

    def __init__(self, memory: Memory | Attached, *, max_length: int | None = None) -> None:
        super().__init__()
        if max_length is not None and max_length < 1:
            raise InputError(f"max_length must be at least 1, not {max_length}")
        self.max_length = max_length
        self.memory = memory.memory if isinstance(memory, Attached) else memory
        if self.memory.plugin.uses_gold:
            raise InputError(f"{self.memory.name} must be told which records answer a question")

    def loglikelihood(self, requests: Sequence[Any]) -> list[tuple[float, bool]]:
        scored: dict[int, tuple[Tensor, bool]] = {}
        for runner, questions in self._by_format([r.args[0].rstrip() for r in requests]):
            examples = []
            for index, question in questions.items():
                context, reply = requests[index].args
                if self._is_formatted(stripped := context.rstrip()):
                    reply = context.removeprefix(stripped) + reply
                else:  # the format supplies whatever separates a reply from its prompt
                    reply = reply.lstrip()
                truncated = self._truncated(question, partial(runner.rows, replies=[reply]))
                examples.append(Example(truncated, reply))
            scored |= zip(questions, likelihoods(runner, examples), strict=True)
        return [(scored[n][0].sum().item(), scored[n][1]) for n in range(len(requests))]

    def loglikelihood_rolling(self, requests: Sequence[Any]) -> list[float]:
        """A document is plain text, in lm-eval's own windows."""
        tokenizer = self.memory.host.chat.tokenizer
        runner = evolve(self.memory.runner, chat=Chat(tokenizer, raw=True))
        room = (runner.context or 2 * LONGEST_WINDOW) // (1 + extends_prompt(self.memory.sites))
        size = self.max_length or min(room, LONGEST_WINDOW)
        start = runner.chat.end if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        totals = []
        for request in requests:
            tokens = runner.chat.literal(request.args[0])
            windows = map(make_disjoint_window, get_rolling_token_windows(tokens, start, size, 1))
            totals.append(sum((_likelihood(runner, *window) for window in windows), start=0.0))
        return totals

    def generate_until(self, requests: Sequence[Any]) -> list[str]:
        by_options = defaultdict(list)
        for index, request in enumerate(requests):
            by_options[json.dumps(request.args[1], sort_keys=True)].append(index)
        texts: dict[int, str] = {}
        for options, indices in by_options.items():
            contexts = [requests[index].args[0] for index in indices]
            replies = self._generate(contexts, normalize_gen_kwargs(json.loads(options)))
            texts |= zip(indices, replies, strict=True)
        return [texts[index] for index in range(len(requests))]

    def _generate(self, contexts: Sequence[str], options: Mapping[str, Any]) -> list[str]:
        for name in options.keys() - _SUPPORTED:
            if options[name] not in (None, _WITHOUT_EFFECT.get(name)):
                raise InputError(f"memrig cannot follow the generation argument {name!r}")
        cap, stops = options["max_gen_toks"], [stop for stop in options["until"] if stop]
        texts: dict[int, str] = {}
        for runner, questions in self._by_format(contexts):
            chat = runner.chat
            asked = [self._truncated(q, partial(runner.rows, room=cap)) for q in questions.values()]
            # A chat model may open with a blank line or a reasoning trace before its answer.
            early = () if chat.templated else stops
            replies = runner.generate(asked, cap, sampler=_sampler(options), stop_texts=early)
            for index, reply in zip(questions, replies, strict=True):
                text = chat.split(reply.tokens)[1].removeprefix(chat.frame.lead)
                texts[index] = until(final_answer(text) if chat.templated else text, stops)
        return [texts[index] for index in range(len(contexts))]

    def _is_formatted(self, context: str) -> bool:
        chat = self.memory.host.chat
        return not chat.templated and context.endswith(chat.frame.tail)

    def _by_format(self, contexts: Sequence[str]) -> Iterator[tuple[Runner, dict[int, str]]]:
        """Runners, each with its questions by index. A formatted context is not formatted again."""
        runner, chat = self.memory.runner, self.memory.host.chat
        adds_text = extends_prompt(runner.sites)
        groups: dict[str | None, dict[int, str]] = defaultdict(dict)
        for index, context in enumerate(contexts):
            if not self._is_formatted(context):
                groups[None][index] = context
                continue
            head = chat.frame.head if adds_text and context.startswith(chat.frame.head) else ""
            groups[head][index] = context.removeprefix(head).removesuffix(chat.frame.tail)
        for opening, questions in groups.items():
            parts = {} if opening is None else {"head": opening, "lead": ""}
            yield evolve(runner, chat=chat.reframed(**parts)), questions

    def _truncated(self, question: str, check: Callable[..., object]) -> str:
        """Cut from the left until the model's context holds it."""
        while True:
            try:
                check([question])
            except TooLongError as error:
                spans = self.memory.host.chat.tokenizer(
                    question, add_special_tokens=False, return_offsets_mapping=True
                ).offset_mapping
                if error.excess >= len(spans):
                    raise
                question = question[max(spans[error.excess][0], 1) :]
            else:
                return question


def _likelihood(runner: Runner, context: Sequence[int], scored: Sequence[int]) -> float:
    """A prompt or state site is addressed by the context alone, never by what is to be scored."""
    chat = runner.chat
    text = chat.tokenizer.decode(context, skip_special_tokens=True)
    (row,) = runner.rows([text], room=len(scored) - 1)
    if not row.state and list(row.prompt) == chat.prompt(text):  # it added nothing
        row = evolve(row, prompt=tuple(context))
    (logits,) = runner.score([evolve(row, reply=tuple(scored))])
    targets = torch.tensor(scored, device=logits.device)
    return -torch.nn.functional.cross_entropy(logits.float(), targets, reduction="sum").item()


def _sampler(options: Mapping[str, Any]) -> Sampler | None:
    if not options["do_sample"] or options.get("temperature", 1) == 0:
        return None
    warpers = [
        make(options[name]) for name, make in _WARPERS.items() if (options.get(name) or 0) > 0
    ]

    def sample(scores: Tensor) -> Tensor:
        for warper in warpers:
            scores = warper(None, scores)
        return add_gumbel_noise(scores, torch.default_generator)  # which lm-eval seeds

    return sample
