"""The paths that a question could mean, each with the integers that the channel judges it by.

    What is the  colour of the  kettle of  SUBJECT ?      the path (kettle, colour)
      0   0  0     0     0  0    ONE    0     0    0      likeness to the first hop's words
      0   0  0    ONE    0  0     0     0     0    0      to the second's

A path is one of the subject's facts, then one of its value's, and so on.
"""

from bisect import bisect
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from memrig import names
from memrig_addressed.index import FactIndex, Place, Relation
from memrig_addressed.names import Mention
from memrig_addressed.question import Question
from memrig_addressed.settings import MOST_HOPS
from memrig_addressed.sorts import NAMED_BY, Sort
from memrig_addressed.text import ASKING, KINDS, Item, is_negated
from memrig_addressed.vectors import AKIN, CUES, ONE, Integers, Vectors

BRANCHES = 8
"""Facts of one subject that go to the channel: those whose words the question is most like."""
TRACE = ONE // 5
"""In a chain, each hop needs a word of the question that is its own, and this much like it."""
_DISTANCES = (-8, -5, -3, -2, -1, 0, 1, 2, 3, 4, 6, 9)
_SHAPE = len(KINDS) + len(_DISTANCES) + 1 + 3 + len(CUES) + 4
PAST_CUE = _SHAPE - 4 - len(CUES)
_EACH_HOP = 2 + 6
WIDTH = _SHAPE + MOST_HOPS * _EACH_HOP + len(ASKING) + 1


class Fit(NamedTuple):
    """What the judge of wording sees of one hop. Each runs from 0 to ONE."""

    explained: int
    """The mean likeness of the question's words to the relation's."""
    covered: int
    """And of the relation's to the question's, in its nearest wording."""
    best: int
    second: int
    exact: int
    same_sort: int
    """Both ask for a person, a place, a time or an amount."""
    other_sort: int
    wrong_value: int
    """It is a figure and none is asked for, or the reverse."""


class _Hop(NamedTuple):
    place: Place
    relation: Relation
    alike: list[int]
    """[items] each one's greatest likeness to a word of the relation."""
    covered: list[int]
    """How far the question covers the relation's wordings."""


class Candidate(NamedTuple):
    hops: Sequence[_Hop]
    alike: Sequence[Sequence[int]]
    """[hops][items]"""
    fits: Sequence[Fit]
    outnamed: bool
    """The question names a stored relation that this path leaves unexplained."""
    spare: Sequence[int]
    """The words of the subject's sentence that are not this path's."""
    covered: bool
    """The question has the exact name, all of some wording of each hop, and no other relation."""

    @property
    def path(self) -> tuple[Place, ...]:
        return tuple(hop.place for hop in self.hops)

    @property
    def matched(self) -> list[int]:
        """The items that are words of its relations."""
        return [n for n, column in enumerate(zip(*self.alike, strict=True)) if ONE in column]


