"""The log-odds that a candidate answers a sentence, against the odds that none does."""

from collections.abc import Mapping, Sequence

from attrs import frozen

from memrig import Judge, View
from memrig_addressed.examples import Intent
from memrig_addressed.index import Index
from memrig_addressed.search import SUBJECT, Candidate, Kind, without

Intents = Mapping[Intent, float]
JUDGED = 3
"""The most candidates of a sentence that the judge sees."""
LARGEST_LOGIT = 8.0

# Of `features`, and then of the judge's logit. benchmarks/addressed_weights.py fits them.
WITH_JUDGE = {
    Kind.FACT: (-1.31, 5.99, -2.84, -3.13, -1.1, -15.36, 0.36, -4.77, 0.43),
    Kind.QUESTION: (-3.34, 8.35, -2.56, -1.21, -1.04, -13.96, 1.38, -4.37, 0.06),
    Kind.NOTE: (-2.24, 6.21, -2.56, -1.87, -1.02, -13.96, 0.83, -4.37, 0.45),
    Kind.WHOLE: (-4.37, 6.59, -2.56, -1.86, -1.02, -13.96, 0.83, -4.37, 0.21),
}
WITHOUT_JUDGE = {
    Kind.FACT: (-2.87, 8.58, -3.46, -2.2, -0.59, -12.53, 0.44, -4.16),
    Kind.QUESTION: (-3.59, 9.32, -3.15, -1.22, -0.6, -11.4, 1.41, -3.8),
    Kind.NOTE: (-2.42, 8.88, -3.15, -2.51, -0.57, -11.39, 0.88, -3.79),
    Kind.WHOLE: (-5.05, 8.11, -3.15, -1.63, -0.57, -11.39, 0.88, -3.79),
}


def features(candidate: Candidate, intents: Intents) -> tuple[float, ...]:
    further, hops = intents[Intent.FURTHER], len(candidate.path)
    wrong_length = further if hops == 1 else 1 - further
    chain = hops - 1, candidate.unasked, candidate.mentioned, candidate.left_over
    return 1.0, candidate.cosine, candidate.rival, wrong_length, *chain


def encoder_odds(candidate: Candidate, intents: Intents) -> float:
    return _dot(WITHOUT_JUDGE[candidate.kind], features(candidate, intents))


def shortlist(candidates: Sequence[Candidate], intents: Intents) -> list[Candidate]:
    return sorted(candidates, key=lambda candidate: -encoder_odds(candidate, intents))[:JUDGED]


@frozen
class Scorer:
    index: Index
    judge: Judge | None
    threshold: float

    def passing(
        self, ranked: Sequence[Candidate], intents: Intents, *, every: bool
    ) -> list[Candidate]:
        """Best first. Without `every`, only the first is sure to be there.

        The judge is not asked where no answer of its could change the outcome.
        """
        scores: dict[Candidate, float] = {}
        for n, candidate in enumerate(ranked):
            if self.judge is None:
                scores[candidate] = encoder_odds(candidate, intents)
                continue
            *weights, weight = WITH_JUDGE[candidate.kind]
            odds, reach = _dot(weights, features(candidate, intents)), weight * LARGEST_LOGIT
            needed = max([self.threshold, *(() if every else scores.values())])
            if odds + reach >= needed:
                sure = n + 1 == len(ranked) and odds - reach >= needed
                scores[candidate] = odds if sure else odds + weight * self.logit(candidate, intents)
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
            relation = entry.relation or without(entry.statement, [entry.subject, entry.value], "")
            subject = f"the {relation} of {subject}"
        text = " ".join(entry.statement for entry in self.index.held(candidate.path[-1]) or [last])
        statement = without(text, [last.subject] if earlier else candidate.names, subject)
        past = intents[Intent.PREVIOUS] > 0.5 and self.index.held(candidate.path[-1], View.PREVIOUS)
        return f"Formerly: {statement}" if past else statement


def _dot(weights: Sequence[float], values: Sequence[float]) -> float:
    return sum(weight * value for weight, value in zip(weights, values, strict=True))
