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
    Kind.FACT: (-1.43, 6.08, -2.42, -3.17, -1.12, -15.77, 0.45, -4.81, 0.43),
    Kind.QUESTION: (-3.55, 9.3, -2.18, -1.59, -1.16, -14.33, 1.22, -4.42, 0.05),
    Kind.NOTE: (-3.44, 6.79, -2.18, -2.72, -1.09, -14.33, 0.79, -4.42, 0.67),
    Kind.WHOLE: (-4.59, 8.01, -2.18, -2.55, -1.09, -14.33, 0.79, -4.42, 0.17),
}
WITHOUT_JUDGE = {
    Kind.FACT: (-3.12, 9.07, -2.86, -2.11, -0.77, -13.05, 0.46, -4.18),
    Kind.QUESTION: (-3.83, 10.42, -2.6, -1.6, -0.87, -11.86, 1.2, -3.81),
    Kind.NOTE: (-2.58, 10.23, -2.6, -3.14, -0.78, -11.86, 0.79, -3.8),
    Kind.WHOLE: (-4.91, 9.76, -2.6, -2.42, -0.78, -11.86, 0.79, -3.8),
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
        statement = without(last.statement, [last.subject] if earlier else candidate.names, subject)
        past = intents[Intent.PREVIOUS] > 0.5 and self.index.held(candidate.path[-1], View.PREVIOUS)
        return f"Formerly: {statement}" if past else statement


def _dot(weights: Sequence[float], values: Sequence[float]) -> float:
    return sum(weight * value for weight, value in zip(weights, values, strict=True))
