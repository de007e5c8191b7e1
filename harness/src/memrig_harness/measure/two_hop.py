"""Traces a two-hop reply through the memory: seven yes/no checks, and where the chain broke."""

import sys
from bisect import bisect_left

from attrs import frozen

from memrig import Chat, Reply, names
from memrig.panels import Probe
from memrig_harness.measure.matching import AddressMatcher, identity

CLASSES = (
    "no hop-1 retrieval",
    "no second query",
    "wrong second address",
    "wrong second value",
    "lost in integration",
    "wrong final answer",
    "success",
)


@frozen(kw_only=True)
class Chain:
    hop1_retrieved: bool
    hop1_in_trace: bool
    queried_again: bool
    address_changed: bool
    hop2_addressed: bool
    hop2_returned: bool
    answer_uses_it: bool
    hop2_in_trace: bool
    looked_up: bool
    """Whether a later access found the second fact. Hop 1's access may have returned it too."""
    decoy_looked_up: bool
    """Whether a later access found another chain's second fact: the chance baseline."""
    accesses_before: int
    accesses_after: int
    address_after: str | None
    """The first address after hop 1 that is not hop 1's."""

    @property
    def outcome(self) -> str:
        """The first link that fails. A right answer is a success, even a lucky one."""
        links = (
            self.hop1_retrieved or self.hop1_in_trace,
            self.address_changed or self.hop2_addressed,
            self.hop2_addressed,
            self.hop2_returned,
            self.hop2_in_trace,
            False,
        )
        return CLASSES[-1] if self.answer_uses_it else CLASSES[links.index(False)]


def trace_chain(
    matcher: AddressMatcher,
    chat: Chat,
    probe: Probe,
    reply: Reply,
    *,
    right: bool,
    decoy: str | None,
) -> Chain:
    assert probe.bridge is not None
    first, second = probe.records[0], probe.records[-1]
    accesses = [a for a in reply.accesses if a.step >= 0 and identity(a) is not None]
    hop1 = [a for a in accesses if a.hop == 0 and matcher.points_to(a, first)]
    bridge_steps, answer_steps = (
        _steps_of(chat, reply, name) for name in (probe.bridge, probe.answer)
    )
    # Hop 1 is over once its answer has been written or, failing that, once it has been read.
    end = bridge_steps[-1] if bridge_steps else hop1[0].step if hop1 else sys.maxsize
    before = [a for a in accesses if a.step <= end and a.hop == 0]
    after = [a for a in accesses if a.step > end or a.hop]
    hop1 = [a for a in hop1 if a.step <= end]
    earlier = {identity(a) for a in hop1 or before[:1]}
    # An access that has seen the answer's first token did not look the answer up.
    before_answer = [a for a in after if not answer_steps or a.step <= answer_steps[0]]
    # Slots change at nearly every token, so they must point to some other fact to count.
    moved = [
        a
        for a in before_answer
        if (matcher.nearest_records(a) - {first} if a.key is None else a.key not in earlier)
    ]
    reached = [a for a in before_answer if matcher.points_to(a, second)]
    hop2 = reached or [a for a in hop1 if second in a.records]
    return Chain(
        hop1_retrieved=bool(hop1),
        hop1_in_trace=bool(bridge_steps),
        queried_again=bool(after),
        address_changed=bool(moved),
        hop2_addressed=bool(hop2),
        hop2_returned=bool(hop2) and matcher.returns(hop2, second),
        answer_uses_it=right,
        hop2_in_trace=bool(answer_steps),
        looked_up=bool(reached),
        decoy_looked_up=bool(decoy and any(matcher.points_to(a, decoy) for a in before_answer)),
        accesses_before=len(before),
        accesses_after=len(after),
        address_after=str(identity(moved[0])) if moved else None,
    )


def _steps_of(chat: Chat, reply: Reply, name: str) -> range:
    """The steps that first wrote the name. Step s predicts the reply's token s."""
    tokens = reply.tokens
    if not names(chat.decode(tokens), name):
        return range(0)
    stop = bisect_left(range(len(tokens)), True, key=lambda s: names(chat.decode(tokens[:s]), name))
    start = next(s for s in reversed(range(stop)) if names(chat.decode(tokens[s:stop]), name))
    return range(start, stop)
