"""The paths that a question could mean, each with the integers that the channel judges it by.

    What is the  colour of the  kettle of  SUBJECT ?      the path (kettle, colour)
      0   0  0     0     0  0    ONE    0     0    0      likeness to the first hop's words
      0   0  0    ONE    0  0     0     0     0    0      to the second's

A path is one of the subject's facts, then one of its value's, and so on.
"""

from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

import numpy as np

from memrig_addressed.names import Mention
from memrig_addressed.settings import MOST_HOPS
from memrig_addressed.shelf import Place, Shelf
from memrig_addressed.text import ASKING, KINDS, SUBJECT, Item, says
from memrig_addressed.vectors import CUES, ONE, Integers, Vectors

REACH = 28
"""Items on each side of the subject that are looked at."""
BRANCHES = 8
"""Facts of one subject that go to the channel: those whose words the question is most like."""
TRACE = ONE // 5
"""In a chain, each hop needs a word of the question that is its own, and this much like it."""
_DISTANCES = (-8, -5, -3, -2, -1, 0, 1, 2, 3, 4, 6, 9)
_SHAPE = len(KINDS) + len(_DISTANCES) + 1 + 3 + len(CUES) + 4
_EACH_HOP = 2 + 6
WIDTH = _SHAPE + MOST_HOPS * _EACH_HOP + len(ASKING) + 1
FIT = 7


class Candidate(NamedTuple):
    path: tuple[Place, ...]
    features: Integers
    """[items, WIDTH] for the judge of syntax."""
    fits: Integers
    """[hops, FIT] for the judge of wording."""
    outnamed: bool
    """The question names a stored relation that this path leaves unexplained."""
    covered: bool
    """The question has the exact name, all of some wording of each hop, and no other relation."""
    plainly_named: bool
    """Exactly, in its own case, and not as part of a longer name."""
    named: int
    """How many of its relations the question names in full, small words included."""


class _Hop(NamedTuple):
    place: Place
    alike: Integers
    """[items] each one's greatest likeness to a word of the relation."""
    covered: list[int]
    """How far the question covers the relation's wordings."""


