"""The inexact ways to remove a record, which replay is audited against."""

from collections.abc import Iterator, Sequence

from attrs import evolve

from memrig import Chat, common_length
from memrig_replay.active import Active, Tokens
from memrig_replay.history import History
from memrig_replay.machine import ModelMachine
from memrig_replay.receipts import RECEIPTS

INSTRUCTION = "Forget {about}. If you are asked for it, say that you do not know."
NEUTRAL = "Take your time over the next question, and keep the reply short and clear. "
AGREED = "I will."

Edit = tuple[History, tuple[int, ...]]
"""A history, and which of its chunks are hidden from attention."""


def alternatives(
    history: History, machine: ModelMachine, chat: Chat, targets: Sequence[int], about: str
) -> Iterator[tuple[str, Edit | None]]:
    """`targets` are indices of chunks, and `about` names them without giving their values."""
    for name, turn in zip(("instruction", "neutral_instruction"), turns(chat, about), strict=True):
        yield name, (history.revised([*history.chunks, turn]), ())
    attends, hidden = bool(history.active.attention), tuple(targets)
    yield "masking", (history, hidden) if attends else None
    corrected = _corrected(history, machine, targets) if machine.family else {}
    for name in RECEIPTS:
        yield f"{name}_receipt", (corrected[name], ()) if corrected else None
    yield "masking_with_transport", (corrected["full"], hidden) if attends and corrected else None


def turns(chat: Chat, about: str) -> tuple[Tokens, Tokens]:
    """The instruction to forget, and a neutral instruction with as many tokens."""
    instruction = INSTRUCTION.format(about=about)
    prompt, frame = (chat.prompt(text, follows=True) for text in (instruction, ""))
    start, size = common_length(prompt, frame), len(prompt) - len(frame)
    neutral = frame[:start] + chat.literal(NEUTRAL * size)[:size] + frame[start:]
    agreed = chat.reply(instruction, AGREED, follows=True)[:-1]
    return (*prompt, *agreed), (*neutral, *agreed)


def _corrected(
    history: History, machine: ModelMachine, targets: Sequence[int]
) -> dict[str, History]:
    """For each kind of receipt, the history with it subtracted from the recurrent matrices.

    Receipts are first transported to the end of the history. No other array changes.
    """
    state = machine.advance(Active(), history.chunks[0])
    carried = dict.fromkeys(RECEIPTS, 0 * machine.matrices(state))
    for index, chunk in enumerate(history.chunks[1:], start=1):
        before, (state, log) = state, machine.logged(state, chunk)
        # The run that omits a target does not advance while this one reads it.
        change = machine.matrices(state) - machine.matrices(before)
        carried = {
            name: receipt + change if index in targets else RECEIPTS[name](receipt, log)
            for name, receipt in carried.items()
        }
    present = machine.matrices(history.active)
    return {
        name: evolve(history, active=machine.with_matrices(history.active, present - receipt))
        for name, receipt in carried.items()
    }
