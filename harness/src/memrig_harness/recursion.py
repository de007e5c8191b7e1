"""Following one two-hop reply through the memory: seven questions, and where the chain broke."""

import sys
from bisect import bisect_left

from attrs import frozen

from memrig import Access, Chat, Reply
from memrig.panels import Probe
from memrig_harness.scoring import names
from memrig_harness.witness import Witness, identity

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
    decoy_addressed: bool
    """Whether another chain's second fact was addressed: what chance would give."""
    accesses_before: int
    accesses_after: int
    address_after: str | None
    """The first address after hop 1 that is not hop 1's."""

    @property
    def outcome(self) -> str:
        """The first link that fails. A right answer is a success, even a lucky one."""
        links = (
            self.hop1_retrieved or self.hop1_in_trace,
            self.queried_again and self.address_changed,
            self.hop2_addressed,
            self.hop2_returned,
            self.hop2_in_trace,
            False,
        )
        return CLASSES[-1] if self.answer_uses_it else CLASSES[links.index(False)]


def follow(
    witness: Witness, chat: Chat, probe: Probe, reply: Reply, *, right: bool, decoy: str | None
) -> Chain:
    assert probe.bridge is not None
    first, second = probe.records[0], probe.records[-1]
    accesses = [each for each in reply.accesses if each.step >= 0 and identity(each) is not None]
    opening = [each for each in accesses if each.hop == 0 and witness.points_to(each, first)]
    said = _step_that_names(chat, reply, probe.bridge)
    # Hop 1 is over once its answer has been written or, failing that, once it has been read.
    end = said if said is not None else opening[0].step if opening else sys.maxsize
    before = [each for each in accesses if each.step <= end and each.hop == 0]
    after = [each for each in accesses if each.step > end or each.hop]
    opening = [each for each in opening if each.step <= end]
    earlier = {identity(each) for each in opening or before[:1]}
    moved = [each for each in after if identity(each) not in earlier]

    def reaching(record: str) -> list[Access]:
        return [each for each in after if witness.points_to(each, record)]

    reached = reaching(second)
    return Chain(
        hop1_retrieved=bool(opening),
        hop1_in_trace=said is not None,
        queried_again=bool(after),
        address_changed=bool(moved),
        hop2_addressed=bool(reached),
        hop2_returned=bool(reached) and witness.returns(reached, second),
        answer_uses_it=right,
        hop2_in_trace=names(reply.text, probe.answer),
        decoy_addressed=bool(decoy and reaching(decoy)),
        accesses_before=len(before),
        accesses_after=len(after),
        address_after=str(identity(moved[0])) if moved else None,
    )


def _step_that_names(chat: Chat, reply: Reply, name: str) -> int | None:
    """The step that wrote the name's last token. Step s predicts the reply's token s."""
    if not names(reply.text, name):
        return None
    steps = range(len(reply.tokens))
    return bisect_left(steps, True, key=lambda s: names(chat.text(reply.tokens[: s + 1]), name))
