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
    Kind.FACT: (-1.63, 6.04, -3.27, -2.14, -2.39, 0.09, 2.98, 0.02, 2.2, -1.99, 0.91),
    Kind.QUESTION: (-2.53, 7.02, -2.77, -1.95, -1.18, -0.72, 2.71, -0.23, 1.91, -1.84, 0.39),
    Kind.NOTE: (-2.04, 4.9, -2.87, -1.95, -1.9, -0.04, 2.71, -0.1, 1.96, -1.83, 1.04),
    Kind.VALUE: (-2.34, 6.38, -2.87, -1.95, -1.8, -0.75, 2.71, -0.1, 1.96, -1.83, 0.79),
    Kind.WHOLE: (-3.3, 5.46, -2.87, -1.95, -1.89, -1.29, 2.71, -0.1, 1.96, -1.83, 0.46),
}
WITHOUT_RANKER = {
    Kind.FACT: (-2.12, 7.27, -8.07, 0.0, -4.17, 0.3, 3.91, -1.24, 2.74, -2.62),
    Kind.QUESTION: (-3.34, 9.47, -7.15, 0.0, -2.23, -0.85, 3.54, -1.22, 2.46, -2.4),
    Kind.NOTE: (-2.94, 8.58, -7.25, 0.0, -3.16, 0.19, 3.54, -1.17, 2.47, -2.39),
    Kind.VALUE: (-2.5, 8.19, -7.25, 0.0, -3.23, -0.83, 3.54, -1.17, 2.47, -2.39),
    Kind.WHOLE: (-4.11, 7.67, -7.25, 0.0, -3.58, -1.1, 3.54, -1.17, 2.47, -2.39),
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

    def passing(
        self, candidates: Sequence[Candidate], intents: Intents, within: float = 0.0
    ) -> list[Candidate]:
        """The best, and any `within` so many log-odds of it. The slow judge is asked in doubt."""
        ranked, passed = (
            sorted(self._odds(candidates, intents), key=lambda pair: -pair[0]),
            list[Candidate](),
        )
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
