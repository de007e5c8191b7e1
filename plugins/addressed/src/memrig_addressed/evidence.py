"""The paths that a question could mean, and the integer features that the channel scores.

    What is the  colour of the  kettle of  SUBJECT ?      the path (kettle, colour)
      0   0  0     0     0  0    ONE    0     0    0      similarity to the first hop's words
      0   0  0    ONE    0  0     0     0     0    0      to the second's

A path is one of the subject's facts, then one of its value's, and so on.
"""

from bisect import bisect
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from heapq import nlargest
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from memrig import names
from memrig_addressed.answer_types import NAMED_BY, AnswerType
from memrig_addressed.index import FactIndex, Place, Relation
from memrig_addressed.names import Mention
from memrig_addressed.question import Question
from memrig_addressed.settings import MAX_HOPS
from memrig_addressed.text import ASKING, KINDS, Item, is_negated
from memrig_addressed.vectors import CUES, ONE, RELATED, Integers, Vectors

BRANCHES = 8
"""How many of a subject's facts go to the channel: those most similar to the question."""
MIN_SIMILARITY = ONE // 5
"""In a chain, each hop needs a question word to itself, with at least this similarity."""
_DISTANCES = (-8, -5, -3, -2, -1, 0, 1, 2, 3, 4, 6, 9)
_COMMON = len(KINDS) + len(_DISTANCES) + 1 + 3 + len(CUES) + 4
PAST_CUE = _COMMON - 4 - len(CUES)
_PER_HOP = 2 + 6
WIDTH = _COMMON + MAX_HOPS * _PER_HOP + len(ASKING) + 1


class WordingFit(NamedTuple):
    """The wording scorer's features for one hop. Each runs from 0 to ONE."""

    explained: int
    """The mean similarity of the question's words to the relation's."""
    covered: int
    """The mean similarity of the relation's words to the question's, in its closest wording."""
    best: int
    second: int
    exact: int
    same_type: int
    """Both ask for a person, a place, a time or an amount."""
    other_type: int
    wrong_value: int
    """The value is numeric and the question asks for no number or date, or the reverse."""


class _Hop(NamedTuple):
    place: Place
    relation: Relation
    similarity: list[int]
    """[items] Each item's highest similarity to a word of the relation."""
    covered: list[int]
    """ONE; the closest wording's mean, min and max similarity; 1 / its length; 1 / wordings."""


class Candidate(NamedTuple):
    hops: Sequence[_Hop]
    similarity: Sequence[Sequence[int]]
    """[hops][items]"""
    fits: Sequence[WordingFit]
    names_other: bool
    """The question names a stored relation that this path leaves unexplained."""
    spare: Sequence[int]
    """The words of the subject's sentence that this path does not match."""
    covered: bool
    """The question has the exact name, a whole wording of each hop, and no other relation."""

    @property
    def path(self) -> tuple[Place, ...]:
        return tuple(hop.place for hop in self.hops)

    @property
    def matched(self) -> list[int]:
        """The items that are words of its relations."""
        return [n for n, column in enumerate(zip(*self.similarity, strict=True)) if ONE in column]


