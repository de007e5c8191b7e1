"""Rules for whether a bare value fully answers a question, judged from its words.

A wrong bare value is far worse than a needless quotation, so only known patterns pass. Each hop
must attach to the name, or to the hops before it, in one of three ways:

    the R of X    X's R    X R          a noun that X owns
    Which R does X have?                the kind of thing that is asked for
    Who does X V?    X is V in          a verb, with X as its subject
"""

from collections.abc import Sequence
from itertools import pairwise, takewhile

from memrig import names, words
from memrig_addressed.answer_types import AnswerType
from memrig_addressed.evidence import Candidate
from memrig_addressed.index import Entry, Relation
from memrig_addressed.question import Question
from memrig_addressed.text import (
    OPEN,
    PARTICLES,
    PREPOSITIONS,
    QUESTION_WORDS,
    SUBJECT,
    Item,
    kinds,
)
from memrig_addressed.vectors import ONE

_REQUESTS = frozenset(
    words("""
    answer ask check confirm find give identify know list look provide recall remember remind reply
    respond say show state tell want need wonder wondering happen idea q question quick quickly just
    hello hey hi ok okay sorry thanks well kindly again exactly briefly complete full one whole word
    """)
)
_COPULAS = ("is", "are", "was", "were")
_AUXILIARIES = {"be", "do", "modal"}


def asks_no_more(question: Question, candidate: Candidate, record: Entry) -> bool:
    """Whether the question asks only for this path's value. `record` is the last hop's."""
    # Only the subject's sentence counts: "Think of X. Who is the mayor?" may have changed topic.
    in_sentence = [n for n in question.local if not question.sentences[n]]
    matched = [[n for n in in_sentence if row[n] == ONE] for row in candidate.similarity]
    if not (candidate.covered and all(matched) and question.is_whole(candidate.matched)):
        return False
    start = min(question.at, *map(min, matched))
    as_written = len(matched) == 1 and start == question.at and _repeats(question, record)
    return (
        _asks_what_is(question, candidate.hops[-1].relation)
        and _answer_type_fits(question, candidate.hops[-1].relation)
        and not _goes_beyond(question, start, candidate.spare)
        and (as_written or _all_attach(question, candidate, matched))
    )


def awaits_value(question: Question, candidate: Candidate, record: Entry) -> bool:
    """Whether the text stops where the value would stand, unlike "X's mayor is from"."""
    ending, relation = question.items[-1], candidate.hops[-1].relation
    return (
        ending.kind == ":"
        or ending.word in _COPULAS
        or (ending.word == "called" and question.items[-2].word in _COPULAS)
        or (_is_verb(relation) and (ending.word,) == words(relation.name)[-1:])
        or _repeats(question, record)
    )


def _asks_what_is(question: Question, relation: Relation) -> bool:
    """False for "Who should be X's mayor?", "Is X's mayor there?" and "I am X's mayor."."""
    sentence, name = question.sentence, words(relation.name)
    for item, following in pairwise([*sentence, sentence[-1]]):
        if item.kind == "modal" and following.kind != "i" and item.word not in name:
            return False
    word_kinds = [item.kind for item in sentence]
    if "be" not in word_kinds or any(kind in QUESTION_WORDS for kind in word_kinds):
        return True
    return question.unfinished and word_kinds.index("be") > word_kinds.index(SUBJECT)


def _answer_type_fits(question: Question, relation: Relation) -> bool:
    """False for "Where is X's mayor?" and "How is X's mayor?"."""
    if question.answer_type is None:
        return "how" in relation.asks or question.words.isdisjoint(("how", "why"))
    return question.answer_type in (AnswerType.PERSON, *relation.answer_types)


def _repeats(question: Question, record: Entry) -> bool:
    """Whether the text after the name repeats the record's statement, up to the value."""
    tail = " ".join(item.word for item in question.items[question.at + 1 :])
    unfinished = bool(tail) and not question.items[-1].ends_sentence
    return unfinished and names(record.statement, f"{record.subject} {tail} {record.value}")


def _goes_beyond(question: Question, start: int, spare: Sequence[int]) -> bool:
    """Whether any unmatched word is more than part of a request before `start`.

    True for "The deputy mayor of X", "In 1900, who was X's mayor?" and "Who knows X's mayor?".
    """
    items = question.items
    before = [item for item in items[:start] if item.kind != "the"][-1:]
    if any(item.kind in PARTICLES and item.word not in ("up", "out") for item in before):
        return True  # "Who is with X's mayor?", but not "Look up X's mayor."
    return any(
        items[n].word not in _REQUESTS
        or n >= start - (start < question.at)
        or (n > 0 and items[n - 1].kind in QUESTION_WORDS)
        for n in spare
    )


def _all_attach(question: Question, candidate: Candidate, matched: Sequence[Sequence[int]]) -> bool:
    ending, name = question.sentence[-1], words(candidate.hops[-1].relation.name)
    if ending.kind in PREPOSITIONS and ending.word not in (*name, "before"):
        return False  # "Who is X mayor to?"
    span = [question.at]
    for hop, positions in zip(candidate.hops, matched, strict=True):
        if not _attaches(question, hop.relation, positions, min(span), max(span)):
            return False
        span += positions
    return True


def _attaches(
    question: Question, relation: Relation, positions: Sequence[int], low: int, high: int
) -> bool:
    """Whether the relation's words, at `positions`, attach to the items from `low` to `high`."""
    items = question.items
    # A noun must match the record's exactly: a rating is not a rate.
    known = {word.removesuffix("s") for wording in relation.wordings for word in wording}
    noun = all(items[n].word.removesuffix("s") in known for n in positions)
    # A final function word must match too: "plan" is not "plan A".
    noun &= all(kind in OPEN or word in question.words for word, kind in kinds(relation.name)[-1:])
    owned = noun and not relation.ends_in_preposition
    if after := [n for n in positions if n > high]:
        link = _function_kinds(items[high + 1 : min(after)])
        if link[:1] == ["s"] or (not link and question.is_label):
            return owned
        # Only a person or a thing can be on either side of a verb: "Who does X coach?"
        directed = _is_verb(relation) or question.answer_type not in (None, AnswerType.PERSON)
        passive = "by" in question.words - relation.particles
        # "What is X like?" is not about what X likes.
        present = relation.name.partition(" ")[0].endswith("s")
        mismatch = present and any(item.kind == "be" for item in question.sentence)
        if set(link) <= _AUXILIARIES and directed and not (passive or mismatch):
            return True
    if not (before := [n for n in positions if n < low]):
        return False
    link = [kind for kind in _function_kinds(items[max(before) + 1 : low]) if kind != "the"]
    phrase = sum(1 for _ in takewhile(lambda item: item.is_open, items[max(before) :: -1]))
    opener = [item.kind for item in items[: max(before) + 1 - phrase][-1:]]
    if opener in (["what"], ["how"]):
        return noun and bool(link) and link[0] in _AUXILIARIES
    return owned and link in (["of"], ["at"], ["to"]) and opener != ["who"]


def _is_verb(relation: Relation) -> bool:
    """As far as its name shows: "manages", "founded", "born in"."""
    inflected = relation.name.endswith(("s", "ed")) and not relation.name.endswith("ss")
    return inflected or relation.ends_in_preposition


def _function_kinds(items: Sequence[Item]) -> list[str]:
    return [item.kind for item in items if not item.is_open]
