"""Which records answer a question: by subject, meaning and words, and along chains.

    match(chain) = cos(question, Σ its records) + lexical · (share of the question's BM25 weight)

The subject is masked on both sides, so that the cosine compares relations. A note has no subject,
and is compared whole. A judge adds its logit to the match of a subject's best few chains.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from attrs import frozen
from attrs.validators import ge, le
from numpy.typing import NDArray

from memrig import Encoder, Judge, Record, setting, without_names, wordings, words
from memrig_baselines.lexical import LexicalIndex, terms
from memrig_baselines.subjects import Group, Subject, Subjects

Vectors = NDArray[np.float32]
MASK, JUDGE_MASK = "it", "X"
JUDGED = 3
JUDGE_WEIGHTS = {True: 0.15, False: 0.01}
"""By whether the relation has a name. A general judge reads a question and its answer poorly."""
BEAM = 4
SLACK = 0.06
"""How much better a chain may match without its start, and still be taken."""
SHORTLIST = 32
"""The notes that are nearest by the encoder, and as many by BM25, are matched in full."""


@frozen
class RagSettings:
    encoder: str = setting(Encoder.DEFAULT, "A sentence-transformers id, or a folder")
    judge: str = setting("", "A cross-encoder's id, or a folder. Empty: no judge")
    judge_weight: float | None = setting(
        None, "Of its logit. Unset: as suits a general judge", ge(0)
    )
    lexical: float = setting(1.0, "Weight of BM25 beside the encoder's cosine", ge(0))
    threshold: float = setting(0.45, "A subject's record that matches less is not shown")
    note_threshold: float = setting(0.5, "The least cosine of a record without a triple")
    unnamed_threshold: float = setting(0.75, "The same where no stored subject is named")
    hops: int = setting(
        4, "The longest chain of records, each about the last's value", ge(1), le(8)
    )
    hop_cost: float = setting(0.02, "What a further hop must add to the match", ge(0))


class _Chain(NamedTuple):
    groups: tuple[Group, ...]
    cosine: float
    match: float


def texts_of(record: Record) -> list[str]:
    """Its statement, then its questions. With a triple, subject and value are left out of them."""
    questions = [example.question for example in record.examples]
    if not (fact := record.triple):
        return [record.text, *questions]
    return wordings(record.text, questions, fact.subject, fact.object)


class Retriever:
    """For one state of the memory. What it indexes, it indexes when first asked."""

    def __init__(
        self,
        groups: Sequence[Group],
        subjects: Subjects,
        encoder: Encoder,
        judge: Judge | None,
        settings: RagSettings,
    ) -> None:
        self._judge = judge
        self._subjects, self._encoder, self._settings = subjects, encoder, settings
        self._groups = {record.id: group for group in groups for record in group}
        self._lexical = LexicalIndex(record for group in groups for record in group)
        self._places = {id: place for place, id in enumerate(self._lexical.ids)}
        self._notes = subjects.about(())
        self._vectors_by_id: dict[str, Vectors] = {}

    def retrieve(self, questions: Sequence[str]) -> list[list[Record]]:
        named = [self._subjects.names.find(question) for question in questions]
        masked = [
            {name: without_names(question, [question[a:b]], MASK) for name, a, b in found}
            for question, found in zip(questions, named, strict=True)
        ]
        texts = [text for by_subject in masked for text in by_subject.values()]
        texts = list(dict.fromkeys([*texts, *questions]))
        vectors = dict(zip(texts, self._encoder.encode(texts) if texts else (), strict=True))
        return [
            self._about_subjects(question, by_subject, vectors)
            or self._note(question, vectors[question])
            or ([] if by_subject else self._unnamed(question, vectors[question]))
            for question, by_subject in zip(questions, masked, strict=True)
        ]

    def _about_subjects(
        self, question: str, masked: Mapping[Subject, str], vectors: Mapping[str, Vectors]
    ) -> list[Record]:
        chains = [
            chain
            for subject, text in masked.items()
            for chain in self._chains(self._subjects.about(subject), text, vectors[text])
        ]
        threshold = self._settings.threshold
        if self._judge:
            # It says yes to a chain whose last record answers, so a chain must pass without it too.
            open_to_it = (c for c in chains if len(c.groups) == 1 or c.match >= threshold)
            best = sorted(open_to_it, key=lambda chain: -chain.match)[:JUDGED]
            chains = [
                _judged(self._judge, self._settings.judge_weight, question, chain) for chain in best
            ]
        return _best(chain for chain in chains if chain.match >= threshold)

    def _unnamed(self, question: str, vector: Vectors) -> list[Record]:
        """For a subject that is named in part, or otherwise. The texts must be nearly the same."""
        scores = self._lexical.scores(terms(question))
        places = np.argsort(-scores, kind="stable")[:BEAM]
        groups = [self._groups[self._lexical.ids[place]] for place in places if scores[place]]
        if not groups:
            return []
        cosines = self._encoder.stored([group[0].text for group in groups]) @ vector
        return groups[cosines.argmax()] if cosines.max() >= self._settings.unnamed_threshold else []

    def _note(self, question: str, vector: Vectors) -> list[Record]:
        if not self._notes:
            return []
        shortlist = self._nearest_notes(question, vector)
        chains = self._chains(shortlist, question, vector)
        return _best(chain for chain in chains if chain.cosine >= self._settings.note_threshold)

    def _chains(self, firsts: Sequence[Group], question: str, vector: Vectors) -> list[_Chain]:
        """The best few of each length, by a beam search."""
        shares, settings = self._lexical_shares(question), self._settings

        def matched(groups: tuple[Group, ...]) -> _Chain:
            vectors = [self._vectors(group[0]) for group in groups]
            whole = np.sum([_unit(record.mean(0)) for record in vectors], axis=0)
            cosine = float(_unit(whole) @ vector)
            if len(groups) == 1:
                cosine = max(cosine, float((vectors[0] @ vector).max()))
            lexical = float(np.max([shares(group[0].id) for group in groups], axis=0).sum())
            costs = settings.hop_cost * (len(groups) - 1)
            return _Chain(groups, cosine, cosine + settings.lexical * lexical - costs)

        def needs_its_start(chain: _Chain) -> bool:
            """Otherwise "Ada's pet?" would find the pet of Ada's mentor."""
            endings = (chain.groups[n:] for n in range(1, len(chain.groups)))
            return all(matched(ending).match < chain.match + SLACK for ending in endings)

        found: list[_Chain] = []
        paths: list[tuple[Group, ...]] = [(group,) for group in firsts]
        for _ in range(settings.hops):
            unseen = (path[-1][0] for path in paths if path[-1][0].id not in self._vectors_by_id)
            self._encoder.keep(text for record in unseen for text in texts_of(record))
            beam = sorted(map(matched, paths), key=lambda chain: -chain.match)[:BEAM]
            found += filter(needs_its_start, beam)
            paths = [(*c.groups, group) for c in beam for group in self._next_hops(c.groups)]
        return found

    def _next_hops(self, groups: Sequence[Group]) -> list[Group]:
        values = (words(record.triple.object) for record in groups[-1] if record.triple)
        onward = (group for value in values if value for group in self._subjects.about(value))
        return [group for group in onward if not any(group is taken for taken in groups)]

    def _lexical_shares(self, question: str) -> Callable[[str], NDArray[np.float32]]:
        """For a record's id, its BM25 score on each term, over the most that all terms can give.

        A term that no record has counts as much as the question's rarest, so that it lowers all.
        """
        asked = list(dict.fromkeys(terms(question)))
        scores = np.zeros((len(asked), len(self._places) + 1), dtype=np.float32)
        for row, term in zip(scores, asked, strict=True):
            row[:-1] = self._lexical.scores([term])
        best = scores.max(1)
        total = np.where(best > 0, best, best.max(initial=0)).sum() or 1
        return cache(lambda id: scores[:, self._places.get(id, -1)] / total)

    def _nearest_notes(self, question: str, vector: Vectors) -> list[Group]:
        places = [self._places.get(group[0].id, -1) for group in self._notes]
        lexical = np.append(self._lexical.scores(terms(question)), 0)[places]
        best = (
            np.argsort(-s, kind="stable")[:SHORTLIST]
            for s in (self._note_vectors @ vector, lexical)
        )
        return [self._notes[place] for place in sorted(set(np.concatenate([*best]).tolist()))]

    @cached_property
    def _note_vectors(self) -> Vectors:
        return self._encoder.stored([group[0].text for group in self._notes])

    def _vectors(self, record: Record) -> Vectors:
        if record.id not in self._vectors_by_id:
            self._vectors_by_id[record.id] = self._encoder.stored(texts_of(record))
        return self._vectors_by_id[record.id]


def _judged(judge: Judge, weight: float | None, question: str, chain: _Chain) -> _Chain:
    fact, text = chain.groups[0][-1].triple, " ".join(group[0].text for group in chain.groups)
    assert fact is not None
    question, text = (without_names(part, [fact.subject], JUDGE_MASK) for part in (question, text))
    (logit,) = judge.logits(question, [text])
    weight = JUDGE_WEIGHTS[bool(fact.relation)] if weight is None else weight
    return chain._replace(match=chain.match + weight * logit)


def _best(chains: Iterable[_Chain]) -> list[Record]:
    best = max(chains, key=lambda chain: chain.match, default=None)
    return [record for group in best.groups for record in group] if best else []


def _unit(vector: Vectors) -> Vectors:
    return vector / (np.linalg.norm(vector) or np.float32(1))