class Evidence:
    """The candidate paths and their features, for one mention in a text."""

    def __init__(
        self, text: Sequence[Item], mention: Mention, fact_index: FactIndex, vectors: Vectors
    ):
        self._fact_index, self._vectors = fact_index, vectors
        self.places = fact_index.about(mention.name, mention.spelling(text))
        self.question = question = Question(text, mention, fact_index.subject(self.places[0]))
        self._words = [question.items[n].word for n in question.open]
        self._best = cache(self._best_match)
        self._compared: dict[Relation, tuple[list[int], list[int]]] = {}
        named = (
            [n for n in relation.positions if question.items[n].is_open]
            for relation in fact_index.relation_names.within(question.items)
        )
        self._named = [
            positions for positions in named if positions and positions[0] in question.local
        ]

    def candidates(self, hops: int, places: Sequence[Place] = ()) -> list[Candidate]:
        """The paths that start at these keys, or by default at any of the subject's."""
        return list(self._extended([], places or self.places, hops))

    def named(self, candidate: Candidate) -> int:
        """How many of its relations the question names in full, function words included."""
        text = " ".join(item.word for item in self.question.items)
        return sum(names(text, hop.relation.name) for hop in candidate.hops)

    def is_misattributed(self, candidate: Candidate) -> bool:
        """Whether a hop's closest word is about someone else, as in "X's mayor? Thanks, Y."."""
        question = self.question
        if not (question.open and any(question.sentences)):
            return False
        anchors = (max(question.open, key=row.__getitem__) for row in candidate.similarity)
        return any(question.is_anothers(n, candidate.matched) for n in anchors)

    def hints_at_past(self, candidate: Candidate) -> bool:
        masks = self.question.in_play(candidate.matched), self._relation_words(candidate)
        free = (
            n
            for n, (relevant, in_relation) in enumerate(zip(*masks, strict=True))
            if relevant and not in_relation
        )
        return any(self._cues(n)[0] == ONE or self.question.items[n].kind == "used" for n in free)

    def features(self, candidate: Candidate) -> Integers:
        """[items, WIDTH] The syntax network's input."""
        similarity, content = np.array(candidate.similarity), self.question.open
        features = np.zeros((similarity.shape[1], WIDTH), np.int64)
        features[:, :_COMMON] = self._common_features
        for number, (hop, row) in enumerate(zip(candidate.hops, similarity, strict=True)):
            start = _COMMON + number * _PER_HOP
            features[:, start], features[:, start + 1] = row, row // ONE * ONE
            features[:, start + 2 : start + _PER_HOP] = hop.covered
        asks = candidate.hops[-1].relation.asks
        # Each hop's closest word. On a tie, the one that binds to the name first.
        anchors = similarity[:, content].argmax(1) if content else [0]
        ordered = all(first < second for first, second in pairwise(anchors))
        features[:, -len(ASKING) - 1 :] = [ONE * ordered, *(ONE * (w in asks) for w in ASKING)]
        features[self._relation_words(candidate), PAST_CUE : PAST_CUE + len(CUES)] = 0
        features[:, PAST_CUE] *= self.question.in_play(candidate.matched)
        return features

    def _relation_words(self, candidate: Candidate) -> list[bool]:
        """[items] True for a relation's words. In "last name" or "weight before", none is a cue."""
        particles = {word for hop in candidate.hops for word in hop.relation.particles}
        matched, items = candidate.matched, self.question.items
        return [n in matched or item.word in particles for n, item in enumerate(items)]

    def _extended(
        self, path: list[_Hop], places: Sequence[Place], hops: int
    ) -> Iterator[Candidate]:
        for hop in map(self._hop, nlargest(BRANCHES, places, key=self._closeness)):
            longer = [*path, hop]
            similarity = self._split_repeats(longer)
            distinct = self._hops_distinct(similarity)
            if distinct or not path:
                yield self._candidate(longer, similarity)
            if distinct and len(longer) < min(hops, len(self._words)):
                yield from self._extended(longer, self._fact_index.next_hops(hop.place), hops)

    def _closeness(self, place: Place) -> int:
        """The mean similarity of the relation's closest wording, without comparing it in full."""
        wordings = self._fact_index.relation(place).wordings
        return max((_mean([*map(self._best, words)]) for words in wordings), default=0)

    def _best_match(self, other: str) -> int:
        """A generic noun, such as "year", counts as related to its question word."""
        implied = self.question.answer_type.value if self.question.answer_type else ()
        return max([RELATED * (other in implied), *self._scores(other)])

    def _scores(self, other: str) -> list[int]:
        """A relation's word against each open word of the question."""
        scores = [self._vectors.similarity(word, other) for word in self._words]
        # After "the town of X", a relation's "town" matches only the same word.
        return [s * (s == ONE) for s in scores] if other == self.question.title else scores

    def _hop(self, place: Place) -> _Hop:
        relation = self._fact_index.relation(place)
        if relation not in self._compared:
            self._compared[relation] = self._compare(relation)
        return _Hop(place, relation, *self._compared[relation])

    def _compare(self, relation: Relation) -> tuple[list[int], list[int]]:
        similarity, wordings = [0] * len(self.question.items), relation.wordings
        for other in {word for words in wordings for word in words}:
            for n, score in zip(self.question.open, self._scores(other), strict=True):
                similarity[n] = max(similarity[n], score)
        closest = max(([*map(self._best, words)] for words in wordings), key=_mean, default=[0])
        sizes = ONE // len(closest), ONE // max(len(wordings), 1)
        return similarity, [ONE, _mean(closest), min(closest), max(closest), *sizes]

    def _split_repeats(self, path: Sequence[_Hop]) -> list[list[int]]:
        """[hops][items] similarities. A repeated word is split among hops, the nearer first."""
        similarity = [hop.similarity.copy() for hop in path]
        for positions in self._repeated:
            for rank, row in enumerate([row for row in similarity if row[positions[0]] == ONE]):
                for n in positions:
                    row[n] = ONE * (n == positions[min(rank, len(positions) - 1)])
        return similarity

    def _hops_distinct(self, similarity: Sequence[Sequence[int]]) -> bool:
        """Whether each hop has a word that is more similar to it than to any other hop."""
        columns = ([row[n] for row in similarity] for n in self.question.open)
        owners = {
            c.index(top) for c in columns if (top := max(c)) >= MIN_SIMILARITY and c.count(top) == 1
        }
        return len(owners) == len(similarity)

    @cached_property
    def _repeated(self) -> list[list[int]]:
        """The positions of each word that occurs more than once."""
        return [
            [n for n, other in zip(self.question.open, self._words, strict=True) if other == word]
            for word in dict.fromkeys(self._words)
            if self._words.count(word) > 1
        ]

    @cached_property
    def _common_features(self) -> Integers:
        """The features that are the same for every path."""
        question = self.question
        shape = np.zeros((len(question.items), _COMMON), np.int64)
        distance, sentence = len(KINDS), len(KINDS) + len(_DISTANCES) + 1
        for n, (item, row) in enumerate(zip(question.items, shape, strict=True)):
            row[KINDS[item.kind]] = row[sentence + 1 + question.sentences[n]] = ONE
            row[distance + bisect(_DISTANCES, n - question.at)] = ONE
            row[sentence + 3 : -4] = self._cues(n)
        for positions in self._repeated:
            shape[positions, -4] = ONE
        shape[-1, -3] = ONE
        shape[:, -2:] = ONE * question.recased, ONE * question.loose
        return shape

    def _candidate(self, path: Sequence[_Hop], similarity: Sequence[Sequence[int]]) -> Candidate:
        question, best = self.question, [max(column) for column in zip(*similarity, strict=True)]
        covered = all(hop.covered[2] == ONE for hop in path)
        unexplained = [
            positions for positions in self._named if all(best[n] < ONE for n in positions)
        ]
        fits = [
            WordingFit(*self._overlap(hop, row, best), *self._agreement(hop, last=hop is path[-1]))
            for hop, row in zip(path, similarity, strict=True)
        ]
        names_other = any(not covered or question.is_link(positions) for positions in unexplained)
        last = path[-1].relation
        spare = [n for n in question.local if best[n] < ONE and not self._is_implied(n, last)]
        covered &= not (unexplained or question.loose)
        covered &= all(hop.relation.particles <= question.words for hop in path)
        covered &= is_negated(question.words) == any(hop.relation.negated for hop in path)
        return Candidate(path, similarity, fits, names_other, spare, covered)

    def _is_implied(self, n: int, relation: Relation) -> bool:
        """A generic noun of the relation's answer type, or a cue such as "former"."""
        return NAMED_BY.get(
            self.question.items[n].word
        ) in relation.answer_types or ONE in self._cues(n)

    def _cues(self, n: int) -> Sequence[int]:
        """The "old" of "how old" says nothing about time."""
        items = self.question.items
        silent = not items[n].word or (n and items[n - 1].word == "how")
        return [0] * len(CUES) if silent else self._vectors.cues(items[n].word)

    def _overlap(self, hop: _Hop, row: Sequence[int], best: Sequence[int]) -> tuple[int, ...]:
        # A word that another hop matches better is left out of the mean.
        left = [
            row[n] for n in self.question.local if row[n] == best[n] or best[n] < MIN_SIMILARITY
        ] or [0]
        second, first = sorted([0, *row])[-2:]
        return _mean(left), hop.covered[1], first, second, ONE * (first == ONE)

    def _agreement(self, hop: _Hop, *, last: bool) -> tuple[int, ...]:
        answer_type, relation = self.question.answer_type, hop.relation
        if answer_type is None or not last:
            return 0, 0, 0
        same, numeric = (
            answer_type in relation.answer_types,
            answer_type in (AnswerType.TIME, AnswerType.AMOUNT),
        )
        flags = same, bool(relation.answer_types) and not same, numeric != relation.figure
        return tuple(ONE * flag for flag in flags)


def _mean(values: Sequence[int]) -> int:
    return sum(values) // len(values)
