"""The log-odds that a candidate answers a sentence, against the odds that none does."""

from collections.abc import Mapping, Sequence

from attrs import frozen

from memrig import Judge, View, without_names
from memrig_addressed.examples import Intent
from memrig_addressed.index import Index
from memrig_addressed.search import SUBJECT, Candidate, Kind

Intents = Mapping[Intent, float]
JUDGED = 3
"""The most candidates of a sentence that the judge sees."""
LARGEST_LOGIT = 8.0
GAP = 1.5
"""In log-odds. The judge seldom lifts a candidate that the encoder puts further behind."""

# Of `features`, and then of the judge's logit. benchmarks/addressed_weights.py fits them.
WITH_JUDGE = {
    Kind.FACT: (-1.72, 6.02, 0.75, -2.71, -0.72, -13.86, 0.22, -3.61, 0.42),
    Kind.QUESTION: (-3.4, 8.33, 0.75, -1.06, -0.7, -12.6, 1.18, -3.29, 0.08),
    Kind.NOTE: (-2.53, 6.29, 0.75, -1.41, -0.68, -12.6, 0.66, -3.29, 0.51),
    Kind.VALUE: (-2.89, 7.46, 0.82, -0.31, -0.68, -12.6, 0.66, -3.29, 0.1),
    Kind.WHOLE: (-4.47, 6.52, 0.75, -1.4, -0.68, -12.6, 0.66, -3.29, 0.23),
}
WITHOUT_JUDGE = {
    Kind.FACT: (-3.59, 9.59, 0.38, -2.0, -0.4, -11.45, 0.19, -4.43),
    Kind.QUESTION: (-3.78, 9.69, 0.38, -1.11, -0.45, -10.42, 1.19, -4.04),
    Kind.NOTE: (-2.92, 9.14, 0.38, -1.48, -0.4, -10.41, 0.66, -4.04),
    Kind.VALUE: (-3.64, 9.27, 0.41, -0.64, -0.4, -10.41, 0.66, -4.04),
    Kind.WHOLE: (-5.44, 8.31, 0.38, -1.18, -0.4, -10.41, 0.66, -4.04),
}


def features(candidate: Candidate, intents: Intents) -> tuple[float, ...]:
    further, hops = intents[Intent.FURTHER], len(candidate.path)
    wrong_length = further if hops == 1 else 1 - further
    chain = hops - 1, candidate.unasked, candidate.mentioned, candidate.left_over
    return 1.0, candidate.cosine, candidate.rare, wrong_length, *chain


def encoder_odds(candidate: Candidate, intents: Intents) -> float:
    return _dot(WITHOUT_JUDGE[candidate.kind], features(candidate, intents))


def shortlist(candidates: Sequence[Candidate], intents: Intents) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: -encoder_odds(candidate, intents))[:JUDGED]


def contenders(ranked: Sequence[Candidate], intents: Intents) -> list[Candidate]:
    odds = [encoder_odds(candidate, intents) for candidate in ranked]
    return [candidate for candidate, own in zip(ranked, odds, strict=True) if own > odds[0] - GAP]


@frozen
class Scorer:
    index: Index
    judge: Judge | None
    threshold: float

    def passing(self, candidates: Sequence[Candidate], intents: Intents) -> list[Candidate]:
        """Best first. The judge is not asked where no answer of its could change the outcome."""
        scores = {candidate: encoder_odds(candidate, intents) for candidate in candidates}
        for candidate in candidates if self.judge else ():
            *weights, weight = WITH_JUDGE[candidate.kind]
            scores[candidate] = odds = _dot(weights, features(candidate, intents))
            reach = weight * LARGEST_LOGIT
            sure = len(candidates) == 1 and odds - reach >= self.threshold
            if odds + reach >= self.threshold and not sure:
                scores[candidate] += weight * self.logit(candidate, intents)
        passed = [candidate for candidate, score in scores.items() if score >= self.threshold]
        return sorted(passed, key=lambda candidate: -scores[candidate])

    def logit(self, candidate: Candidate, intents: Intents) -> float:
        assert self.judge is not None
        (logit,) = self.judge.logits(candidate.question, [self.statement(candidate, intents)])
        return max(-LARGEST_LOGIT, min(logit, LARGEST_LOGIT))

    def statement(self, candidate: Candidate, intents: Intents) -> str:
        """A chain is one sentence, in which each subject is described through the hop before."""
        *earlier, last = (self.index.latest[place] for place in candidate.path)
        subject = SUBJECT
        for entry in earlier:
            wording = without_names(entry.statement, [entry.subject, entry.value], "")
            subject = f"the {entry.relation or wording} of {subject}"
        text = " ".join(entry.statement for entry in self.index.held(candidate.path[-1]) or [last])
        statement = without_names(text, [last.subject] if earlier else candidate.names, subject)
        past = intents[Intent.PREVIOUS] > 0.5 and self.index.held(candidate.path[-1], View.PREVIOUS)
        return f"Formerly: {statement}" if past else statement


def _dot(weights: Sequence[float], values: Sequence[float]) -> float:
    return sum(weight * value for weight, value in zip(weights, values, strict=True))