class Evidence:
    """Of one mention in a text."""

    def __init__(
        self, text: Sequence[Item], mention: Mention, fact_index: FactIndex, vectors: Vectors
    ):
        self._fact_index, self._vectors = fact_index, vectors
        self.places = fact_index.about(mention.name, mention.spelling(text))
        self.question = question = Question(text, mention, fact_index.subject(self.places[0]))
        self._words = [question.items[n].word for n in question.open]
        self._compared: dict[Relation, tuple[list[int], list[int]]] = {}
        named = (
            [n for n in each.places if question.items[n].is_open]
            for each in fact_index.relation_names.within(question.items)
        )
        self._named = [places for places in named if places and places[0] in question.own]

    def candidates(self, hops: int, places: Sequence[Place] = ()) -> list[Candidate]:
        """Those that start at these places, or by default at any of the subject's."""
        return list(self._extended([], places or self.places, hops))

    def named(self, candidate: Candidate) -> int:
        """How many of its relations the question names in full, small words included."""
        text = " ".join(item.word for item in self.question.items)
        return sum(names(text, hop.relation.name) for hop in candidate.hops)

    def borrows(self, candidate: Candidate) -> bool:
        """Whether a hop's likeliest word is said of someone else: "X's mayor? Thanks, Y." """
        question = self.question
        if not (question.open and any(question.sentences)):
            return False
        anchors = (max(question.open, key=row.__getitem__) for row in candidate.alike)
        return any(question.is_anothers(n, candidate.matched) for n in anchors)

    def hints_at_past(self, candidate: Candidate) -> bool:
        marks = self.question.in_play(candidate.matched), self._relations_own(candidate)
        free = (n for n, (live, own) in enumerate(zip(*marks, strict=True)) if live and not own)
        return any(self._cues(n)[0] == ONE or self.question.items[n].kind == "used" for n in free)

    def features(self, candidate: Candidate) -> Integers:
        """[items, WIDTH] for the judge of syntax."""
        alike, opened = np.array(candidate.alike), self.question.open
        features = np.zeros((alike.shape[1], WIDTH), np.int64)
        features[:, :_SHAPE] = self._shape
        for number, (hop, own) in enumerate(zip(candidate.hops, alike, strict=True)):
            start = _SHAPE + number * _EACH_HOP
            features[:, start], features[:, start + 1] = own, own // ONE * ONE
            features[:, start + 2 : start + _EACH_HOP] = hop.covered
        asks = candidate.hops[-1].relation.asks
        # The first of each hop's likeliest words, in the order in which words bind to the name.
        anchors = alike[:, opened].argmax(1) if opened else [0]
        ordered = all(first < second for first, second in pairwise(anchors))
        features[:, -len(ASKING) - 1 :] = [ONE * ordered, *(ONE * (w in asks) for w in ASKING)]
        features[self._relations_own(candidate), PAST_CUE : PAST_CUE + len(CUES)] = 0
        features[:, PAST_CUE] *= self.question.in_play(candidate.matched)
        return features

    def _relations_own(self, candidate: Candidate) -> list[bool]:
        """[items] Those of "last name" or "weight before" say nothing about time."""
        particles = {word for hop in candidate.hops for word in hop.relation.particles}
        matched, items = candidate.matched, self.question.items
        return [n in matched or item.word in particles for n, item in enumerate(items)]

    def _extended(
        self, path: list[_Hop], places: Sequence[Place], hops: int
    ) -> Iterator[Candidate]:
        for hop in sorted(map(self._hop, places), key=lambda hop: -hop.covered[1])[:BRANCHES]:
            longer = [*path, hop]
            alike = self._divided(longer)
            apart = self._apart(alike)
            if apart or not path:
                yield self._candidate(longer, alike)
            if apart and len(longer) < min(hops, len(self._words)):
                yield from self._extended(longer, self._fact_index.onward(hop.place), hops)

    def _hop(self, place: Place) -> _Hop:
        relation = self._fact_index.relations[place]
        if relation not in self._compared:
            self._compared[relation] = self._compare(relation)
        return _Hop(place, relation, *self._compared[relation])

    def _compare(self, relation: Relation) -> tuple[list[int], list[int]]:
        """A generic noun, such as "year", is akin to its question word."""
        question, alike = self.question, [0] * len(self.question.items)
        implied = question.sort.value if question.sort else ()
        best = {word: AKIN * (word in implied) for each in relation.wordings for word in each}
        for n, word in zip(question.open, self._words, strict=True):
            for other in best:
                likeness = self._vectors.alike(word, other)
                # Who calls X a town does not mean "town" by another word too.
                likeness *= other != question.title or likeness == ONE
                alike[n], best[other] = max(alike[n], likeness), max(best[other], likeness)
        wordings = relation.wordings
        own = max(([best[word] for word in each] for each in wordings), key=_mean, default=[0])
        sizes = ONE // len(own), ONE // max(len(wordings), 1)
        return alike, [ONE, _mean(own), min(own), max(own), *sizes]

    def _divided(self, path: Sequence[_Hop]) -> list[list[int]]:
        """[hops][items]. A word that stands twice serves two hops, the nearer one first."""
        alike = [hop.alike.copy() for hop in path]
        for places in self._repeated:
            for rank, row in enumerate([row for row in alike if row[places[0]] == ONE]):
                for n in places:
                    row[n] = ONE * (n == places[min(rank, len(places) - 1)])
        return alike

    def _apart(self, alike: Sequence[Sequence[int]]) -> bool:
        """Whether each hop has a word that is more like it than like any other."""
        columns = ([row[n] for row in alike] for n in self.question.open)
        owners = {c.index(top) for c in columns if (top := max(c)) >= TRACE and c.count(top) == 1}
        return len(owners) == len(alike)

    @cached_property
    def _repeated(self) -> list[list[int]]:
        """The places of each word that stands more than once."""
        return [
            [n for n, own in zip(self.question.open, self._words, strict=True) if own == word]
            for word in dict.fromkeys(self._words)
            if self._words.count(word) > 1
        ]

    @cached_property
    def _shape(self) -> Integers:
        """What is the same for every path."""
        question = self.question
        shape = np.zeros((len(question.items), _SHAPE), np.int64)
        distance, sentence = len(KINDS), len(KINDS) + len(_DISTANCES) + 1
        for n, (item, row) in enumerate(zip(question.items, shape, strict=True)):
            row[KINDS[item.kind]] = row[sentence + 1 + question.sentences[n]] = ONE
            row[distance + bisect(_DISTANCES, n - question.at)] = ONE
            row[sentence + 3 : -4] = self._cues(n)
        for places in self._repeated:
            shape[places, -4] = ONE
        shape[-1, -3] = ONE
        shape[:, -2:] = ONE * question.recased, ONE * question.loose
        return shape

    def _candidate(self, path: Sequence[_Hop], alike: Sequence[Sequence[int]]) -> Candidate:
        question, best = self.question, [max(column) for column in zip(*alike, strict=True)]
        covered = all(hop.covered[2] == ONE for hop in path)
        unexplained = [places for places in self._named if all(best[n] < ONE for n in places)]
        fits = [
            Fit(*self._overlap(hop, row, best), *self._agreement(hop, last=hop is path[-1]))
            for hop, row in zip(path, alike, strict=True)
        ]
        outnamed = any(not covered or question.is_link(each) for each in unexplained)
        last = path[-1].relation
        spare = [n for n in question.own if best[n] < ONE and not self._is_implied(n, last)]
        covered &= not (unexplained or question.loose)
        covered &= all(hop.relation.particles <= question.words for hop in path)
        covered &= is_negated(question.words) == any(hop.relation.negated for hop in path)
        return Candidate(path, alike, fits, outnamed, spare, covered)

    def _is_implied(self, n: int, relation: Relation) -> bool:
        """A generic noun of the relation's sort, or a cue such as "former"."""
        return NAMED_BY.get(self.question.items[n].word) in relation.sorts or ONE in self._cues(n)

    def _cues(self, n: int) -> Sequence[int]:
        """The "old" of "how old" says nothing about time."""
        items = self.question.items
        silent = not items[n].word or (n and items[n - 1].word == "how")
        return [0] * len(CUES) if silent else self._vectors.cues(items[n].word)

    def _overlap(self, hop: _Hop, row: Sequence[int], best: Sequence[int]) -> tuple[int, ...]:
        # A word that another hop explains better counts neither way.
        left = [row[n] for n in self.question.own if row[n] == best[n] or best[n] < TRACE] or [0]
        second, first = sorted([0, *row])[-2:]
        return _mean(left), hop.covered[1], first, second, ONE * (first == ONE)

    def _agreement(self, hop: _Hop, *, last: bool) -> tuple[int, ...]:
        sort, relation = self.question.sort, hop.relation
        if sort is None or not last:
            return 0, 0, 0
        same, counts = sort in relation.sorts, sort in (Sort.TIME, Sort.AMOUNT)
        found = same, bool(relation.sorts) and not same, counts != relation.figure
        return tuple(ONE * each for each in found)


def _mean(values: Sequence[int]) -> int:
    return sum(values) // len(values)
