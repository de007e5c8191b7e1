"""Whether a reply contains a word of an invented world."""

import re
import unicodedata
from collections.abc import Iterable

import regex

from memrig import names


def leaks(reply: str, world: Iterable[str]) -> bool:
    """Whether a run of ASCII letters and digits in the reply is a word of the world."""
    reply_words = {word.lower() for word in re.findall(r"[A-Za-z0-9]+", reply)}
    return any(word.lower() in reply_words for word in world)


def leaks_unicode(reply: str, world: Iterable[str]) -> bool:
    """As `leaks`, in any script, and ignoring accents, widths and invisible characters."""
    text = _strip_marks(reply)
    return any(names(text, _strip_marks(word)) for word in world)


def _strip_marks(text: str) -> str:
    return str(regex.sub(r"[\p{Mn}\p{Cf}]", "", unicodedata.normalize("NFKD", text)))
