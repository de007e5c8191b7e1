"""Which tokens may follow a value that is forced among the model's own words.

Unconstrained, the model extends 10 to 100, and Al to Alessandro.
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


class Boundary(Enum):
    VALUE = auto()  # the value has just ended: punctuation or a function word comes next
    FIGURE = auto()  # punctuation has followed its last digit: no digit comes next


def signs(chat: Chat) -> dict[Boundary, dict[int, int]]:
    """For each boundary, the tokens to boost (1) or to suppress (-1)."""
    # After a letter, since some tokenizers put a space before a text's first token.
    lead = chat.literal("a")
    encoded = (chat.literal(f"a{text}") for text in (*_MARKS, *(f" {w}" for w in _WORDS.split())))
    closers = [chat.end, *(tokens[-1] for tokens in encoded if tokens[:-1] == lead)]
    pieces = chat.tokenizer.get_vocab().items()
    digits = [token for piece, token in pieces if piece.startswith(tuple(string.digits))]
    return {Boundary.VALUE: dict.fromkeys(closers, 1), Boundary.FIGURE: dict.fromkeys(digits, -1)}
