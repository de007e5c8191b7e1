"""A text as seen from one mention of a subject in it: which of its words could name a relation.

Where was X born?                a question, of answer type PLACE
The place of birth of X is       a label: unfinished, and with no word but a relation's name
X place of birth                 a label too
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise, takewhile

from memrig_addressed.answer_types import answer_type_of
from memrig_addressed.names import Mention
from memrig_addressed.text import QUESTION_WORDS, SUBJECT, Item

REACH = 28
"""How many items on each side of the subject are looked at."""
_TITLES = ("city", "town", "village", "island", "state", "province")
_HONORIFICS = ("mr", "mrs", "ms", "dr", "prof", "st", "mt")
_IN_A_NAME = ("the", "of", "s", "at", "by", "and", "name", ",")
_IN_A_CLAUSE = ("the", "a", "be", "do", "modal", "it", "i", "that", "to", *QUESTION_WORDS)


class Question:
    def __init__(self, text: Sequence[Item], mention: Mention, subject: str) -> None:
        items, at = _around(text, mention, dotted=subject.endswith("."))
        self.title = _title(items[:at])
        if self.title:
            items, at = [*items[: at - 3], *items[at:]], at - 3
        self.items, self.at = items, at
        self._ends = ends = [0, *accumulate(item.ends_sentence for item in items[:-1])]
        self.sentences = [(end > ends[at]) - (end < ends[at]) for end in ends]
        """[items] -1 before the subject's sentence, 0 in it, and 1 after it."""
        nearest = sorted(_by_binding(items, at), key=lambda n: self.sentences[n] != 0)
        self.open = [n for n in nearest if items[n].is_open]
        """The positions of the open words, in the order in which they bind to the name."""
        self.local = [n for n in self.open if not self.sentences[n]] or self.open
        """Those in the subject's sentence, or all of them if it has none."""
        sentence = [n for n, side in enumerate(self.sentences) if not side]
        self.sentence = [items[n] for n in sentence if not items[n].ends_sentence]
        self.words = frozenset(items[n].word for n in sentence)
        self.answer_type = answer_type_of([(items[n].word, items[n].kind) for n in sentence])
        self.unfinished = not any(
            items[n].ends_sentence or items[n].kind in QUESTION_WORDS for n in sentence
        )
        self.is_label = (
            self.unfinished and bool(self.local) and {*self.local} <= {*_noun_phrase(items, at)}
        )
        later = (item for item, side in zip(items, self.sentences, strict=True) if side > 0)
        self.is_last = not any(item.kind in ("?", *QUESTION_WORDS) for item in later)
        self.loose = mention.loose
        has_capitals = any(char.isupper() for char in subject)
        self.recased = has_capitals and not any(text[n].capital for n in mention.positions)
        self.plainly_named = self.is_whole(()) and not self.recased
        """The name is exact, in its stored case, and not part of a longer name."""

    def is_whole(self, matched: Sequence[int]) -> bool:
        """Whether the name is exact and not part of a longer one. "The CEO of X" is not one."""
        items, head = list(self.items), self.at - 2
        if head in matched and items[head + 1].kind == "of":
            items[head] = Item(items[head].word, "plain", False)
        return not (self.loose or _in_longer_name(items, self.at))

    def in_play(self, matched: Sequence[int]) -> list[bool]:
        """[items] False in a side remark, such as "The old one broke."."""
        asking = (n for n, item in enumerate(self.items) if item.kind in ("?", *QUESTION_WORDS))
        relevant = {self._ends[n] for n in (self.at, *matched, *asking)}
        return [end in relevant for end in self._ends]

    def is_anothers(self, n: int, matched: Sequence[int]) -> bool:
        """Whether item n is in another sentence, where it belongs to someone else.

        That is a name, or "my". A later sentence with a pronoun may still be about this subject.
        """
        if not self.sentences[n]:
            return False
        others = (m for m, end in enumerate(self._ends) if end == self._ends[n])
        sentence = [self.items[m] for m in others if m not in matched]
        if self.sentences[n] > 0 and any(item.kind == "it" for item in sentence):
            return False
        edge = Item("", ".", False)
        padded = [edge, *sentence, edge]
        return any(
            item.kind == "capital"
            or item.word in ("my", "our", "your")
            or (item.is_open and after.kind == "s" and before.kind not in ("the", "a", "that"))
            for before, item, after in zip(padded, sentence, padded[2:], strict=False)
        )

    def is_link(self, positions: Sequence[int]) -> bool:
        """Whether these words are placed like a relation: after a possessive, or before "of"."""
        before, after = self.items[: positions[0]][-1:], self.items[positions[-1] + 1 :][:1]
        return any(item.kind == "s" for item in before) or any(item.kind == "of" for item in after)


