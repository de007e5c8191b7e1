"""The records that may answer one sentence, and how near the encoder finds each.

    paths    a named subject's facts and their values' facts: cos(question, Σ hops)
    others   notes, and facts that the sentence reaches by their value or by some of their subject

Names are masked on both sides, so that only what is asked is compared.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import cached_property
from heapq import nlargest
from operator import itemgetter
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from memrig import Encoder, View, without_names
from memrig_addressed.calibration import MASK, Calibration
from memrig_addressed.examples import ALIASES, WordKind
from memrig_addressed.index import Entry, Index, Place
from memrig_addressed.names import Mention, Name
from memrig_addressed.text import Typed, capitalised_runs, keys, masked, split

SUBJECT = "X"
"""Stands for the subject in what the judge sees."""
BEAM, SHORTLIST = 6, 8
ALIAS_COSINE = 0.7
STEM = 5
"""Words are compared by so many letters, so that "founder" meets "founded"."""
Path = tuple[Place, ...]


class Kind(Enum):
    FACT = auto()  # a named subject's fact, whose relation has a name
    QUESTION = auto()  # the same, where only its question says what the relation is
    NOTE = auto()  # a note
    VALUE = auto()  # a fact that is reached by its value
    WHOLE = auto()  # a record whose question is compared whole, with no name masked


class Candidate(NamedTuple):
    path: Path
    kind: Kind
    question: str
    """As the judge sees it."""
    cosine: float
    names: tuple[str, ...]
    """What is masked in its statement."""
    rival: float = 0.0
    """How much nearer the question is to the nearest relation in the memory."""
    spelt_out: int = 0
    """The words of another relation that the question has in full, if it has none of this one."""
    updated: bool = False
    """Whether it has a previous value."""
    unasked: float = 0.0
    """How much nearer the question is without a hop that it has no word of."""
    mentioned: float = 0.0
    """How many of its relations the question has the words of."""
    left_over: float = 0.0
    """How many more another of the subject's paths has."""

    @property
    def by_value(self) -> bool:
        return self.kind is Kind.VALUE


