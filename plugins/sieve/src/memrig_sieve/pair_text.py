"""What the pair cache saves on real English text: python -m memrig_sieve.pair_text

The reference is an interpolated trigram count model, and no language model is involved. Counts and
the tokenizer come from the `train` documents, the weights from `tune`, and the figures from `test`.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import product

import numpy as np
from attrs import frozen
from numpy.typing import NDArray
from scipy import stats
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from memrig import plain_text

VOCABULARY, LONGEST, FIRST_SCORED = 4096, 4096, 8
AGES = (64, 256)
"""A hit is weighted by how long ago its pair last occurred: under 64 tokens, under 256, or more."""
WEIGHTS, FEWEST_HITS = (0.0, 0.25, 0.5, 0.75), 32
Document = Sequence[int]


class Counts:
    def __init__(self, documents: Sequence[Document]) -> None:
        self.grams: Counter[tuple[int, ...]] = Counter()
        self.contexts: Counter[tuple[int, ...]] = Counter()
        for tokens, order in product(documents, (1, 2, 3)):
            for end in range(order, len(tokens) + 1):
                gram = tuple(tokens[end - order : end])
                self.grams[gram] += 1
                self.contexts[gram[:-1]] += 1

    def orders(self, trigram: tuple[int, ...]) -> tuple[float, ...]:
        """The last token's unigram, bigram and trigram probabilities."""
        unigram = (self.grams[trigram[-1:]] + 1) / (self.contexts[()] + VOCABULARY)
        longer = (trigram[1:], trigram)
        return unigram, *(
            self.grams[gram] / seen if (seen := self.contexts[gram[:-1]]) else unigram
            for gram in longer
        )


@frozen(eq=False)
class Positions:
    """One entry for each scored position."""

    document: NDArray[np.int64]
    target: NDArray[np.int64]
    cached: NDArray[np.int64]
    bucket: NDArray[np.int64]
    """-1 on a miss."""
    orders: NDArray[np.float64]  # [N, 3]

    @classmethod
    def of(cls, documents: Sequence[Document], counts: Counts) -> "Positions":
        rows, orders = [], []
        for number, tokens in enumerate(documents):
            for index, (cached, age) in enumerate(predictions(tokens)):
                if index >= FIRST_SCORED:
                    bucket = sum(age >= bound for bound in AGES) if age else -1
                    rows.append((number, tokens[index], cached, bucket))
                    orders.append(counts.orders(tuple(tokens[index - 2 : index + 1])))
        document, target, cached_tokens, buckets = np.array(rows).T
        return cls(document, target, cached_tokens, buckets, np.array(orders))

    def reference(self, bigram: float, trigram: float) -> NDArray[np.float64]:
        return self.orders @ [(1 - trigram) * (1 - bigram), (1 - trigram) * bigram, trigram]

    def bits(
        self, lambdas: Sequence[float], weights: Sequence[float], *, rotated: bool = False
    ) -> NDArray[np.float64]:
        """`rotated` is the null: each hit gets the candidate of another hit of its age."""
        p = self.reference(*lambdas)
        for bucket, weight in enumerate(weights):
            hits = self.bucket == bucket
            cached = np.roll(self.cached[hits], rotated * (hits.sum() // 2))
            p[hits] = (1 - weight) * p[hits] + weight * (cached == self.target[hits])
        return -np.log2(p)


def predictions(tokens: Document) -> list[tuple[int, int]]:
    """For each token: what last followed the two before it and how long ago, or (-1, 0)."""
    last: dict[tuple[int, ...], int] = {}
    predicted = [(-1, 0)] * len(tokens)
    for index in range(2, len(tokens)):
        pair = tuple(tokens[index - 2 : index])
        if pair in last:
            predicted[index] = tokens[last[pair]], index - last[pair]
        last[pair] = index
    return predicted


def tuned(tune: Positions) -> tuple[tuple[float, ...], list[float]]:
    grid = product([tenth / 10 for tenth in range(10)], repeat=2)
    lambdas = min(grid, key=lambda pair: float(tune.bits(pair, ()).sum()))
    weights = []
    for bucket in range(len(AGES) + 1):
        hits = tune.bucket == bucket
        costs = [tune.bits(lambdas, [weight] * (bucket + 1))[hits].sum() for weight in WEIGHTS]
        weights.append(WEIGHTS[int(np.argmin(costs))] if hits.sum() >= FEWEST_HITS else 0.0)
    return lambdas, weights


def change(test: Positions, difference: NDArray[np.float64]) -> tuple[float, float, float]:
    """The mean, and its 95% interval from a bootstrap over whole documents."""
    _, document = np.unique(test.document, return_inverse=True)
    low, high = stats.bootstrap(
        (np.bincount(document, difference), np.bincount(document)),
        lambda bits, tokens, axis: bits.sum(axis) / tokens.sum(axis),
        paired=True,
        n_resamples=2000,
        method="percentile",
        rng=0,
    ).confidence_interval
    return float(difference.mean()), float(low), float(high)


def main() -> None:
    texts = [["\n".join(doc) for doc in plain_text(split)] for split in ("train", "tune", "test")]
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(texts[0], trainer)
    train, *rest = ([doc.ids[:LONGEST] for doc in tokenizer.encode_batch(split)] for split in texts)
    counts = Counts(train)
    tune, test = (Positions.of(documents, counts) for documents in rest)
    lambdas, weights = tuned(tune)
    reference = test.bits(lambdas, ())
    print(f"counts from {counts.contexts[()]:,} tokens; lambdas {lambdas}; weights {weights}")
    print(f"{len(test.target):,} positions in {len(set(test.document))} documents")
    print(f"reference  {reference.mean():.4f} bits per token")
    for name, rotated in (("cache", False), ("null", True)):
        bits = test.bits(lambdas, weights, rotated=rotated)
        mean, low, high = change(test, bits - reference)
        print(f"{name:<11}{bits.mean():.4f}, a change of {mean:+.4f} [{low:+.4f}, {high:+.4f}]")


if __name__ == "__main__":
    main()