def _around(text: Sequence[Item], mention: Mention, *, dotted: bool) -> tuple[list[Item], int]:
    """The items near a mention, with one SUBJECT item in its place, and that item's index."""
    first, last = mention.positions[0], mention.positions[-1]
    before = text[max(first - REACH, 0) : first]
    inside = [text[n] for n in range(first, last) if n not in mention.positions and text[n].is_open]
    start = last + 1 + (dotted and any(item.kind == "." for item in text[last + 1 : last + 2]))
    return [*before, Item("", SUBJECT, True), *inside, *text[start : start + REACH]], len(before)


def _title(before: Sequence[Item]) -> str:
    """In "Which river crosses the town of X?", the town is X itself, and not a relation."""
    asks_for_other = any(a.kind == "what" and b.is_open for a, b in pairwise(before))
    last = [item.word for item in before[-3:]]
    return last[1] if asks_for_other and last[::2] == ["the", "of"] and last[1] in _TITLES else ""


def _by_binding(text: Sequence[Item], subject: int) -> list[int]:
    """Positions in binding order: possessives ("the colour of X's kettle"), then leftwards."""
    after = range(subject + 1, len(text))
    owned = [*takewhile(lambda n: text[n].kind == "s" or text[n].is_open, after)]
    if owned and text[owned[0]].kind != "s":
        owned = []
    return [*owned, *reversed(range(subject)), *after[len(owned) :]]


def _noun_phrase(text: Sequence[Item], subject: int) -> list[int]:
    """The noun phrase that the name is part of: "the R of X", "X's R", or "X R" with no clause."""

    def in_name(n: int) -> bool:
        return text[n].is_open or text[n].kind in _IN_A_NAME

    before, after = [*takewhile(in_name, reversed(range(subject)))], range(subject + 1, len(text))
    # The phrase starts at a "the" that does not follow "of", which excludes a request before it.
    begins = (n for n in before if text[n].kind == "the" and n < subject - 1)
    start = next((n for n in begins if not n or text[n - 1].kind != "of"), 0)
    links = [text[n].kind for n in before if text[n].kind != "the"]
    before = [n for n in before if n >= start] if links[:1] == ["of"] else []
    if [text[n].kind for n in after[:1]] == ["s"]:
        return [*before, *takewhile(in_name, after)]
    keywords = not subject and (text[-1].is_open or text[-1].kind == "name")
    return [*after] if keywords and all(it.kind not in _IN_A_CLAUSE for it in text) else before


def _in_longer_name(text: Sequence[Item], subject: int) -> bool:
    """Such as Port X, X 2, Bank of X, X of Tull, or Pell, X.

    A capital at the start of a complete sentence is no evidence: "Describe X."
    """
    unfinished = not text[-1].ends_sentence
    kinds = ["capital" if unfinished and it.is_open and it.capital else it.kind for it in text]
    before, after = text[:subject][-2:], text[subject + 1 : subject + 2]
    if [item.kind for item in before[1:]] == ["."] and before[0].word in _HONORIFICS:
        return True
    # Will Henry, or Henry I
    beside = [*before[1:], *after] if before and not before[0].ends_sentence else after
    return any(item.capital and item.kind in ("modal", "i", "a") for item in beside) or any(
        side[:1] in (["capital"], ["number"]) or side[:2] in (["of", "capital"], [",", "capital"])
        for side in (kinds[:subject][::-1], kinds[subject + 1 :])
    )
