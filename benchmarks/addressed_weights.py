"""Fits the weights in `addressed`'s scoring.py: python benchmarks/addressed_weights.py

A softmax over a question's shortlist and "none", on development data alone. The kinds of candidate
share their weights, but for a penalised difference. The shortlist depends on the present weights,
so a second run moves them a little.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from addressed_sets import Trial, development
from torch import Tensor

from memrig import Memory, View, load_host
from memrig_addressed.addressing import Addresser
from memrig_addressed.scoring import RANKED, WITH_RANKER, features
from memrig_addressed.search import Kind
from memrig_harness.settings import RunConfig

LEFT_OUT = ("yes_no", "two_questions", "remark")
LARGEST_SET, DECAY = 60, 2e-4
"""A larger set counts as one of this size."""
EMPHASIS = {"locality": 2.0, "unknown": 1.5, "unrelated": 1.5}
"""A wrong value is worse than none."""
RIVALS = slice(2, 4)
"""Of the features. These may only count against a candidate."""
WIDTH = len(WITH_RANKER[Kind.FACT])


class Case(NamedTuple):
    set: tuple[int, str]
    inputs: Tensor
    """[RANKED + 1, kinds, features]. The last candidate is "none"."""
    offered: Tensor
    right: Tensor


def cases(addresser: Addresser, trial: Trial, number: int) -> Iterator[Case]:
    index = addresser.index
    for kind, question, answer in trial.asked:
        sentences = addresser.sentences(question, addresser.mentions(question))
        parts = [part for part in sentences if part.candidates]
        if kind in LEFT_OUT or len(parts) != 1 or index.asked(question):
            continue
        intents, inputs = parts[0].intents, torch.zeros(RANKED + 1, len(Kind), WIDTH)
        right, offered = torch.zeros(2, RANKED + 1, dtype=torch.bool)
        right[-1], offered[-1] = answer is None, True
        candidates = parts[0].candidates
        assert addresser.scorer.ranker
        logits = addresser.scorer.logits(addresser.scorer.ranker, candidates)
        for n, (candidate, logit) in enumerate(zip(candidates, logits, strict=True)):
            row = *features(candidate, intents), logit
            inputs[n, list(Kind).index(candidate.kind)], offered[n] = torch.tensor(row), True
            place = candidate.path[-1]
            right[n] = answer is not None and any(
                answer == (entry.subject if candidate.by_value else entry.value)
                or (not entry.value and answer in entry.statement)
                for entry in (*index.held(place), *index.held(place, View.PREVIOUS))
            )
        if right.any():
            yield Case((number, kind), inputs, offered, right)


def fit(data: list[Case], width: int) -> Tensor:
    sets, *parts = zip(*data, strict=True)
    inputs, offered, right = map(torch.stack, parts)
    sizes = Counter(sets)
    counts = torch.tensor([min(1, LARGEST_SET / sizes[s]) * EMPHASIS.get(s[1], 1) for s in sets])
    shared = torch.zeros(width, requires_grad=True)
    own = torch.zeros(len(Kind), width, requires_grad=True)
    optimizer = torch.optim.LBFGS([shared, own], max_iter=300, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        scores = (inputs[..., :width] * (shared + own)).sum((2, 3))
        errors = scores.where(offered, -1e4).logsumexp(1) - scores.where(right, -1e4).logsumexp(1)
        total = (errors * counts).mean() + DECAY * (own.square().sum() + shared.square().sum() / 10)
        total = total + (shared + own)[:, RIVALS].relu().square().sum()
        total.backward()
        return total

    optimizer.step(loss)
    return (shared + own).detach()


def main() -> None:
    host = load_host(RunConfig().model)
    data: list[Case] = []
    for number, trial in enumerate(development()):
        with Memory(host, "addressed", {"extract": False, "judge": ""}) as memory:
            memory.write(trial.records)
            plugin: Any = memory.plugin
            data += cases(plugin.addresser, trial, number)
    print(f"# From {len(data):,} questions.")
    for name, width in (("WITH_RANKER", WIDTH), ("WITHOUT_RANKER", WIDTH - 1)):
        print(f"{name} = {{")
        for kind, weights in zip(Kind, fit(data, width).tolist(), strict=True):
            print(f"    {kind}: {tuple(round(weight, 2) for weight in weights)},")
        print("}")


if __name__ == "__main__":
    main()
