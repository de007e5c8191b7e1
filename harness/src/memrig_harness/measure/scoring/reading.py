"""Splits a reply into clauses, to find where it names a value and whether it asserts it.

The words for denying, refusing and listing are English. In other languages only naming counts.
"""

from collections.abc import Container, Iterable, Sequence
from itertools import accumulate, pairwise

import regex

from memrig_harness.measure.scoring.terms import Term, is_code, keys_of, terms_of


def _word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_COMMON_WORDS = _word_set(
    "a i am an as at be by do go he if in is it me my no of on or so to up us we "
    "one the and are was for her his its not you can may will"
)
"""Common words that can also be values, such as a grade, a country's code or a month."""
_NEGATIONS = _word_set("not no never none cannot neither nor unable")
_CONTRASTS = _word_set("but however although though instead whereas")
_COPULAS = _word_set("is was are were")
_RELATIVES = _word_set("which who whose where that")
_HEDGES = _word_set("or maybe perhaps possibly probably actually rather")
_ARTICLES = _word_set("the a an")
_FILLERS = _ARTICLES | _HEDGES | _word_set("yes sure well ok okay thanks")
_TITLES = _word_set("Dr Mr Mrs Ms Prof St Mt")
_DENIAL = regex.compile(
    r"(is|was|are|were)(n t| not(?! only| just)| never| wrong| incorrect)\b|(cannot|can t) be\b"
)
_REFUSAL = regex.compile(
    r"\b(i|we) (\w+ ){0,3}?(not|no|t|cannot|unable)( \w+){0,3}? "
    r"(know|sure|idea|aware|information|access|say|tell|answer|provide|find|recall|remember)\b"
)
_SENTENCE_END = regex.compile(r"[.!?;]\W*\s|[。\n]")
_CLAUSE_END = regex.compile(r"[,:()、—]| - ")
_SHORT_SENTENCE = 5
"""A sentence of this many terms, or fewer, that names a value does little else."""
_LIST_ITEMS = {"N": "N+", "D": "D+w?", "w": "w(?=[,oa.]|$)|(?<=[,oa])ww(?=[,oa.]|$)"}
"""Patterns over `Text._shape` for one item in a list of names, numbers or common words."""


def inside(span: range, covers: Iterable[range]) -> bool:
    return any(len(span) < len(c) and c.start <= span.start and span.stop <= c.stop for c in covers)


