"""A model with a memory, as lm-evaluation-harness sees one. It needs the `lm-eval` extra.

A task's context is the user's turn, in the format that memrig always uses, so every site applies.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from lm_eval.api.model import LM

from memrig import Attached, Example, InputError, Memory
from memrig_harness.likelihood import likelihoods
from memrig_harness.scoring import final_answer

REPLY_TOKENS = 256
"""Where a task sets no cap. It is lm-evaluation-harness's own default."""


class MemoryLM(LM):  # type: ignore[misc]
    """It is scored at the memory's present gate, so 0 gives the baseline."""

    def __init__(self, memory: Memory | Attached) -> None:
        super().__init__()
        self.memory = memory.memory if isinstance(memory, Attached) else memory
        if self.memory.plugin.uses_gold:
            raise InputError(f"{self.memory.name} must be told which records answer a question")

    def loglikelihood(self, requests: Sequence[Any]) -> list[tuple[float, bool]]:
        # The format supplies whatever separates a reply from its prompt.
        examples = [Example(each.args[0].rstrip(), each.args[1].lstrip()) for each in requests]
        scored = likelihoods(self.memory.runner, examples)
        return [(each.sum().item(), greedy) for each, greedy in scored]

    def loglikelihood_rolling(self, requests: Sequence[Any]) -> list[float]:
        raise InputError("a memory is read for a question, so it cannot score a perplexity task")

    def generate_until(self, requests: Sequence[Any]) -> list[str]:
        by_cap = defaultdict(list)
        for index, (_, options) in enumerate(each.args for each in requests):
            if options.get("do_sample"):
                raise InputError("memrig decodes greedily; set the task's do_sample to false")
            cap = options.get("max_gen_toks", options.get("max_new_tokens", REPLY_TOKENS))
            by_cap[cap].append(index)
        texts = {}
        for cap, indices in by_cap.items():
            questions = [requests[index].args[0] for index in indices]
            replies = self.memory.generate(questions, max_new_tokens=cap)
            for index, reply in zip(indices, replies, strict=True):
                # A stop string inside a thinking trace must not end the reply.
                texts[index] = _until(
                    final_answer(reply.text), requests[index].args[1].get("until")
                )
        return [texts[index] for index in range(len(requests))]


def _until(text: str, stops: str | Sequence[str] | None) -> str:
    found = [
        text.find(stop) for stop in ([stops] if isinstance(stops, str) else stops or ()) if stop
    ]
    return text[: min((place for place in found if place >= 0), default=len(text))]
