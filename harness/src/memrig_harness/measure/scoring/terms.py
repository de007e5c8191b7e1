"""Splits text into normalised terms. Numbers compare by value, codes with case and sign."""

import unicodedata
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

import regex
from icu4py.breakers import WordBreaker
from text_to_num import alpha2digit, text2num

Keys = tuple[str, ...]

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{M}}]--[{_UNSPACED}\p{{Hangul}}]]"
_TERM = regex.compile(
    rf"""
      (?<unspaced> [{_UNSPACED}] \p{{M}}* )
    | (?<hangul> \p{{Hangul}} )
    | (?<number>
        (?: (?<![\w)]) - )? (?: (?<![\w.]) \. )?
        (?: \d{{1,3}} (?: [ ] \d{{3}} )+ (?!\d) | \d+ )
        (?: [-.,:/] \d+ )* )                                 # a range, a time or a date is one term
    | \p{{Lu}}{{1,3}} - (?![\w-])                              # A-
    | {_LETTER} (?: {_LETTER} | \d )* (?: [+\#]+ (?!\w) )?      # B+, C++, C#
    | [\p{{S}}\p{{N}}\#%]
    """,
    regex.VERBOSE | regex.VERSION1,
)
_DECIMAL = regex.compile(r"-?(?!0\d)(\d{1,3}([, ]\d{3})+|\d*)(\.\d+)?")
_SCALED = regex.compile(
    r"(?<![\w.,])(\d+(?:\.\d+)?) ([Hh]undred|[Tt]housand|(?:[MmBb]|[Tt]r)illion)\b"
)
_SIGNED_MONEY = regex.compile(r"(?<!\w)-(\p{Sc})(?=\d)")
_LINE_NUMBER = regex.compile(r"\n *\d\d?[.)] |\A1[.)] (?=.*\n *2[.)] )", regex.DOTALL)
_WORD_TO_SYMBOL = {"one": "1", "percent": "%"}
_CODE = regex.compile(r"(\p{Lu}{1,3}|\p{Lu}\p{Ll})[-+#]*|\p{L}+\d\w*")
# Korean is spaced, but joins its particles and its copula to a noun.
_PARTICLES = regex.compile(
    "(?:입니다|입니까|이에요|예요|이었|였|습니다|어요|이다|이고|이며|이야|이죠|이?라고|이?라는|이?나"
    "|에서|에게|으?로|부터|까지|[은는이가을를의에와과도만다요])+(?!\\p{Hangul})"
)
_DASHES = str.maketrans(
    "\N{MINUS SIGN}\N{EN DASH}\N{HYPHEN}\N{RIGHT SINGLE QUOTATION MARK}", "---'"
)


class Term(NamedTuple):
    key: str
    """The normalised form, used for comparison."""
    typed: str
    gap: str
    """The spaces and punctuation before it."""
    joined: bool
    """True inside a word, where no name starts or ends."""


@lru_cache(2**14)
def terms_of(text: str) -> tuple[Term, ...]:
    text = unicodedata.normalize("NFKC", text.encode(errors="replace").decode()).translate(_DASHES)
    text = _SCALED.sub(lambda m: f"{Decimal(m[1]) * text2num(m[2].lower(), 'en'):f}", text)
    text = _LINE_NUMBER.sub("\n", _SIGNED_MONEY.sub(r"\1-", text))
    return tuple(_terms(alpha2digit(text, "en", 2)))  # a lone "one" is seldom a number


def keys_of(text: str) -> Keys:
    return tuple(term.key for term in terms_of(text))


def is_code(name: Sequence[Term]) -> bool:
    """Such as IT, B+, Mg or XK99: in another case it is another value."""
    return len(name) == 1 and bool(_CODE.fullmatch(name[0].typed))


def _terms(text: str) -> Iterator[Term]:
    matches = list(_TERM.finditer(text))
    breaks: set[int] = set()
    if any(match["unspaced"] for match in matches):
        breaks = {start for start, _ in WordBreaker(text, "und").segments()}
    for before, match in zip([None, *matches], matches, strict=False):
        typed, gap = match[0], text[before.end() if before else 0 : match.start()]
        joined = False
        if before and not gap and before["unspaced"] and match["unspaced"]:
            joined = match.start() not in breaks
        elif before and not gap and before["hangul"] and match["hangul"]:
            joined = not _PARTICLES.match(text, match.start())
        elif before and not gap and before["number"]:  # the 1990s, 4B
            joined = typed.isascii() and typed[0].isalpha()
        yield Term(_key(typed, bool(match["number"])), typed, gap, joined)


def _key(typed: str, number: bool) -> str:
    if number and _DECIMAL.fullmatch(typed):  # 007 is a code
        digits = f"{Decimal(typed.replace(',', '').replace(' ', '')):f}"
        return digits.rstrip("0").removesuffix(".") if "." in digits else digits
    key = unicodedata.normalize("NFKC", typed.casefold())
    return _WORD_TO_SYMBOL.get(key, key)
