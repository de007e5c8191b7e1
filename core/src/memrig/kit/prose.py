"""English text that needs no download: the paragraphs of Python's built-in reference manual."""

from functools import cache
from pydoc_data.topics import topics
from typing import Literal

Split = Literal["train", "tune", "test"]
_SPLITS: tuple[Split, ...] = ("train", "test", "train", "tune")


def plain_text(split: Split) -> list[tuple[str, ...]]:
    """English documents from Python's reference manual, each a tuple of paragraphs.

    Args:
        split: "train", "tune" or "test". Runs are measured on "test", so never train on it.

    Example:
        >>> plain_text("train")[0][0].endswith(".")
        True
    """
    return [doc for n, doc in enumerate(_documents()) if _SPLITS[n % len(_SPLITS)] == split]


@cache
def _documents() -> list[tuple[str, ...]]:
    # Long topics repeat short ones. Each paragraph stays in the shortest, so no split leaks.
    seen: set[str] = set()
    documents = []
    for topic in sorted(topics.values(), key=lambda text: (len(text), text)):
        paragraphs = dict.fromkeys(" ".join(block.split()) for block in topic.split("\n\n"))
        if new := tuple(text for text in paragraphs if _is_prose(text) and text not in seen):
            seen.update(new)
            documents.append(new)
    return documents


def _is_prose(paragraph: str) -> bool:
    """Not a heading, a table or code."""
    letters = sum(character.isalpha() or character == " " for character in paragraph)
    return len(paragraph) >= 80 and letters >= 0.9 * len(paragraph) and paragraph.endswith(".")