class Search:
    """For one state of the memory. It encodes a fact when a question first needs it."""

    def __init__(self, index: Index, encoder: Encoder, calibration: Calibration, hops: int) -> None:
        self.index, self.calibration = index, calibration
        self._encoder, self._hops = encoder, hops
        self._vectors: dict[Place, Tensor] = {}
        self._asked: dict[str, Tensor] = {}
        index.names.set_aliases(
            (entry.value, index.name(p)) for p in self._aliases() for entry in index.held(p)
        )

    def encoded(self, texts: Sequence[str]) -> Tensor:
        """Of a prompt's texts. They are kept only until `finish`."""
        if new := [text for text in dict.fromkeys(texts) if text not in self._asked]:
            self._asked.update(zip(new, torch.from_numpy(self._encoder.encode(new)), strict=True))
        return torch.stack([self._asked[text] for text in texts])

    def finish(self) -> None:
        self._asked.clear()

    def kind(self, word: str) -> WordKind:
        return self.calibration.kind(
            word, lambda: torch.from_numpy(self._encoder.stored([word])[0])
        )

    def paths(self, sentence: str, mention: Mention, named: Sequence[Mention]) -> list[Candidate]:
        """`named` are the sentence's own mentions, which need not include this one."""
        spans = [other.span for other in named if other.name == mention.name]
        text, question = (masked(sentence, spans, mask) for mask in (MASK, SUBJECT))
        vector = self.calibration.placed(self.encoded([text])[0])

        nearest = max((self._relations @ vector).tolist(), default=0.0)
        asked = set(_stems(question))
        spelt_out = max((len(own) for own in self._relation_stems if own <= asked), default=0)

        def cosine(path: Path) -> float:
            if len(path) == 1:
                return float((self._vectors[path[0]] @ vector).max())
            hops = (functional.normalize(self._vectors[place].mean(0), dim=0) for place in path)
            return float(functional.normalize(torch.stack([*hops]).sum(0), dim=0) @ vector)

        found: dict[tuple[str, ...], Candidate] = {}
        paths: list[Path] = [(place,) for place in self.index.about(mention.name, mention.spelling)]
        for _ in range(self._hops):
            self._load([path[-1] for path in paths])
            beam = nlargest(BEAM, ((cosine(path), path) for path in paths), key=itemgetter(0))
            for nearness, path in sorted(beam, key=lambda pair: self._disorder(question, pair[1])):
                entries = [self.index.latest[place] for place in path]
                shares = self._mentioned(question, entries)
                relations = [entry.relation or entry.id for entry in entries]
                unsaid = [n for n, share in enumerate(shares) if not share and path[1:]]
                shorter = (cosine(path[:n] + path[n + 1 :]) for n in unsaid)
                # No helper counts well, so a relation twice over needs its words twice.
                if any(relations.count(relations[n]) > 1 and _stems(relations[n]) for n in unsaid):
                    continue
                candidate = Candidate(
                    path,
                    Kind.FACT if entries[-1].relation else Kind.QUESTION,
                    question,
                    nearness,
                    (entries[0].subject,),
                    unasked=max([nearness, *shorter]) - nearness,
                    rival=max(nearest - nearness, 0.0),
                    spelt_out=spelt_out * (bool(entries[-1].relation) and not any(shares)),
                    updated=bool(self.index.held(path[-1], View.PREVIOUS)),
                    mentioned=sum(shares),
                )
                found.setdefault(tuple(sorted(relations)), candidate)
            onward = ((path, p) for _, path in beam for p in self.index.next_hops(path[-1]))
            paths = [(*path, place) for path, place in onward if place not in path]
        most = max((candidate.mentioned for candidate in found.values()), default=0.0)
        return [c._replace(left_over=most - c.mentioned) for c in found.values()]

    def others(
        self, text: Typed, named: Sequence[Mention], about: Sequence[Name]
    ) -> list[Candidate]:
        """`about` are the names in the sentence, or else in the one before."""
        asked = {word.key for word in text.words}.union(*about)
        places = self.index.sharing_words(asked, SHORTLIST)
        if self.index.notes:
            nearness = self._notes @ self.encoded([text.text])[0]
            nearest = nearness.topk(min(SHORTLIST, len(nearness))).indices.tolist()
            places += [self._note_places[n] for n in nearest]
        reached = []
        for place in dict.fromkeys(places):
            valued = [e for e in self.index.held(place) if e.subject and text.has(e.value)]
            entry, by_value = (valued or [self.index.latest[place]])[0], bool(valued)
            if any(mention.name == self.index.name(place) for mention in named):
                continue
            if entry.value and not (by_value or self._may_be_reworded(entry, asked)):
                continue
            if (shared := _shared_name(about, entry)) is None:
                continue
            name = entry.value if by_value else "" if entry.subject else shared
            spans = text.spans_of(keys(name))
            texts = [without_names(t, [name], MASK) for t in (entry.statement, *entry.questions)]
            kind = Kind.NOTE if name or not entry.questions else Kind.WHOLE
            if by_value:  # "Who is Bo's child?" is near "Who is the mother of it?"
                kind, texts = Kind.VALUE, texts + entry.wordings
            shown = masked(text.text, spans, SUBJECT)
            candidate = Candidate((place,), kind, shown, 0.0, (name,))
            reached.append((candidate, masked(text.text, spans, MASK), texts))
        if not reached:
            return []
        self._encoder.keep(wording for _, _, texts in reached for wording in texts)
        vectors = self.calibration.placed(self.encoded([question for _, question, _ in reached]))
        return [
            candidate._replace(cosine=float((self._placed(texts) @ vector).max()))
            for (candidate, _, texts), vector in zip(reached, vectors, strict=True)
        ]

    def _may_be_reworded(self, entry: Entry, asked: set[str]) -> bool:
        """A question or a phrase may be, but for its numbers. A name may not."""
        own = keys(entry.subject or " ".join(entry.questions[:1]))
        if entry.subject.istitle() or any(w.isdigit() and w not in asked for w in own):
            return False
        rarities = {word: self.index.rarity(word) for word in keys(entry.subject)}
        return 2 * sum(rarities[word] for word in asked & rarities.keys()) >= sum(rarities.values())

    def _mentioned(self, question: str, entries: Sequence[Entry]) -> list[float]:
        """The share of each relation's words that the question has. A word serves only one.

        Where a relation has no name, its own question's rarer words stand in.
        """
        left, shares = Counter(_stems(question)), []
        for entry in entries:
            questions = " ".join(entry.questions)
            own = keys(entry.relation or without_names(questions, [entry.subject], ""))
            weights = {
                word[:STEM]: 1.0 if entry.relation else self.index.rarity(word) ** 2
                for word in own
                if len(word) > 2
            }
            found = sum(weight for stem, weight in weights.items() if left[stem])
            shares.append(found / (sum(weights.values()) or 1))
            left -= Counter(list(weights))
        return shares

    def _load(self, places: Sequence[Place]) -> None:
        new = {p: self.index.latest[p].wordings for p in places if p not in self._vectors}
        self._encoder.keep(text for texts in new.values() for text in texts)
        self._vectors.update((place, self._placed(texts)) for place, texts in new.items())

    def _placed(self, texts: Sequence[str]) -> Tensor:
        if not texts:
            return self.calibration.space[:0]
        return self.calibration.placed(torch.from_numpy(self._encoder.stored(texts)))

    def _disorder(self, question: str, path: Path) -> int:
        """Of the same relations in two orders, the one that works outwards from the subject."""
        parts = [keys(part) for part in question.split()]
        subject = next((n for n, part in enumerate(parts) if SUBJECT.lower() in part), 0)
        distances = []
        for place in path:
            longest = max(keys(self.index.latest[place].relation), key=len, default="")
            found = (abs(n - subject) for n, part in enumerate(parts) if longest in part)
            distances += sorted(found)[:1]
        return int(distances != sorted(distances))

    @cached_property
    def _relations(self) -> Tensor:
        """The wordings of each named relation's latest fact."""
        latest = (next(reversed(places)) for places in self.index.relations.values() if places)
        return self._placed([text for p in latest for text in self.index.latest[p].wordings])

    @cached_property
    def _relation_stems(self) -> list[set[str]]:
        return [set(_stems(name)) for name, places in self.index.relations.items() if places]

    @cached_property
    def _note_places(self) -> list[Place]:
        return list(self.index.notes)

    @cached_property
    def _notes(self) -> Tensor:
        texts = [self.index.latest[place].statement for place in self._note_places]
        return torch.from_numpy(self._encoder.stored(texts))

    def alias_cosines(self, texts: Sequence[str]) -> list[float]:
        """How near each text is to saying that something has another name."""
        return (self._placed(texts) @ self._placed(ALIASES).T).amax(1).tolist()

    def _aliases(self) -> Iterator[Place]:
        relations = self.index.relations
        for places, cosine in zip(
            relations.values(), self.alias_cosines([*relations]), strict=True
        ):
            yield from places if cosine > ALIAS_COSINE else ()


def _stems(text: str) -> list[str]:
    return [word[:STEM] for word in keys(text) if len(word) > 2]


def _shared_name(about: Sequence[Name], entry: Entry) -> str | None:
    """The first of the names that the record has, in full as it spells it.

    None if it is about someone else: it has only part of one of them, or none of them.
    """
    record = split(entry.statement)
    has = {*keys(entry.subject), *(word.key for word in record)}
    shared = [name for name in about if not has.isdisjoint(name)]
    if (about and not shared) or not all(map(has.issuperset, shared)):
        return None
    spelt = (entry.statement[start:end] for start, end in capitalised_runs(record))
    return next((run for run in spelt if shared and shared[0][-1] in keys(run)), "")
