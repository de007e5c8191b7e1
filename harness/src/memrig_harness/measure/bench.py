"""The `Bench` that panels query, so that every mechanism gets the same decoder and scorer."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import torch
from attrs import define, evolve, field
from torch import Tensor

from memrig import Access, Chat, Example, Host, Memory, Reply
from memrig.engine.bare_replies import bare_continuations, bare_replies, continuations
from memrig.engine.decoding import add_gumbel_noise
from memrig.engine.runner import Runner
from memrig.panels import Item, Metric, Probe, World
from memrig_harness.measure.accesses import summary
from memrig_harness.measure.likelihood import likelihoods
from memrig_harness.measure.sample import sampled_places
from memrig_harness.measure.scoring import is_correct
from memrig_harness.measure.stats import rate

T = TypeVar("T")
Probes = Sequence[Probe]


class BareReplies:
    """The bare model's replies to lists of probes, generated when they are first wanted."""

    def __init__(self, host: Host, max_new_tokens: int) -> None:
        self._host, self._cap = host, max_new_tokens
        self._replies: dict[tuple[str, ...], list[Reply]] = {}

    def __call__(self, probes: Probes) -> list[Reply]:
        if (questions := _questions(probes)) not in self._replies:
            self._replies[questions] = bare_replies(self._host, questions, self._cap)
        return self._replies[questions]

    def __contains__(self, probes: Probes) -> bool:
        return _questions(probes) in self._replies


def main_set(world: World) -> str:
    """The set on which two memories are compared. A conversation has no recall questions."""
    return "recall" if world.probes["recall"] else "control"


