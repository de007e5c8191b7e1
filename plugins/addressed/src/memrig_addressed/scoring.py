"""The log-odds that a candidate answers a sentence, against the odds that none does."""

from collections.abc import Iterator, Sequence

from attrs import frozen

from memrig import Judge, without_names
from memrig_addressed.index import Index
from memrig_addressed.intents import Intent, Intents
from memrig_addressed.search import SUBJECT, Candidate, Kind

RANKED = 4
"""The most candidates of a sentence that the ranker sees."""
LARGEST_LOGIT = 8.0
DOUBT, JUDGE_WEIGHT = 2.0, 0.3
"""Within so many log-odds of the threshold, this share of the judge's logit is added."""
STATED = Kind.FACT, Kind.NOTE
"""The judge reads these. It makes little of a question with its answer, or of a reverse lookup."""

# Of `features`, and then of the ranker's logit. benchmarks/addressed_weights.py fits them.
WITH_RANKER = {
    Kind.FACT: (-1.39, 5.61, -1.96, -0.09, -1.15, -0.32, 2.68, -4.95, 0.96),
    Kind.QUESTION: (-2.48, 6.76, -0.77, -0.66, -1.2, -0.43, 2.38, -4.53, 0.4),
    Kind.NOTE: (-1.64, 3.96, -2.05, -0.0, -1.12, -0.36, 2.41, -4.52, 1.04),
    Kind.VALUE: (-2.09, 6.41, -1.65, -2.13, -1.12, -0.36, 2.41, -4.52, 0.74),
    Kind.WHOLE: (-3.19, 4.99, -1.68, -1.27, -1.12, -0.36, 2.41, -4.52, 0.46),
}
WITHOUT_RANKER = {
    Kind.FACT: (-3.23, 9.31, -4.53, -0.15, -0.06, -2.46, 2.71, -3.11),
    Kind.QUESTION: (-3.4, 9.75, -1.9, -1.13, -0.17, -2.34, 2.41, -2.84),
    Kind.NOTE: (-2.86, 8.97, -3.82, 0.25, -0.11, -2.29, 2.44, -2.83),
    Kind.VALUE: (-2.16, 8.48, -3.5, -3.2, -0.11, -2.29, 2.44, -2.83),
    Kind.WHOLE: (-4.44, 8.18, -3.74, -1.39, -0.11, -2.29, 2.44, -2.83),
}


def features(candidate: Candidate, intents: Intents) -> tuple[float, ...]:
    further, reverse, hops = intents[Intent.FURTHER], intents[Intent.REVERSE], len(candidate.path)
    wrong_length = further if hops == 1 else 1 - further
    wrong_way = 1 - reverse if candidate.by_value else reverse
    chain = hops - 1, candidate.unasked, candidate.mentioned * (hops > 1), candidate.left_over
    return 1.0, candidate.cosine, wrong_length, wrong_way, *chain


def encoder_odds(candidate: Candidate, intents: Intents) -> float:
    return _dot(WITHOUT_RANKER[candidate.kind], features(candidate, intents))


def shortlist(candidates: Sequence[Candidate], intents: Intents) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: -encoder_odds(candidate, intents))[:RANKED]


@frozen
class Scorer:
    index: Index
    ranker: Judge | None
    judge: Judge | None
    threshold: float

    def passing(self, candidates: Sequence[Candidate], intents: Intents) -> Iterator[Candidate]:
        """Best first, up to the first that fails. The slow judge is asked only in doubt."""
        for odds, candidate in sorted(self._odds(candidates, intents), key=lambda pair: -pair[0]):
            if self.judge and candidate.kind in STATED and abs(odds - self.threshold) < DOUBT:
                odds += JUDGE_WEIGHT * self.logits(self.judge, [candidate])[0]  # noqa: PLW2901
            if odds < self.threshold:
                return
            yield candidate

    def _odds(
        self, candidates: Sequence[Candidate], intents: Intents
    ) -> list[tuple[float, Candidate]]:
        if not (self.ranker and candidates):
            return [(encoder_odds(candidate, intents), candidate) for candidate in candidates]
        logits = zip(candidates, self.logits(self.ranker, candidates), strict=True)
        return [(_dot(WITH_RANKER[c.kind], (*features(c, intents), x)), c) for c, x in logits]

    def logits(self, model: Judge, candidates: Sequence[Candidate]) -> list[float]:
        pairs = [c.question for c in candidates], [*map(self.statement, candidates)]
        return model.scores(*pairs)[:, 0].clamp(-LARGEST_LOGIT, LARGEST_LOGIT).tolist()

    def statement(self, candidate: Candidate) -> str:
        """A chain is one sentence, in which each subject is described through the hop before."""
        *earlier, last = (self.index.latest[place] for place in candidate.path)
        subject = SUBJECT
        for entry in earlier:
            role = entry.relation or without_names(
                entry.statement, [entry.subject, entry.value], ""
            )
            subject = f"the {role} of {subject}"
        held = self.index.held(candidate.path[-1]) or [last]
        if earlier and last.relation:
            return f"The {last.relation} of {subject} is {held[0].value}."
        text = " ".join(entry.statement for entry in held)
        return without_names(text, [last.subject] if earlier else candidate.names, subject)


def _dot(weights: Sequence[float], values: Sequence[float]) -> float:
    return sum(weight * value for weight, value in zip(weights, values, strict=True))
