"""Following one two-hop reply through the memory: seven questions, and where the chain broke."""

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
    """Whether a later access found the second fact. The first may have brought it along."""
    decoy_looked_up: bool
    """Whether one found another chain's: what chance would give."""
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


def follow(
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
    accesses = [each for each in reply.accesses if each.step >= 0 and identity(each) is not None]
    opening = [each for each in accesses if each.hop == 0 and matcher.points_to(each, first)]
    said, answered = (_steps_of(chat, reply, name) for name in (probe.bridge, probe.answer))
    # Hop 1 is over once its answer has been written or, failing that, once it has been read.
    end = said[-1] if said else opening[0].step if opening else sys.maxsize
    before = [each for each in accesses if each.step <= end and each.hop == 0]
    after = [each for each in accesses if each.step > end or each.hop]
    opening = [each for each in opening if each.step <= end]
    earlier = {identity(each) for each in opening or before[:1]}
    # An access that has seen the answer's first token did not look the answer up.
    timely = [each for each in after if not answered or each.step <= answered[0]]
    # Slots change at nearly every token, so they must point to some other fact to count.
    moved = [
        each
        for each in timely
        if (matcher.resembled(each) - {first} if each.key is None else each.key not in earlier)
    ]
    reached = [each for each in timely if matcher.points_to(each, second)]
    given = reached or [each for each in opening if second in each.records]
    return Chain(
        hop1_retrieved=bool(opening),
        hop1_in_trace=bool(said),
        queried_again=bool(after),
        address_changed=bool(moved),
        hop2_addressed=bool(given),
        hop2_returned=bool(given) and matcher.returns(given, second),
        answer_uses_it=right,
        hop2_in_trace=bool(answered),
        looked_up=bool(reached),
        decoy_looked_up=bool(decoy and any(matcher.points_to(each, decoy) for each in timely)),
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
