"""Word atoms: what counts as one word, in any script."""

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
    """Normalised and case-folded. An apostrophe separates, so "Alex's" names Alex."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    return tuple(_WORD.findall(folded.replace("\N{MINUS SIGN}", "-")))


def names(text: str, name: str) -> bool:
    """Whether the text holds the name as whole words."""
    own = " ".join(words(name))
    return bool(own) and f" {own} " in f" {' '.join(words(text))} "


def word_spans(text: str) -> list[tuple[int, int]]:
    """Where each word starts and ends in the text as it was typed."""
    return [match.span() for match in _WORD.finditer(text)]