class Text:
    def __init__(self, text: str) -> None:
        self.terms = terms = terms_of(text)
        self.keys = tuple(term.key for term in terms)
        titles = [False, *(term.typed in _TITLES for term in terms)]
        ends = [bool(_SENTENCE_END.search(t.gap)) and not titles[n] for n, t in enumerate(terms)]
        turns = [ends[n] or term.key in _CONTRASTS for n, term in enumerate(terms)]
        breaks = [turns[n] or bool(_CLAUSE_END.search(term.gap)) for n, term in enumerate(terms)]
        # For each term, the number of its sentence, its statement (up to a "but") and its clause.
        self._sentences, self._statements, self._clauses = (
            list(accumulate(flags)) for flags in (ends, turns, breaks)
        )

    def find(self, name: str) -> list[range]:
        """The spans where the name occurs as whole words."""
        name_terms, keys = terms_of(name), keys_of(name)
        starts = (n for n, key in enumerate(self.keys) if keys and key == keys[0])
        spans = (range(n, n + len(keys)) for n in starts if self.keys[n : n + len(keys)] == keys)
        return [span for span in spans if self._is_whole(span) and self._is_value(span, name_terms)]

    def echoes(self, span: range, question: "Text") -> bool:
        """Whether the span and a neighbouring word also occur together in the question."""
        for start, stop in ((span.start - 1, span.stop), (span.start, span.stop + 1)):
            if start >= 0 and self._in_one_clause(start, stop - 1):
                run = self.keys[start:stop]
                if any(question.keys[n : n + len(run)] == run for n in range(len(question.keys))):
                    return True
        return False

    def shared_with(self, other: "Text") -> list[range]:
        """Each pair of neighbouring terms that the other text has too."""
        pairs = set(pairwise(other.keys))
        starts = (n for n, pair in enumerate(pairwise(self.keys)) if pair in pairs)
        return [range(n, n + 2) for n in starts if self._in_one_clause(n, n + 1)]

    def denies(self, span: range, quoted: Container[int]) -> bool:
        """As in: it is not X; X is not it; I do not know of X. `quoted` terms deny nothing."""
        statement = (n for n in _segment(self._statements, span.start) if n not in quoted)
        if _REFUSAL.search(" ".join(self.keys[n] for n in statement)):
            return True
        after = [n for n in _segment(self._clauses, span[-1]) if n >= span.stop][:3]
        denial = _DENIAL.match(" ".join(self.keys[n] for n in after))
        if denial and after[denial[0].count(" ")] not in quoted:
            return True
        before = (n for n in _segment(self._clauses, span.start) if n < span.start)
        return any(n not in quoted and self._negates(n) for n in before)

    def is_aside(self, span: range, answer: range) -> bool:
        """Whether the span is only a remark after the answer: Paris, which is near Lyon."""
        sentence = _segment(self._sentences, span.start)
        if span.start < answer.stop or len(sentence) <= _SHORT_SENTENCE:
            return False
        between = self.keys[max(answer.stop, sentence.start) : span.start]
        if answer[-1] in sentence and _RELATIVES.isdisjoint(between):
            return False
        # It is a second answer if it is phrased like the first, or with a copula or a hedge.
        before, after = self._word_before(span), self.keys[span.stop : span.stop + 1]
        opens = before is None and not _COPULAS.isdisjoint(after)
        return not (
            opens
            or (before and before in (self._word_before(answer), *_COPULAS))
            or not _HEDGES.isdisjoint(between[:1] + between[-1:])
        )

    def lists_others(self, span: range, right: Sequence[range]) -> bool:
        """Whether it is one of several guesses: X or Y; X, Y and Z; X, Y, Z, W; or only X, Y, Z."""
        shape, place = self._shape(span, right)
        kind = next((k for k in map(self._kind, span) if k in _LIST_ITEMS), "w")
        item = f"(?:R{'w?' if kind == 'D' else ''}|{_LIST_ITEMS[kind]})"
        joint = ",?o(?:w{1,3}(?=[NDR]))?|,?a|,"
        chains = regex.finditer(f"{item}(?:(?:{joint}){item})+", shape)
        chain = next((m[0] for m in chains if m.start() <= place < m.end()), "")
        others = len(regex.findall(f"{kind}+", chain))
        if others >= (1 if "o" in chain else 2 if "a" in chain else 3):
            return True
        bare = regex.fullmatch(f"(?:[,.]?{item}(?=[,.]|$))+", shape)
        return bool(bare) and len(regex.findall(f"{kind}+", shape)) > 1

    def _shape(self, span: range, right: Sequence[range]) -> tuple[str, int]:
        """The text as a string of term classes and punctuation, and the index of `span` in it.

        R is a right value, N a word of a name, D a number, o is "or", a "and", and w another word.
        """
        shape, place = "", 0
        inner = {n for answer in right for n in answer[1:]}
        starts = {answer.start for answer in right}
        for n, term in enumerate(self.terms):
            if n in inner:
                continue
            if n and {",", "/", "\n"} & set(term.gap) and not {".", ":"} & set(term.gap):
                shape += ","
            elif n and self._sentences[n] != self._sentences[n - 1]:
                shape += "."
            if n in starts:  # with the rest of a longer name
                shape = (shape.rstrip("N") if self._kind(n) == "N" else shape) + "R"
                place = len(shape) - 1 if n == span.start else place
            elif not (shape.endswith("R") and self._kind(n) == "N"):
                shape += self._kind(n)
        return shape, place

    def _kind(self, n: int) -> str:
        key, typed = self.keys[n], self.terms[n].typed
        ranges = key == "to" and n and all(k.isdecimal() for k in self.keys[n - 1 : n + 2 : 2])
        if key in ("or", "and") or ranges:
            return "a" if key == "and" else "o"
        if (key in _FILLERS and not typed.isupper()) or (
            not typed[-1].isalnum() and len(typed) == 1
        ):
            return ""
        return "N" if typed[0].isupper() else "D" if typed[-1].isdecimal() else "w"

    def _word_before(self, span: range) -> str | None:
        earlier = (n for n in reversed(_segment(self._sentences, span.start)) if n < span.start)
        return next((self.keys[n] for n in earlier if self.keys[n] not in _ARTICLES), None)

    def _negates(self, n: int) -> bool:
        if self.keys[n] == "t":
            return self.terms[n].gap == "'"
        return self.keys[n] in _NEGATIONS and self.keys[n + 1 : n + 2] not in (("only",), ("just",))

    def _is_whole(self, span: range) -> bool:
        return not any(self.terms[n].joined for n in (span.start, span.stop) if n < len(self.terms))

    def _is_value(self, span: range, name: Sequence[Term]) -> bool:
        """A code must match in case. A common word must not be used in its ordinary sense."""
        term, wanted = self.terms[span.start], name[0].typed
        ordinary = len(name) == 1 and term.typed.casefold() in _COMMON_WORDS
        if is_code(name) and (wanted.isupper() or not ordinary):
            gaps = [self.terms[n].gap for n in (span.start, span.stop) if 0 < n < len(self.terms)]
            if term.typed != wanted or (len(wanted) == 1 and {"-", "'", "."} & set(gaps)):
                return False
        is_one = term.typed.casefold() == "one" and wanted == "1"
        if is_one and self._word_before(span) not in (None, *_COPULAS):  # "a hard one"
            return False
        if not ordinary or not self._in_one_clause(span.start, span.stop):
            return True
        # A capital shows that it is the value, unless the word would have had one anyway.
        opens = _segment(self._sentences, span.start).start == span.start
        marked = wanted[1:].isupper() or (wanted[0].isupper() and (len(wanted) > 2 or not opens))
        return term.typed == wanted != "I" and marked

    def _in_one_clause(self, first: int, last: int) -> bool:
        return last < len(self.terms) and self._clauses[first] == self._clauses[last]


def _segment(numbers: Sequence[int], place: int) -> range:
    """The terms with the same sentence, statement or clause number as the one at `place`."""
    start = numbers.index(numbers[place])
    return range(start, start + numbers.count(numbers[place]))