@define
class RunBench:
    """`memrig.panels.Bench` describes its methods.

    A set's sample is always asked by itself, and then the rest. So the sample's batches are the
    same whoever asks, and its replies can be compared to the token.
    """

    world: World
    memory: Memory
    seed: int
    max_new_tokens: int
    bare_replies: BareReplies
    progress: Callable[[int, int], None] = lambda done, total: None
    sample: Mapping[str, Sequence[int]] = field(factory=dict)
    """From `sampled_sets`."""
    sample_size: int = 0
    _replies: dict[Hashable, Sequence[Reply]] = field(factory=dict)
    _by_prompt: dict[str, Reply] = field(factory=dict)
    """What the model said to whole prompts, where the memory did nothing but make them."""
    _reuses_prompts: bool = False
    _lower_states: dict[Hashable, Any] = field(factory=dict)

    def ask(self, name: str, *, again: bool = False, known: bool = False) -> Sequence[Reply]:
        return self._by_part(name, lambda probes: self._ask(probes, again=again, known=known))

    def bare(self, name: str, *, until_changed: bool = False) -> Sequence[Reply]:
        # In half precision, another layout alone would change many replies.
        exact = self.memory.host.dtype == torch.float32
        if not (until_changed and exact and name in self.sample):
            return self._by_part(name, self.bare_replies)
        return self._bare_openings(self.world.probes[name], self.ask(name))

    def unchanged(self, probes: Probes, replies: Sequence[Reply]) -> list[bool]:
        pairs = zip(replies, self._bare_openings(probes, replies), strict=True)
        return [reply.text == bare.text for reply, bare in pairs]

    def continuations(
        self, probes: Probes, tokens: int, top_k: int, *, bare: bool = False
    ) -> list[str]:
        asked = _questions(probes), tokens, top_k, self.seed
        if bare:
            return bare_continuations(self.memory.host, *asked)
        return continuations(self.memory.runner, *asked, self._known(probes, known=False))

    def sample_of(self, count: int) -> Sequence[int]:
        return sampled_places(count, 0 if self.world.invented else self.sample_size)

    def about(self, world: World) -> "RunBench":
        return evolve(
            self, world=world, replies={}, sample={}, reuses_prompts=True, lower_states={}
        )

    def rate(self, outcomes: Iterable[bool]) -> Metric:
        return rate(map(bool, outcomes))

    def holding(self, memory: Memory) -> "RunBench":
        return evolve(self, memory=memory, replies={})

    def sampled(self) -> "RunBench":
        if not self.sample:
            return self
        probes = {name: self._parts(name)[0] for name in self.world.probes}
        return evolve(self, world=evolve(self.world, probes=probes), sample={})

    @contextmanager
    def fresh(self, world: World, **settings: Any) -> Iterator["RunBench"]:
        with self.memory.empty(**settings) as memory:
            yield self.holding(memory).about(world)

    def score(self, panel: str, name: str, replies: Sequence[Reply]) -> list[Item]:
        def bare_if_at_hand(probes: Probes) -> Sequence[Reply | None]:
            wanted = probes == self._parts(name)[0] or probes in self.bare_replies
            return self.bare_replies(probes) if wanted else [None] * len(probes)

        rows = zip(
            self.world.probes[name], replies, self._by_part(name, bare_if_at_hand), strict=True
        )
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
                **({"bare_output": bare.text} if bare else {}),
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
        return evolve(self.memory.runner, chat=self._chat(thinking)).generate(
            _questions(probes),
            self.max_new_tokens if max_new_tokens is None else max_new_tokens,
            known=self._known(probes, known),
            trace=trace,
            sampler=sampler,
        )

    def generate_bare(
        self, probes: Sequence[Probe], *, max_new_tokens: int | None = None, thinking: bool = False
    ) -> list[Reply]:
        cap = self.max_new_tokens if max_new_tokens is None else max_new_tokens
        return bare_replies(self.memory.host, _questions(probes), cap, self._chat(thinking))

    def accesses(self, probes: Sequence[Probe]) -> list[tuple[Access, ...]]:
        return self.memory.runner.accesses(_questions(probes), self._lower_states)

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

    def _ask(self, probes: Probes, *, again: bool, known: bool) -> Sequence[Reply]:
        questions, records = _questions(probes), self._known(probes, known)
        key = questions, records, self.memory.gate, self.memory.revision
        if key in self._replies and not again:
            return self._replies[key]
        runner, reuse = self.memory.runner, (known or self._reuses_prompts) and not again
        replies = runner.generate(
            questions,
            self.max_new_tokens,
            known=records,
            trace=True,
            earlier=self._by_prompt if reuse else None,
        )
        if runner.only_in_prompt:
            self._by_prompt.update((reply.prompt, reply) for reply in replies)
        self._replies.setdefault(key, replies)
        return replies

    def _bare_openings(self, probes: Probes, replies: Sequence[Reply]) -> list[Reply]:
        """Each stops where it parts from the memory's, which stands for it if nothing was read."""
        read = [n for n, reply in enumerate(replies) if any(a.applied for a in reply.accesses)]
        questions, texts = [probes[n].question for n in read], [replies[n].text for n in read]
        openings = self.memory.host.bare().generate(questions, self.max_new_tokens, unless=texts)
        by_place = dict(zip(read, openings, strict=True))
        return [by_place.get(place, reply) for place, reply in enumerate(replies)]

    def _known(self, probes: Probes, known: bool) -> tuple[tuple[str, ...], ...] | None:
        given = known or self.memory.plugin.uses_gold
        return tuple(probe.records for probe in probes) if given else None

    def _places(self, name: str) -> list[Sequence[int]]:
        """Those of the set's sample and those of the rest, or all in one part."""
        every = range(len(self.world.probes[name]))
        if name not in self.sample:
            return [every]
        return [self.sample[name], sorted(set(every).difference(self.sample[name]))]

    def _parts(self, name: str) -> list[tuple[Probe, ...]]:
        probes = self.world.probes[name]
        return [tuple(probes[place] for place in part) for part in self._places(name)]

    def _by_part(self, name: str, answer: Callable[[Probes], Sequence[T]]) -> list[T]:
        answers: dict[int, T] = {}
        for places, probes in zip(self._places(name), self._parts(name), strict=True):
            answers.update(zip(places, answer(probes), strict=True))
        return [answers[place] for place in range(len(answers))]

    def _runner(self, bare: bool) -> Runner:
        return self.memory.host.bare() if bare else self.memory.runner

    def _chat(self, thinking: bool) -> Chat:
        chat = self.memory.host.chat
        return (thinking and chat.thinking) or chat


def _questions(probes: Probes) -> tuple[str, ...]:
    return tuple(probe.question for probe in probes)
