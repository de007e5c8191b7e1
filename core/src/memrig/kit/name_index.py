"""Finding which of many names a text holds, in time that does not grow with their number."""

from collections.abc import Iterable

from memrig.kit.words import Words, word_spans, words


class NameIndex:
    """A set of names, matched as whole words and ignoring case.

    Args:
        names: The first names. `add` takes more.

    Example:
        >>> NameIndex(["Ada", "Ada Byron", "Oslo"]).find("Is ADA BYRON in Oslo?")
        [(('ada', 'byron'), 3, 12), (('oslo',), 16, 20)]
    """

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._names: set[Words] = set()
        self._lengths: set[int] = set()
        for name in names:
            self.add(name)

    def add(self, name: str) -> Words:
        """Returns the name's words, by which `find` reports it."""
        if key := words(name):
            self._names.add(key)
            self._lengths.add(len(key))
        return key

    def find(self, text: str) -> list[tuple[Words, int, int]]:
        """Each name's words, start and end, in order. One inside a longer name is left out."""
        located = [
            (w, start, end) for start, end in word_spans(text) for w in words(text[start:end])
        ]
        sequence = tuple(word for word, _, _ in located)
        lengths, found, covered = sorted(self._lengths, reverse=True), [], 0
        for first in range(len(sequence)):
            runs = (sequence[first : first + length] for length in lengths)
            name = next((run for run in runs if run in self._names), ())
            if name and first + len(name) > covered:
                covered = first + len(name)
                found.append((name, located[first][1], located[covered - 1][2]))
        return found


def without_names(text: str, names: Iterable[str], mask: str) -> str:
    """The text with a mask in the place of each name, as `NameIndex` finds them.

    Args:
        text: Any text.
        names: The names to hide.
        mask: What stands for each.

    Example:
        >>> without_names("Is ADA in Adams?", ["Ada"], "X")
        'Is X in Adams?'
    """
    for _, start, end in reversed(NameIndex(names).find(text)):
        text = text[:start] + mask + text[end:]
    return text


def wordings(statement: str, questions: Iterable[str], subject: str, value: str) -> list[str]:
    """A fact's statement and questions, with only its relation left, for an encoder to compare.

    Args:
        statement: Its last mention of the value is dropped, unless that is part of the subject.
        questions: Any that the fact was written with.
        subject: It becomes "it".
        value: The fact's value.

    Example:
        >>> wordings("Ada lives in Oslo", ["Where is Ada?"], "Ada", "Oslo")
        ['it lives in ', 'Where is it?']
    """
    before, found, after = statement.rpartition(value or "\0")
    statement = before + after if found and subject in before + after else statement
    return [without_names(text, [subject], "it") for text in (statement, *questions)]
