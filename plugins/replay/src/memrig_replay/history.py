"""Checkpoint and replay.

    chunks        opening  r1  r2  r3  r4  r5       a checkpoint after every second record
    checkpoints          *       *       *
    without r4    opening  r1  r2  r3  r5           restore the second *, then replay r3 and r5

Writing, forgetting and amending are all one step: `revised`, given the new list of chunks.
"""

from collections.abc import Mapping, Sequence
from typing import Self

from attrs import evolve, field, frozen

from memrig import InputError, common_length
from memrig_replay.active import Active, Machine, Tokens


@frozen(eq=False)
class History:
    """Immutable, so a revision that fails halfway leaves it unchanged."""

    machine: Machine
    spacing: int
    chunks: tuple[Tokens, ...] = ()
    active: Active = field(factory=Active)
    checkpoints: Mapping[int, Active] = field(factory=dict)
    """Keyed by the number of chunks before the checkpoint."""
    replayed: int = 0
    """How many tokens the last revision ran through the model. Not part of the state."""

    def revised(self, chunks: Sequence[Tokens], kept: int | None = None, room: int = 0) -> Self:
        """The history of these chunks, bit for bit as if no others had ever been there.

        At most `kept` chunks count as unaffected, so that the work done does not reveal whether a
        deleted chunk equalled its successor. `room` tokens of the context must remain free.
        """
        needed, limit = sum(map(len, chunks)) + room, self.machine.context
        if limit and needed > limit:
            raise InputError(
                f"the records and a short question need {needed} tokens, and the model's context "
                f"holds {limit}; write fewer, or forget some first"
            )
        same = common_length(self.chunks[:kept], chunks)
        checkpoints = {at: state for at, state in self.checkpoints.items() if at <= same}
        if same == len(self.chunks):
            start, active = same, self.active
        else:
            start = max(checkpoints, default=0)
            active = self.active.rewound(checkpoints[start]) if start else Active()
        for index in range(start, len(chunks)):
            active = self.machine.advance(active, chunks[index])
            if index % self.spacing == 0:
                checkpoints[index + 1] = active.checkpoint()
        return evolve(
            self,
            chunks=tuple(chunks),
            active=active,
            checkpoints=checkpoints,
            replayed=sum(map(len, chunks[start:])),
        )

    @property
    def checkpoint_bytes(self) -> int:
        return sum(a.nbytes for state in self.checkpoints.values() for a in state.arrays.values())
