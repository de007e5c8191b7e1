"""The bench that panels work at: one decoder and one scorer for every mechanism."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from attrs import define, evolve, field

from memrig import Host, Memory, Reply
from memrig.bare_cache import bare_replies
from memrig.panels import Item, Probe, World
from memrig_harness.accesses import summary
from memrig_harness.scoring import is_correct


class BareReplies(dict[str, list[Reply]]):
    """By set. Each is asked when it is first needed, since a file may have thousands."""

    def __init__(self, host: Host, world: World, max_new_tokens: int) -> None:
        self._host, self._world, self._cap = host, world, max_new_tokens

    def ask_all(self) -> None:
        self.update({name: self[name] for name in self._world.probes})

    def __missing__(self, name: str) -> list[Reply]:
        questions = [probe.question for probe in self._world.probes[name]]
        return self.setdefault(name, bare_replies(self._host, questions, self._cap))


def touchstone(world: World) -> str:
    """The set on which two memories are compared. A conversation has no recall questions."""
    return "recall" if world.probes["recall"] else "control"


@define
class RunBench:
    world: World
    memory: Memory
    seed: int
    max_new_tokens: int
    bare_replies: Mapping[str, Sequence[Reply]]
    progress: Callable[[int, int], None] = lambda done, total: None
    _kept: dict[tuple[str, float, int, bool], Sequence[Reply]] = field(factory=dict, init=False)

    def ask(self, name: str, *, again: bool = False, known: bool = False) -> Sequence[Reply]:
        known, probes = known or self.memory.plugin.uses_gold, self.world.probes[name]
        key = name, self.memory.gate, self.memory.revision, known
        if key in self._kept and not again:
            return self._kept[key]
        replies = self.memory.generate(
            [probe.question for probe in probes],
            max_new_tokens=self.max_new_tokens,
            known=[probe.records for probe in probes] if known else None,
            trace=True,
        )
        self._kept.setdefault(key, replies)
        return replies

    def bare(self, name: str) -> Sequence[Reply]:
        return self.bare_replies[name]

    def holding(self, memory: Memory) -> "RunBench":
        return evolve(self, memory=memory)

    def narrowed(self, name: str, most: int) -> "RunBench":
        """For asking only the first questions of a long set."""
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
        return [item_of(self.memory, panel, name, *each) for each in rows]


def item_of(
    memory: Memory, panel: str, name: str, probe: Probe, reply: Reply, bare: Reply | None = None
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
        near_tie=reply.margin <= memory.host.tolerance,
        details={
            "gate": memory.gate,
            "input": reply.prompt,
            "bare_output": bare and bare.text,
            "accesses": [summary(each) for each in reply.accesses if each.step >= 0],
            "records": probe.records,
            **({"case": probe.case} if probe.case else {}),
            **({"thought": reply.thought} if reply.thought else {}),
        },
    )
