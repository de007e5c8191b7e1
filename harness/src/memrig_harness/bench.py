"""The bench that panels work at: one decoder and one scorer for every mechanism."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from attrs import define, evolve, field

from memrig import Access, Host, Memory, Reply
from memrig.bare_cache import bare_replies
from memrig.panels import Item, Probe, World
from memrig_harness.scoring import is_correct


def ask_bare(host: Host, world: World, max_new_tokens: int) -> dict[str, list[Reply]]:
    return {
        name: bare_replies(host, [probe.question for probe in probes], max_new_tokens)
        for name, probes in world.probes.items()
    }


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

    @contextmanager
    def fresh(self, world: World, **settings: Any) -> Iterator["RunBench"]:
        bare = ask_bare(self.memory.host, world, self.max_new_tokens)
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
        expected=probe.answer,
        output=reply.text,
        correct=is_correct(reply.text, probe),
        truncated=reply.truncated,
        near_tie=reply.margin <= memory.host.tolerance,
        details={
            "gate": memory.gate,
            "input": reply.prompt,
            "bare_output": bare and bare.text,
            "accesses": [_summary(each) for each in reply.accesses if each.step >= 0],
        },
    )


def _summary(access: Access) -> dict[str, Any]:
    summary = {
        "site": access.site,
        "step": access.step,
        "hop": access.hop,
        "status": access.status.value,
        "slot": access.top_slot,
        "weight": None if access.weights is None else round(float(access.weights.max()), 4),
        "key": None if access.key is None else str(access.key),
        "records": access.records or None,
    }
    return {name: value for name, value in summary.items() if value is not None}
