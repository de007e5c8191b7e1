"""What may follow a value that is spelt among the model's own words.

Left free, the model makes 100 of a 10, and Alessandro of an Al.
"""

import string
from enum import Enum, auto

from memrig import Chat

_MARKS = (
    *'.,;:!?)"\n。\N{FULLWIDTH COMMA}',
    ").",
    "),",
    '."',
    ',"',
    "\n\n",
    ".\n",
    ".\n\n",
    " (",
    "**",
    "”",
)
_WORDS = (
    "and but so because since which who where when that is was are were has had will "
    "in on at for with as by from"
)


class Bound(Enum):
    VALUE = auto()  # it has just ended: a mark or a small word comes next
    FIGURE = auto()  # a mark has followed its last digit: no digit comes next


def signs(chat: Chat) -> dict[Bound, dict[int, int]]:
    """For each bound, the tokens that are favoured (1) or barred (-1)."""
    # After a letter, since some tokenizers put a space before a text's first token.
    lead = chat.literal("a")
    spelt = (chat.literal(f"a{each}") for each in (*_MARKS, *(f" {w}" for w in _WORDS.split())))
    closers = [chat.end, *(tokens[-1] for tokens in spelt if tokens[:-1] == lead)]
    pieces = chat.tokenizer.get_vocab().items()
    digits = [token for piece, token in pieces if piece.startswith(tuple(string.digits))]
    return {Bound.VALUE: dict.fromkeys(closers, 1), Bound.FIGURE: dict.fromkeys(digits, -1)}
