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
