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
DOUBT, JUDGE_WEIGHT = 2.5, 0.35
"""Within so many log-odds of the threshold, this share of the judge's logit is added."""
STATED = Kind.FACT, Kind.NOTE
"""The judge reads these. It makes little of a question with its answer, or of a reverse lookup."""

# Of `features`, and then of the ranker's logit. benchmarks/addressed_weights.py fits them.
WITH_RANKER = {
    Kind.FACT: (-0.65, 4.08, -4.91, -1.0, -2.19, 0.36, 3.09, -0.14, 2.49, -2.88, 0.9),
    Kind.QUESTION: (-2.4, 6.5, -4.28, -1.0, -1.02, -0.97, 2.81, -0.38, 2.17, -2.66, 0.4),
    Kind.NOTE: (-1.61, 3.62, -4.37, -1.0, -1.62, 0.0, 2.81, -0.25, 2.22, -2.64, 1.04),
    Kind.VALUE: (-2.19, 5.9, -4.37, -1.0, -1.62, -2.26, 2.81, -0.25, 2.22, -2.64, 0.75),
    Kind.WHOLE: (-2.76, 4.57, -4.37, -1.0, -1.64, -1.55, 2.81, -0.25, 2.22, -2.64, 0.51),
}
WITHOUT_RANKER = {
    Kind.FACT: (-1.41, 6.01, -7.72, -1.0, -4.18, 0.4, 3.7, -1.51, 3.15, -2.18),
    Kind.QUESTION: (-3.28, 9.25, -6.83, -1.0, -2.17, -1.23, 3.36, -1.47, 2.84, -2.01),
    Kind.NOTE: (-2.95, 8.67, -6.92, -1.0, -2.93, 0.31, 3.36, -1.42, 2.86, -2.0),
    Kind.VALUE: (-2.3, 7.58, -6.92, -1.0, -3.2, -3.06, 3.36, -1.42, 2.86, -2.0),
    Kind.WHOLE: (-3.7, 7.37, -6.92, -1.0, -3.43, -1.52, 3.36, -1.42, 2.86, -2.0),
}


def features(candidate: Candidate, intents: Intents) -> tuple[float, ...]:
    further, reverse, hops = intents[Intent.FURTHER], intents[Intent.REVERSE], len(candidate.path)
    wrong_length = further if hops == 1 else 1 - further
    wrong_way = 1 - reverse if candidate.by_value else reverse
    rivals = candidate.rival, candidate.spelt_out
    recalled = intents[Intent.PREVIOUS] * candidate.updated
    chain = hops - 1, candidate.mentioned * (hops > 1), candidate.left_over
    return 1.0, candidate.cosine, *rivals, wrong_length, wrong_way, recalled, *chain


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
                odds += JUDGE_WEIGHT * self.logits(self.judge, [candidate])[0]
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
