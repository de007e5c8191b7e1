"""A model with a memory, as lm-evaluation-harness sees one. It needs the `lm-eval` extra.

A task's context is the user's turn, in the format that memrig always uses, so every site applies.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from lm_eval.api.model import LM
from lm_eval.models.utils import normalize_gen_kwargs
from torch import Tensor
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from memrig import Attached, Example, InputError, Memory
from memrig.chat import until
from memrig.engine.decoding import Sampler, jittered
from memrig.errors import TooLongError
from memrig_harness.likelihood import likelihoods
from memrig_harness.scoring import final_answer

_WARPERS: dict[str, Callable[[Any], Any]] = {
    "temperature": lambda value: TemperatureLogitsWarper(float(value)),
    "top_k": TopKLogitsWarper,
    "top_p": TopPLogitsWarper,
}
_FOLLOWED = {"until", "max_gen_toks", "do_sample", *_WARPERS}
_WITHOUT_EFFECT = {"num_beams": 1, "repetition_penalty": 1, "min_p": 0}


class MemoryLM(LM):  # type: ignore[misc]
    """It is scored at the memory's present gate, so 0 gives the baseline."""

    def __init__(self, memory: Memory | Attached) -> None:
        super().__init__()
        self.memory = memory.memory if isinstance(memory, Attached) else memory
        if self.memory.plugin.uses_gold:
            raise InputError(f"{self.memory.name} must be told which records answer a question")

    def loglikelihood(self, requests: Sequence[Any]) -> list[tuple[float, bool]]:
        # The format supplies whatever separates a reply from its prompt.
        runner, replies = self.memory.runner, [each.args[1].lstrip() for each in requests]
        questions = [
            self._fitted(
                self._question(each.args[0].rstrip()), lambda q, r=reply: runner.rows([q], [r])
            )
            for each, reply in zip(requests, replies, strict=True)
        ]
        scored = likelihoods(runner, [*map(Example, questions, replies)])
        return [(each.sum().item(), greedy) for each, greedy in scored]

    def loglikelihood_rolling(self, requests: Sequence[Any]) -> list[float]:
        raise InputError("a memory is read for a question, so it cannot score a perplexity task")

    def generate_until(self, requests: Sequence[Any]) -> list[str]:
        alike = defaultdict(list)
        for index, each in enumerate(requests):
            alike[json.dumps(each.args[1], sort_keys=True)].append(index)
        texts: dict[int, str] = {}
        for options, indices in alike.items():
            contexts = [requests[index].args[0] for index in indices]
            found = self._generate(contexts, normalize_gen_kwargs(json.loads(options)))
            texts |= zip(indices, found, strict=True)
        return [texts[index] for index in range(len(requests))]

    def _generate(self, contexts: Sequence[str], options: Mapping[str, Any]) -> list[str]:
        for name in options.keys() - _FOLLOWED:
            if options[name] not in (None, _WITHOUT_EFFECT.get(name)):
                raise InputError(f"memrig cannot follow the generation argument {name!r}")
        runner, cap = self.memory.runner, options["max_gen_toks"]
        stops = [each for each in options["until"] if each]
        questions = [
            self._fitted(self._question(each), lambda q: runner.rows([q], room=cap))
            for each in contexts
        ]
        # A chat model may open with a blank line, or with a trace, that is no part of its answer.
        early = () if runner.chat.templated else stops
        replies = runner.generate(questions, cap, sampler=_sampler(options), stop_texts=early)
        texts = []
        for context, reply in zip(contexts, replies, strict=True):
            text = runner.chat.split(reply.tokens)[1]
            if runner.chat.templated:
                text = final_answer(text)
            elif self._question(context) == context:  # the space after "Answer:" is the format's
                text = text.removeprefix(" ")
            texts.append(until(text, stops))
        return texts

    def _question(self, context: str) -> str:
        """A context that is in a base model's format already is not put in it twice."""
        chat = self.memory.host.chat
        head, tail = chat.frame.head, chat.frame.tail
        framed = not chat.templated and context.startswith(head) and context.endswith(tail)
        return context[len(head) : -len(tail)] if framed else context

    def _fitted(self, question: str, check: Callable[..., object]) -> str:
        """Cut from the left until the model's context holds it."""
        while True:
            try:
                check(question)
            except TooLongError as error:
                spans = self.memory.host.chat.tokenizer(
                    question, add_special_tokens=False, return_offsets_mapping=True
                ).offset_mapping
                if error.excess >= len(spans):
                    raise
                question = question[max(spans[error.excess][0], 1) :]
            else:
                return question


def _sampler(options: Mapping[str, Any]) -> Sampler | None:
    if not options["do_sample"] or options.get("temperature", 1) == 0:
        return None
    warpers = [make(options[name]) for name, make in _WARPERS.items() if options.get(name, 0) > 0]

    def sample(scores: Tensor) -> Tensor:
        for warper in warpers:
            scores = warper(None, scores)
        return jittered(scores, torch.default_generator)  # which lm-eval seeds

    return sample
