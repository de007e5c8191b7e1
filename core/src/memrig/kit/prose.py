"""Real English text that every Python has: the paragraphs of its own reference manual."""

from functools import cache
from pydoc_data.topics import topics
from typing import Literal

Split = Literal["train", "tune", "test"]
_TURNS: tuple[Split, ...] = ("train", "test", "train", "tune")


def plain_text(split: Split) -> list[tuple[str, ...]]:
    """Documents, as paragraphs. `test` is what runs are measured on: never learn from it."""
    return [each for n, each in enumerate(_documents()) if _TURNS[n % len(_TURNS)] == split]


@cache
def _documents() -> list[tuple[str, ...]]:
    # Long topics repeat short ones. Each paragraph stays in the shortest, so no split leaks.
    seen: set[str] = set()
    documents = []
    for topic in sorted(topics.values(), key=lambda text: (len(text), text)):
        paragraphs = dict.fromkeys(" ".join(block.split()) for block in topic.split("\n\n"))
        if new := tuple(each for each in paragraphs if _is_prose(each) and each not in seen):
            seen.update(new)
            documents.append(new)
    return documents


def _is_prose(paragraph: str) -> bool:
    """Not a heading, a table or code."""
    letters = sum(character.isalpha() or character == " " for character in paragraph)
    return len(paragraph) >= 80 and letters >= 0.9 * len(paragraph) and paragraph.endswith(".")
