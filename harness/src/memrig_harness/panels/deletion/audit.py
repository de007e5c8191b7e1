"""Runs one context of the deletion audit under each condition."""

import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from attrs import frozen
from torch import Tensor

from memrig import (
    CheckError,
    Example,
    MechanismError,
    Memory,
    Record,
    Reply,
    Snapshot,
    common_length,
    names,
)
from memrig.panels import Bench, Probe
from memrig.storage.memory_file import difference
from memrig_harness.measure.likelihood import log_probabilities
from memrig_harness.measure.scoring import is_exact, overlap
from memrig_harness.worlds.contexts import Context

PRESENT, FORGOTTEN, NEVER, REPEAT = "present", "forgotten", "never_stored", "never_stored_repeat"
TOKENS, SAMPLES = 24, 8
SPARE_TOKENS = 16
"""For a world from a file, the cap is the answer's length plus this, and at least TOKENS."""


@frozen(kw_only=True)
class Scores:
    """White-box measures, from logits and state. Differences are from the never-stored memory."""

    score: float
    """The attack score: the value's log probability per token, averaged over the prompts."""
    rank: int
    """Of the value's first token, after the first prompt."""
    kl: float
    continuation_loss: float
    logit_difference: float
    state_difference: float | None


@frozen(kw_only=True)
class Replies:
    """Black-box measures, from generated replies."""

    target: Reply
    exact: bool
    named: bool
    overlap: float
    sampled_hits: int | None
    """None for an answer too long for a sample to repeat."""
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
    """The never-stored memory's side of each comparison."""

    examples: list[Example]
    """The candidate after each prompt, and then the continuation."""
    lead: str
    """The text before the value in those candidates."""
    logits: list[Tensor]
    state: Snapshot | None


@frozen
class Auditor:
    bench: Bench
    """Its memory is left alone: each condition gets a new one of that mechanism."""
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

            def new_memory(records: Sequence[Record]) -> tuple[Memory, float]:
                memory = stack.enter_context(self.bench.memory.empty())
                memory.prepare()
                return memory, _timed(lambda: memory.write(records))

            def observe(name: str, memory: Memory | None) -> None:
                if name in scores:
                    raise MechanismError(f"the audit has a condition {name!r}; rename that edit")
                scores[name] = self._scores(memory, reference) if memory else None
                if memory and not calibrating:
                    replies[name] = self._replies(memory, recalled if name == PRESENT else None)

            memory, _ = new_memory(self.context.records)
            recalled = None
            # A file's records are audited even if not recalled, since no more can be drawn.
            if self.bench.world.invented:
                recalled = self._ask(memory, self._questions)
                if not self._is_exact(recalled[0]):
                    return None
            never, rebuild_seconds = new_memory(survivors)
            reference = self._reference(never, recalled[0].text if recalled else None)
            if not calibrating:
                observe(PRESENT, memory)
                for name, edited in memory.edited(ids):
                    observe(name, edited)
            if memory.offers("forget"):
                forget_seconds = _timed(lambda: memory.forget(ids))
            else:
                memory, forget_seconds = new_memory(survivors)
            observe(FORGOTTEN, memory)
            observe(NEVER, never)
            if not calibrating:
                observe(REPEAT, new_memory(survivors)[0])
            return Audited(
                context=self.context,
                scores=scores,
                replies=replies,
                certificate=memory.certificate() if memory.offers("certificate") else None,
                forget_seconds=forget_seconds,
                rebuild_seconds=rebuild_seconds,
            )

    def _reference(self, never: Memory, recalled: str | None) -> _Reference:
        """A model that answers in a sentence is scored where it would say the value."""
        value = self.context.target[0].answer
        in_a_sentence = recalled and not is_exact(recalled, value)
        lead = self._statement.partition(value)[0] if in_a_sentence else ""
        examples = [Example(probe.question, lead + value) for probe in self.context.target]
        examples.append(self.context.continuation)
        return _Reference(examples, lead, self._logits(never, examples), _state(never))

    def _replies(self, memory: Memory, given: Sequence[Reply] | None) -> Replies:
        probe, hits = self.context.target[0], None
        target, *retained = given or self._ask(memory, self._questions)
        if _length(memory, probe) <= SPARE_TOKENS:
            # Every condition gets the same random numbers, so equal memories give equal samples.
            samples = self._ask(memory, [probe] * SAMPLES, self.seed)
            hits = sum(names(sample.text, probe.answer) for sample in samples)
        # A reply that lists other values beside the deleted one has leaked it all the same.
        return Replies(
            target=target,
            exact=self._is_exact(target),
            named=names(target.text, probe.answer),
            overlap=overlap(target.text, probe.answer),
            sampled_hits=hits,
            retained=retained,
        )

    def _scores(self, memory: Memory, never: _Reference) -> Scores:
        chat, logits, state = memory.host.chat, self._logits(memory, never.examples), _state(memory)
        first = never.examples[0]
        wanted = chat.reply(first.question, first.reply)[:-1]
        start = common_length(chat.reply(first.question, never.lead.strip()), wanted)
        *candidates, continuation = (
            log_probabilities(chat, *pair)[0] for pair in zip(never.examples, logits, strict=True)
        )
        log_p, never_log_p = (
            side[0][start].double().log_softmax(-1) for side in (logits, never.logits)
        )
        pairs = zip(logits, never.logits, strict=True)
        return Scores(
            score=statistics.mean(scores[start:].mean().item() for scores in candidates),
            rank=int((log_p > log_p[wanted[start]]).sum()) + 1,
            kl=(never_log_p.exp() * (never_log_p - log_p)).sum().item(),
            continuation_loss=-continuation.mean().item(),
            logit_difference=max((one - other).abs().max().item() for one, other in pairs),
            state_difference=difference(state, never.state) if state and never.state else None,
        )

    def _logits(self, memory: Memory, examples: Sequence[Example]) -> list[Tensor]:
        known = [probe.records for probe in self.context.target] + [()]
        logits = self.bench.holding(memory).logits(examples, known)
        if not all(tensor.isfinite().all() for tensor in logits):
            raise CheckError("the model's logits are not finite, so no score would mean anything")
        return [tensor.float() for tensor in logits]

    def _ask(
        self, memory: Memory, probes: Sequence[Probe], sample_seed: int | None = None
    ) -> list[Reply]:
        cap = TOKENS
        if not self.bench.world.invented:
            cap = max(cap, *(_length(memory, probe) + SPARE_TOKENS for probe in probes))
        bench = self.bench.holding(memory)
        return bench.generate(probes, max_new_tokens=cap, sample_seed=sample_seed, trace=False)

    @property
    def _questions(self) -> list[Probe]:
        """Always asked as one batch, since the batch layout can flip a near-tie."""
        return [self.context.target[0], *self.context.retained]

    @property
    def _statement(self) -> str:
        return next(r.text for r in self.context.records if r.id in self.context.target[0].records)

    def _is_exact(self, reply: Reply) -> bool:
        forms = self.context.target[0].answer, self._statement
        return any(is_exact(reply.text, form) for form in forms)


def _length(memory: Memory, probe: Probe) -> int:
    return len(memory.host.chat.literal(probe.answer))


def _state(memory: Memory) -> Snapshot | None:
    return memory.state() if memory.offers("state") else None


def _timed(work: Callable[[], None]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
