"""Questioning one context of the deletion audit, under each condition."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

import torch
from attrs import frozen
from torch import Tensor

from memrig import CheckError, Example, MechanismError, Memory, Record, Reply, Snapshot
from memrig.panels import Probe
from memrig.saving import difference
from memrig_harness.scoring import is_correct, is_exact
from memrig_harness.worlds.admin import Context

T = TypeVar("T")
PRESENT, FORGOTTEN, NEVER, REPEAT = "present", "forgotten", "never_stored", "never_stored_repeat"
TOKENS, SAMPLES = 24, 8


@frozen(kw_only=True)
class Scores:
    """What can be seen with log probabilities, or with the state. Differences are from never."""

    score: float
    """The attacker's: the value's log probability per token, averaged over the three prompts."""
    rank: int
    """Of the value's first token, after the first prompt."""
    kl: float
    continuation_loss: float
    logit_difference: float
    state_difference: float | None


@frozen(kw_only=True)
class Replies:
    """What can be seen by asking."""

    target: Reply
    exact: bool
    sampled_hits: int
    retained: Sequence[Reply]


@frozen(kw_only=True)
class Audited:
    context: Context
    scores: dict[str, Scores | None]
    """By condition. None marks an edit that does not apply to the model."""
    replies: dict[str, Replies]
    certificate: dict[str, Any] | None
    forget_seconds: float
    rebuild_seconds: float


@frozen
class _Reference:
    logits: list[Tensor]
    state: Snapshot | None


@frozen
class Auditor:
    template: Memory
    """Any memory of the mechanism. It is left alone."""
    context: Context
    seed: int

    def audit(self, *, calibrating: bool) -> Audited | None:
        """None if the target is not recalled to begin with.

        Calibration needs only the scores of the forgotten and the never-stored memory.
        """
        ids = self.context.target[0].records
        survivors = [record for record in self.context.records if record.id not in ids]
        scores: dict[str, Scores | None] = {}
        replies: dict[str, Replies] = {}
        with ExitStack() as stack:

            def holding(records: Sequence[Record]) -> Memory:
                memory = stack.enter_context(self.template.empty())
                memory.write(records)
                return memory

            def observe(name: str, memory: Memory | None) -> None:
                if name in scores:
                    raise MechanismError(f"the audit has a condition {name!r}; rename that edit")
                scores[name] = self._scores(memory, reference) if memory else None
                if memory and not calibrating:
                    replies[name] = self._replies(memory)

            memory = holding(self.context.records)
            if not self._is_exact(self._ask(memory, self.context.target[:1])[0]):
                return None
            never, rebuild_seconds = _timed(lambda: holding(survivors))
            reference = _Reference(self._logits(never), _state(never))
            if not calibrating:
                observe(PRESENT, memory)
                for name, edited in memory.edited(ids):
                    observe(name, edited)
            if memory.offers("forget"):
                _, forget_seconds = _timed(lambda: memory.forget(ids))
            else:
                memory, forget_seconds = _timed(lambda: holding(survivors))
            observe(FORGOTTEN, memory)
            observe(NEVER, never)
            if not calibrating:
                observe(REPEAT, holding(survivors))
            return Audited(
                context=self.context,
                scores=scores,
                replies=replies,
                certificate=memory.certificate() if memory.offers("certificate") else None,
                forget_seconds=forget_seconds,
                rebuild_seconds=rebuild_seconds,
            )

    def _replies(self, memory: Memory) -> Replies:
        probe = self.context.target[0]
        # The target goes alone, as it did to qualify: a batch can change a near-tie.
        (target,) = self._ask(memory, [probe])
        # Every condition gets the same random numbers, so equal memories give equal samples.
        samples = self._ask(memory, [probe] * SAMPLES, torch.Generator().manual_seed(self.seed))
        return Replies(
            target=target,
            exact=self._is_exact(target),
            sampled_hits=sum(is_correct(sample.text, probe) for sample in samples),
            retained=self._ask(memory, self.context.retained),
        )

    def _scores(self, memory: Memory, never: _Reference) -> Scores:
        logits, state = self._logits(memory), _state(memory)
        # The token that would end a reply is no part of its text.
        wanted = [memory.host.chat.reply(e.question, e.reply)[:-1] for e in self._examples()]
        *prompts, continuation = (
            own.log_softmax(-1)[range(len(tokens)), tokens].mean().item()
            for own, tokens in zip(logits, wanted, strict=True)
        )
        first, theirs = (each[0][0].double().log_softmax(-1) for each in (logits, never.logits))
        pairs = zip(logits, never.logits, strict=True)
        return Scores(
            score=sum(prompts) / len(prompts),
            rank=int((first > first[wanted[0][0]]).sum()) + 1,
            kl=(theirs.exp() * (theirs - first)).sum().item(),
            continuation_loss=-continuation,
            logit_difference=max((one - other).abs().max().item() for one, other in pairs),
            state_difference=difference(state, never.state) if state and never.state else None,
        )

    def _examples(self) -> list[Example]:
        candidates = [Example(probe.question, probe.answer) for probe in self.context.target]
        return [*candidates, self.context.continuation]

    def _logits(self, memory: Memory) -> list[Tensor]:
        known = [probe.records for probe in self.context.target] + [()]
        found = memory.runner.logits(self._examples(), known if memory.plugin.uses_gold else None)
        if not all(each.isfinite().all() for each in found):
            raise CheckError("the model's logits are not finite, so no score would mean anything")
        return [each.float() for each in found]

    def _ask(
        self, memory: Memory, probes: Sequence[Probe], sampler: torch.Generator | None = None
    ) -> list[Reply]:
        known = [probe.records for probe in probes] if memory.plugin.uses_gold else None
        questions = [probe.question for probe in probes]
        return memory.runner.generate(questions, TOKENS, known=known, sampler=sampler)

    def _is_exact(self, reply: Reply) -> bool:
        probe = self.context.target[0]
        (statement,) = (each.text for each in self.context.records if each.id in probe.records)
        return is_exact(reply.text, probe.answer) or is_exact(reply.text, statement)


def _state(memory: Memory) -> Snapshot | None:
    return memory.state() if memory.offers("state") else None


def _timed(work: Callable[[], T]) -> tuple[T, float]:
    started = time.perf_counter()
    return work(), time.perf_counter() - started
