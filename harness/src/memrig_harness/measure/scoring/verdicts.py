"""Reading a yes or a no, or a letter, from a reply's first sentence. The words are English."""

import regex

from memrig_harness.measure.scoring.replies import final_answer

_AFFIRMS = {"yes": True, "true": True, "correct": True}
_AFFIRMS |= {"no": False, "false": False, "incorrect": False}
_WORD = "|".join(_AFFIRMS)
_ENDS = r"(?=\s*[^\w\s]|\s*$|\s+(?:it|that|this|the|he|she|they|because)\b)"
"""What follows a verdict, and not "no" in "No data" or "true" in "True North"."""
_OPENING = regex.compile(rf"\W*(?:answer\W+)?({_WORD}){_ENDS}", regex.IGNORECASE)
_JUDGEMENT = regex.compile(rf"(?:\bis|\w['’]s)(\snot|n\Wt)?\W+({_WORD}){_ENDS}", regex.IGNORECASE)  # noqa: RUF001
_BOTH = regex.compile(r"\b(yes|no|true|false)\W+((or|and)\W+)?(?!\1)(?1)\b", regex.IGNORECASE)
_LETTER = regex.compile(
    r"(?<![\w.])([AB])(?=\s*$|[.,:)*\]]|\s+[-(]|\s+(?:is|or|and)\b)|\A\W*(B)\s", regex.MULTILINE
)
"""A lone "A" before a word may be the article."""


def yes_or_no(reply: str) -> str | None:
    """None for a reply that gives neither, or both."""
    sentence = regex.split(r"(?<=[.!?])\s|\n", final_answer(reply), maxsplit=1)[0]
    verdicts = {_AFFIRMS[m[2].lower()] != bool(m[1]) for m in _JUDGEMENT.finditer(sentence)}
    if opening := _OPENING.match(sentence):
        verdicts = {_AFFIRMS[opening[1].lower()]}
    both = _BOTH.search(sentence)
    return None if both or len(verdicts) != 1 else "yes" if verdicts.pop() else "no"


def letter(reply: str) -> str | None:
    """None for a reply that gives neither A nor B, or both, as one that repeats the list does."""
    letters = set(map("".join, _LETTER.findall(final_answer(reply))))
    return letters.pop() if len(letters) == 1 else None
