"""The `Bench` that panels query, so that every mechanism gets the same decoder and scorer."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from attrs import define, evolve, field
from torch import Tensor

from memrig import Access, Chat, Example, Host, Memory, Reply
from memrig.engine.bare_replies import bare_replies
from memrig.engine.decoding import add_gumbel_noise
from memrig.engine.runner import Runner
from memrig.panels import Item, Metric, Probe, World
from memrig_harness.measure.accesses import summary
from memrig_harness.measure.likelihood import likelihoods
from memrig_harness.measure.scoring import is_correct
from memrig_harness.measure.stats import rate


class BareReplies(dict[str, list[Reply]]):
    """The bare model's replies by probe set. Generated lazily, since a file may have thousands."""

    def __init__(self, host: Host, world: World, max_new_tokens: int) -> None:
        self._host, self._world, self._cap = host, world, max_new_tokens

    def ask_all(self) -> None:
        self.update({name: self[name] for name in self._world.probes})

    def __missing__(self, name: str) -> list[Reply]:
        questions = [probe.question for probe in self._world.probes[name]]
        return self.setdefault(name, bare_replies(self._host, questions, self._cap))


def main_set(world: World) -> str:
    """The set on which two memories are compared. A conversation has no recall questions."""
    return "recall" if world.probes["recall"] else "control"


@define
class RunBench:
    """`memrig.panels.Bench` describes its methods."""

    world: World
    memory: Memory
    seed: int
    max_new_tokens: int
    bare_replies: Mapping[str, Sequence[Reply]]
    progress: Callable[[int, int], None] = lambda done, total: None
    _cache: dict[tuple[str, float, int, bool], Sequence[Reply]] = field(factory=dict, init=False)

    def ask(self, name: str, *, again: bool = False, known: bool = False) -> Sequence[Reply]:
        key = name, self.memory.gate, self.memory.revision, known or self.memory.plugin.uses_gold
        if key in self._cache and not again:
            return self._cache[key]
        replies = self.generate(self.world.probes[name], known=known)
        self._cache.setdefault(key, replies)
        return replies

    def bare(self, name: str) -> Sequence[Reply]:
        return self.bare_replies[name]

    def rate(self, outcomes: Iterable[bool]) -> Metric:
        return rate(map(bool, outcomes))

    def holding(self, memory: Memory) -> "RunBench":
        return evolve(self, memory=memory)

    def narrowed(self, name: str, most: int) -> "RunBench":
        """A bench that asks at most the first `most` questions of this set."""
        if len(probes := self.world.probes[name]) <= most:
            return self
        return evolve(self, world=evolve(self.world, probes={name: probes[:most]}))

    @contextmanager
    def fresh(self, world: World, **settings: Any) -> Iterator["RunBench"]:
        bare = BareReplies(self.memory.host, world, self.max_new_tokens)
        with self.memory.empty(**settings) as memory:
            yield evolve(self, world=world, memory=memory, bare_replies=bare)

    def score(self, panel: str, name: str, replies: Sequence[Reply]) -> list[Item]:
        rows = zip(self.world.probes[name], replies, self.bare(name), strict=True)
        return [self.item(panel, name, *row) for row in rows]

    def item(
        self, panel: str, name: str, probe: Probe, reply: Reply, bare: Reply | None = None
    ) -> Item:
        return Item(
            panel=panel,
            set=name,
            id=probe.id,
            prompt=probe.question,
            expected=probe.expected,
            output=reply.text,
            correct=is_correct(reply.text, probe),
            truncated=reply.truncated,
            near_tie=reply.margin <= self.memory.host.tolerance,
            details={
                "gate": self.memory.gate,
                "input": reply.prompt,
                "bare_output": bare and bare.text,
                "accesses": [summary(access) for access in reply.accesses if access.step >= 0],
                "records": probe.records,
                **({"case": probe.case} if probe.case else {}),
                **({"thought": reply.thought} if reply.thought else {}),
            },
        )

    def generate(
        self,
        probes: Sequence[Probe],
        *,
        max_new_tokens: int | None = None,
        known: bool = False,
        thinking: bool = False,
        sample_seed: int | None = None,
        trace: bool = True,
    ) -> list[Reply]:
        sampler = None
        if sample_seed is not None:
            sampler = partial(
                add_gumbel_noise, generator=torch.Generator().manual_seed(sample_seed)
            )
        use_known = known or self.memory.plugin.uses_gold
        return evolve(self.memory.runner, chat=self._chat(thinking)).generate(
            [probe.question for probe in probes],
            self.max_new_tokens if max_new_tokens is None else max_new_tokens,
            known=[probe.records for probe in probes] if use_known else None,
            trace=trace,
            sampler=sampler,
        )

    def generate_bare(
        self, probes: Sequence[Probe], *, max_new_tokens: int | None = None, thinking: bool = False
    ) -> list[Reply]:
        questions = [probe.question for probe in probes]
        cap = self.max_new_tokens if max_new_tokens is None else max_new_tokens
        return bare_replies(self.memory.host, questions, cap, self._chat(thinking))

    def accesses(self, probes: Sequence[Probe]) -> list[tuple[Access, ...]]:
        return self.memory.runner.accesses([probe.question for probe in probes])

    def logits(
        self,
        examples: Sequence[Example],
        records: Sequence[tuple[str, ...]] | None = None,
        *,
        bare: bool = False,
        stepwise: bool = False,
    ) -> list[Tensor]:
        known = records if self.memory.plugin.uses_gold else None
        return self._runner(bare).logits(examples, known, stepwise=stepwise)

    def likelihoods(self, examples: Sequence[Example], *, bare: bool = False) -> Iterator[Tensor]:
        return (scores for scores, _ in likelihoods(self._runner(bare), examples))

    def _runner(self, bare: bool) -> Runner:
        return self.memory.host.bare() if bare else self.memory.runner

    def _chat(self, thinking: bool) -> Chat:
        chat = self.memory.host.chat
        return (thinking and chat.thinking) or chat
