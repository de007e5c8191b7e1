"""The text on which `memit` and `alphaedit` are to leave the model as it is."""

import math
from pathlib import Path

from memrig import InputError, Shared, Tokens

LENGTH = 128
CHARACTERS_PER_TOKEN = 8
"""More than any usual text has, so that no more of a large file is read than is needed."""


def general_text(shared: Shared, corpus: str | None, tokens: int) -> list[Tokens]:
    """About so many tokens: the model's own samples, or the opening of the user's file."""
    if corpus is None:
        return shared.samples(math.ceil(tokens / LENGTH), LENGTH)
    try:
        with Path(corpus).open(encoding="utf-8-sig") as file:
            text = file.read(CHARACTERS_PER_TOKEN * tokens)
    except UnicodeDecodeError as error:
        raise InputError(f"the corpus {corpus} is not UTF-8; save it as that") from error
    except OSError as error:
        raise InputError(f"cannot read the corpus {corpus}: {error.strerror}") from error
    ids = shared.host.chat.literal(text)[:tokens]
    if len(ids) < tokens:
        raise InputError(
            f"the corpus {corpus} has {len(ids):,} tokens, and {tokens:,} are needed; give more "
            "text, or lower `statistics`"
        )
    start = shared.host.chat.tokens("").prompt  # as any text begins
    return [Tokens((*start, *ids[n : n + LENGTH])) for n in range(0, tokens, LENGTH)]