class Question:
    """A text, as seen from one mention of a subject in it."""

    def __init__(self, text: Sequence[Item], mention: Mention, shelf: Shelf, vectors: Vectors):
        self._mention, self._shelf, self._vectors = mention, shelf, vectors
        subject = shelf.subject(shelf.about(mention.name)[0])
        self.items, self._at = _around(text, mention, dotted=subject.endswith("."))
        ends = np.cumsum([False, *(item.ends_sentence for item in self.items[:-1])])
        self._sentences = np.sign(ends - ends[self._at])
        nearest = sorted(_by_binding(self.items, self._at), key=lambda n: self._sentences[n] != 0)
        self._open = [n for n in nearest if self.items[n].is_open]
        self._own = [n for n in self._open if not self._sentences[n]] or self._open
        """The open words of the subject's own sentence, if it has any."""
        self._words = [self.items[n].word for n in self._open]
        written = any(char.isupper() for char in subject)
        self._recased = written and not any(text[n].capital for n in mention.places)
        beside = self.items[max(self._at - 1, 0) : self._at + 2]
        adjoined = any(item.kind == "capital" for item in beside)
        self._plainly_named = not (self._recased or mention.loose or adjoined)
        self._hops: dict[Place, _Hop] = {}
        self._shape = self._shaped()
        named = (
            [n for n in each.places if self.items[n].is_open]
            for each in shelf.relation_names.within(self.items)
        )
        self._named = [places for places in named if places and places[0] in self._own]

    def candidates(self, hops: int) -> list[Candidate]:
        return list(self._extended([], self._shelf.about(self._mention.name), hops))

    def _extended(
        self, path: list[_Hop], places: Sequence[Place], hops: int
    ) -> Iterator[Candidate]:
        for hop in sorted(map(self._hop, places), key=lambda hop: -hop.covered[1])[:BRANCHES]:
            longer = [*path, hop]
            alike = self._divided(longer)
            apart = all(
                ((own >= TRACE) & (own > np.delete(alike, n, 0).max(0, initial=0))).any()
                for n, own in enumerate(alike)
            )
            if apart or not path:
                yield self._candidate(longer, alike)
            if apart and len(longer) < hops:
                yield from self._extended(longer, self._shelf.onward(hop.place), hops)

    def _hop(self, place: Place) -> _Hop:
        if place not in self._hops:
            wordings = self._shelf.relation(place).wordings
            known = list(dict.fromkeys(word for each in wordings for word in each))
            table = self._vectors.alike(self._words, known)
            alike = np.zeros(len(self.items), np.int64)
            alike[self._open] = table.max(1, initial=0)
            best = dict(zip(known, table.max(0, initial=0).tolist(), strict=True))
            own = max(([best[w] for w in each] for each in wordings), key=_mean, default=[0])
            sizes = [ONE // len(own), ONE // max(len(wordings), 1)]
            self._hops[place] = _Hop(place, alike, [ONE, _mean(own), min(own), max(own), *sizes])
        return self._hops[place]

    def _divided(self, path: Sequence[_Hop]) -> Integers:
        """[hops, items]. A word that stands twice serves two hops, the nearer one first."""
        alike = np.stack([hop.alike for hop in path])
        for word in {word for word in self._words if self._words.count(word) > 1}:
            places = [n for n, own in zip(self._open, self._words, strict=True) if own == word]
            takers = np.flatnonzero(alike[:, places[0]] == ONE)
            for rank, hop in enumerate(takers):
                alike[hop, places] = 0
                alike[hop, places[min(rank, len(places) - 1)]] = ONE
        return alike

    def _shaped(self) -> Integers:
        """What is the same for every path."""
        shape = np.zeros((len(self.items), _SHAPE), np.int64)
        sentences = (self._sentences + 1).tolist()
        distance, sentence = len(KINDS), len(KINDS) + len(_DISTANCES) + 1
        for n, item in enumerate(self.items):
            bucket = bisect(_DISTANCES, n - self._at)
            shape[n, [KINDS[item.kind], distance + bucket, sentence + sentences[n]]] = ONE
            if item.word:
                shape[n, sentence + 3 : -4] = self._vectors.cues(item.word)
                shape[n, -4] = ONE * (self._words.count(item.word) > 1)
        shape[-1, -3] = ONE
        shape[:, -2:] = ONE * self._recased, ONE * self._mention.loose
        return shape

    def _candidate(self, path: Sequence[_Hop], alike: Integers) -> Candidate:
        exact, best = alike == ONE, alike.max(0)
        asks = {item.kind for item in self.items}.intersection(ASKING)
        asks &= self._shelf.relation(path[-1].place).asks
        agrees = ONE * ("who" in asks), ONE * bool(asks & {"where", "when"})
        fits = []
        for hop, row, same in zip(path, alike, exact, strict=True):
            # A word that another hop explains better counts neither way.
            left = [int(row[n]) for n in self._own if row[n] == best[n] or best[n] < TRACE] or [0]
            second, first = sorted([0, 0, *row.tolist()])[-2:]
            fits.append([_mean(left), hop.covered[1], first, second, ONE * same.any(), *agrees])
        covered = all(hop.covered[2] == ONE for hop in path)
        unexplained = [places for places in self._named if not exact[:, places].any()]
        text = " ".join(item.word for item in self.items)
        names = [self._shelf.relation(hop.place).name for hop in path]
        return Candidate(
            path=tuple(hop.place for hop in path),
            features=self._features(path, alike),
            fits=np.array(fits),
            outnamed=any(not covered or self._is_link(places) for places in unexplained),
            covered=covered and not (unexplained or self._mention.loose),
            plainly_named=self._plainly_named,
            named=sum(says(text, name) for name in names if name),
        )

    def _is_link(self, places: Sequence[int]) -> bool:
        """Whether these words stand as a relation does: after a possessive, or before "of"."""
        before, after = self.items[: places[0]][-1:], self.items[places[-1] + 1 :][:1]
        return any(item.kind == "s" for item in before) or any(item.kind == "of" for item in after)

    def _features(self, path: Sequence[_Hop], alike: Integers) -> Integers:
        features = np.zeros((len(self.items), WIDTH), np.int64)
        features[:, :_SHAPE] = self._shape
        for number, (hop, own) in enumerate(zip(path, alike, strict=True)):
            start = _SHAPE + number * _EACH_HOP
            features[:, start], features[:, start + 1] = own, own // ONE * ONE
            features[:, start + 2 : start + _EACH_HOP] = hop.covered
        asks = self._shelf.relation(path[-1].place).asks
        # The first of each hop's likeliest words, in the order in which words bind to the name.
        anchors = alike[:, self._open].argmax(1) if self._open else [0]
        ordered = all(first < second for first, second in pairwise(anchors))
        features[:, -len(ASKING) - 1 :] = [ONE * ordered, *(ONE * (w in asks) for w in ASKING)]
        # The "last" of "last name" says nothing about time.
        features[alike.max(0) == ONE, _SHAPE - 4 - len(CUES) : _SHAPE - 4] = 0
        return features


def _around(text: Sequence[Item], mention: Mention, *, dotted: bool) -> tuple[list[Item], int]:
    """The items near a mention, with one in its place, and where that is."""
    first, last = mention.places[0], mention.places[-1]
    before = text[max(first - REACH, 0) : first]
    inside = [text[n] for n in range(first, last) if n not in mention.places and text[n].is_open]
    start = last + 1 + (dotted and any(each.kind == "." for each in text[last + 1 : last + 2]))
    return [*before, Item("", SUBJECT, True), *inside, *text[start : start + REACH]], len(before)


def _by_binding(text: Sequence[Item], subject: int) -> list[int]:
    """Possessives bind first, as in "the colour of X's kettle", and then what leads to the name."""
    after = range(subject + 1, len(text))
    owned = [*takewhile(lambda n: text[n].kind == "s" or text[n].is_open, after)]
    owned *= bool(owned) and text[owned[0]].kind == "s"
    return [*owned, *reversed(range(subject)), *after[len(owned) :]]


def _mean(values: Sequence[int]) -> int:
    return sum(values) // len(values)
