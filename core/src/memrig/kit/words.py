"""Splitting text into words, in any script."""

import unicodedata

import regex

Words = tuple[str, ...]

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(
    rf"""
      [{_UNSPACED}] \p{{M}}*                         # a script without spaces: each letter
    | (?: (?<![\w)]) - (?=\d) )?                      # a minus sign
      (?: [[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]
        | (?<=\d) [.,/] (?=\d) )+                      # 3.5 names neither 3 nor 5
    | \p{{S}} | \#                                    # C++ and C# are not C
    """,
    regex.VERBOSE | regex.VERSION1,
)


def words(text: str) -> Words:
    """Split text into NFKC-normalised, case-folded words.

    Args:
        text: Text in any script. An apostrophe separates words, so "Alex's" contains "alex".

    Example:
        >>> words("Alex's 3.5 km")
        ('alex', 's', '3.5', 'km')
    """
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return tuple(_WORD.findall(folded.replace("\N{MINUS SIGN}", "-")))


def names(text: str, name: str) -> bool:
    """Whether the text contains the name as whole words, ignoring case.

    Args:
        text: The text to search.
        name: One or more words.

    Example:
        >>> names("Alex's dog", "alex"), names("Alexandra's dog", "alex")
        (True, False)
    """
    phrase = " ".join(words(name))
    return bool(phrase) and f" {phrase} " in f" {' '.join(words(text))} "


def word_spans(text: str) -> list[tuple[int, int]]:
    """The (start, end) character offsets of each word.

    Args:
        text: Text in any script. It is not normalised, so the offsets index it directly.

    Example:
        >>> word_spans("Low Tide!")
        [(0, 3), (4, 8)]
    """
    return [match.span() for match in _WORD.finditer(text)]
