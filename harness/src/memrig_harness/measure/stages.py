"""Attributes a wrong answer to a stage: forming the address, reading, or emitting the reply."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from enum import StrEnum

import attrs

from memrig import Access, Reply, Status
from memrig.panels import Bench, Item, Metric, Probe
from memrig_harness.measure.matching import AddressMatcher, slot_access
from memrig_harness.measure.stats import rate


class Cause(StrEnum):
    """The first stage that failed. A mechanism's `blame` may name a finer one."""

    ADDRESS = "address"
    EVICTION = "eviction"
    READ = "read"  # the address was right, and the record's value did not come back
    EMISSION = "emission"  # it came back, and the reply is still wrong


@attrs.frozen
class Diagnosis:
    """One question. A stage is None where there is no way to judge it."""

    item: Item
    address: bool | None = None
    read: bool | None = None
    cause: str | None = None
    """Why the reply was wrong, if it was."""
    known: Item | None = None
    """The same question, asked with the known-good address."""
    known_read: bool | None = None

    @property
    def items(self) -> list[Item]:
        stages = {"address_right": self.address, "read_right": self.read, "cause": self.cause}
        judged = {name: value for name, value in stages.items() if value is not None}
        item = attrs.evolve(self.item, details={**self.item.details, **judged})
        return [item, self.known] if self.known else [item]


def diagnose(bench: Bench, panel: str, name: str) -> list[Diagnosis]:
    probes, replies = bench.world.probes[name], bench.ask(name)
    items = bench.score(panel, name, replies)
    if not bench.memory.offers("locate") or not any(probe.records for probe in probes):
        return [Diagnosis(item) for item in items]
    located = bench.ask(name, known=True)
    ceilings = [
        attrs.evolve(item, set=f"{name}_known_address", variant=True)
        for item in bench.score(panel, name, located)
    ]
    rows = zip(probes, items, replies, ceilings, located, strict=True)
    judged = [_judge(bench, *row) for row in rows]
    accesses = [access for reply in located for access in reply.accesses]
    hits = [access for access in accesses if access.status is Status.HIT]
    if hits and not any(access.records for access in hits):
        # The mechanism does not report the records it read, so read and emission errors look alike.
        return [attrs.evolve(d, read=None, known_read=None, cause=None) for d in judged]
    return judged


def diagnose_slots(bench: Bench, matcher: AddressMatcher, panel: str, name: str) -> list[Diagnosis]:
    """Learned slots have no known-good address, so only their misses are judged."""
    replies, judged = bench.ask(name), []
    items = bench.score(panel, name, replies)
    for probe, reply, item in zip(bench.world.probes[name], replies, items, strict=True):
        if (access := slot_access(reply.accesses)) is None:
            return []
        if item.correct:
            cause = None
        elif not matcher.points_to(access, probe.records[0], unlike=probe.question):
            cause = Cause.ADDRESS
        elif not matcher.returns([access], probe.records[0], probe):
            cause = Cause.READ
        else:
            cause = Cause.EMISSION
        judged.append(Diagnosis(item, cause=cause))
    return judged


def figures(questions: Sequence[Diagnosis]) -> dict[str, Metric]:
    def judged(outcomes: Iterable[bool | None]) -> Metric:
        return rate(outcome for outcome in outcomes if outcome is not None)

    return {
        "address_accuracy": judged(d.address for d in questions),
        "read_accuracy": judged(d.read for d in questions),
        "read_accuracy_known_address": judged(d.known_read for d in questions),
        "recall_known_address": rate(d.known.correct for d in questions if d.known),
    }


def causes(questions: Iterable[Diagnosis]) -> dict[str, int]:
    return dict(Counter(d.cause for d in questions if d.cause).most_common())


def summary(counts: dict[str, int]) -> str:
    return ", ".join(f"{cause} {count}" for cause, count in counts.items())


def _judge(
    bench: Bench, probe: Probe, item: Item, reply: Reply, ceiling: Item, located: Reply
) -> Diagnosis:
    address = _key(reply) is not None and _key(reply) == _key(located)
    fault = _fault(bench, probe, reply, address)
    return Diagnosis(
        item,
        # A mechanism that is given the gold records forms no address of its own.
        address=None if bench.memory.plugin.uses_gold else address,
        read=fault is None,
        cause=None if item.correct else fault or Cause.EMISSION,
        known=ceiling,
        known_read=_fault(bench, probe, located, True) is None,
    )


def _fault(bench: Bench, probe: Probe, reply: Reply, address: bool) -> str | None:
    """Why the reading was not the record's value, if so. The mechanism's `blame` comes first."""
    record, history = bench.world.history(probe.records[0])
    if blamed := bench.memory.blame(record, history, _key(reply)):
        return blamed
    accesses = _before_the_reply(reply)
    # Any statement of the same fact will do.
    same_fact = {
        record.id,
        *(other.id for other in history if record.triple and other.triple == record.triple),
    }
    if any(same_fact.intersection(access.records) for access in accesses):
        return None
    if not address:
        return Cause.ADDRESS
    evicted = any(access.status is Status.EVICTED for access in accesses)
    return Cause.EVICTION if evicted else Cause.READ


def _key(reply: Reply) -> Hashable | None:
    """The first exact key, or else the heaviest slot."""
    first = [access for access in _before_the_reply(reply) if access.hop == 0]
    addresses = [access.key for access in first] + [access.top_slot for access in first]
    return next((address for address in addresses if address is not None), None)


def _before_the_reply(reply: Reply) -> list[Access]:
    return [access for access in reply.accesses if access.step == 0]
