"""The log-odds that a candidate answers a sentence, against the odds that none does."""

from collections.abc import Sequence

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
    Kind.FACT: (-1.28, 4.66, -2.15, -1.73, -1.42, 0.52, 3.24, 0.73, 1.9, -2.29, -3.67, 0.97),
    Kind.QUESTION: (-2.37, 6.28, -1.82, -1.58, -0.8, -0.48, 2.95, 0.52, 1.71, -2.12, -3.36, 0.4),
    Kind.NOTE: (-1.82, 2.98, -1.89, -1.58, -1.25, -0.05, 2.95, 0.59, 1.72, -2.1, -3.34, 1.04),
    Kind.VALUE: (-1.96, 5.55, -1.89, -1.58, -1.16, -0.2, 2.95, 0.59, 1.72, -2.1, -3.34, 0.64),
    Kind.WHOLE: (-2.96, 4.36, -1.89, -1.58, -1.23, -0.96, 2.95, 0.59, 1.72, -2.1, -3.34, 0.49),
}
WITHOUT_RANKER = {
    Kind.FACT: (-1.87, 6.07, -6.67, 0.0, -2.58, 0.78, 3.99, -0.24, 2.31, -1.83, -3.97),
    Kind.QUESTION: (-3.26, 9.0, -5.91, 0.0, -1.85, -0.57, 3.62, -0.25, 2.09, -1.69, -3.62),
    Kind.NOTE: (-3.22, 7.94, -5.99, 0.0, -2.88, 0.28, 3.62, -0.23, 2.1, -1.68, -3.62),
    Kind.VALUE: (-2.34, 7.77, -5.99, 0.0, -2.52, -0.19, 3.62, -0.23, 2.1, -1.68, -3.62),
    Kind.WHOLE: (-4.06, 7.05, -5.99, 0.0, -2.88, -0.73, 3.62, -0.23, 2.1, -1.68, -3.62),
}


def features(candidate: Candidate, intents: Intents) -> tuple[float, ...]:
    further, reverse, hops = intents[Intent.FURTHER], intents[Intent.REVERSE], len(candidate.path)
    wrong_length = further if hops == 1 else 1 - further
    wrong_way = 1 - reverse if candidate.by_value else reverse
    rivals = candidate.rival, candidate.spelt_out
    recalled = intents[Intent.PREVIOUS] * candidate.updated
    chain = hops - 1, candidate.mentioned * (hops > 1), candidate.left_over, 5 * candidate.unasked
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

    def passing(
        self, candidates: Sequence[Candidate], intents: Intents, within: float = 0.0
    ) -> list[Candidate]:
        """The best, and any `within` so many log-odds of it. The slow judge is asked in doubt."""
        ranked = sorted(self._odds(candidates, intents), key=lambda pair: -pair[0])
        passed: list[Candidate] = []
        for odds, candidate in ranked:
            if passed and odds <= ranked[0][0] - within:
                break
            doubted = candidate.kind in STATED and abs(odds - self.threshold) < DOUBT
            (logit,) = self.logits(self.judge, [candidate]) if self.judge and doubted else (0.0,)
            if odds + JUDGE_WEIGHT * logit < self.threshold:
                break
            passed.append(candidate)
        return passed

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
