"""The one-off training of the channel, on generated texts only."""

import math
import random
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torch.optim.lr_scheduler import LambdaLR

from memrig import Host
from memrig_addressed import corpus
from memrig_addressed.channel import Channel, Output, batched
from memrig_addressed.evidence import MIN_SIMILARITY, Evidence, WordingFit
from memrig_addressed.index import FactIndex
from memrig_addressed.logistic import logistic
from memrig_addressed.settings import MAX_HOPS
from memrig_addressed.text import items
from memrig_addressed.vectors import ONE, Integers, Vectors

EPOCHS, BATCH, LEARNING_RATE, WARM_STEPS = 8, 48, 5e-3, 50


class TrainingExample(NamedTuple):
    features: list[Integers]
    target: int
    """The index of the correct candidate, from 1. 0 means none."""
    trains_syntax: bool
    """False if only wording can pick the path. The syntax network's path loss then skips it."""
    drill: corpus.Drill
    fits: list[tuple[WordingFit, bool]]
    """Each one-hop path's wording features and label. Empty unless it asks for a single hop."""


def to_example(drill: corpus.Drill, vectors: Vectors) -> TrainingExample | None:
    """None if the correct path matches the question too weakly to be a candidate."""
    fact_index, text = FactIndex(), items(drill.question)
    for entry in drill.facts:
        fact_index.write(entry)
    mentions = (Evidence(text, m, fact_index, vectors) for m in fact_index.names.within(text))
    pairs = [(evidence, c) for evidence in mentions for c in evidence.candidates(MAX_HOPS)]
    candidates = [candidate for _, candidate in pairs]
    paths = [(), *(candidate.path for candidate in candidates)]
    target = tuple(tuple(drill.facts[number].key) for number in drill.path)
    if not candidates or target not in paths:
        return None
    fits = [(c.fits[0], c.path == target) for c in candidates if len(c.path) == 1]
    weak = len(target) > 1 and any(
        fit.best < 2 * MIN_SIMILARITY for fit in candidates[paths.index(target) - 1].fits
    )
    return TrainingExample(
        features=[evidence.features(c).astype(np.int8) for evidence, c in pairs],
        target=paths.index(target),
        trains_syntax=not (drill.unwritten or weak),
        drill=drill,
        fits=fits if len(target) == 1 or drill.unwritten else [],
    )


def train_channel(host: Host, size: int, seed: int) -> Mapping[str, Tensor]:
    rng, vectors, channel = random.Random(seed), Vectors(host), Channel(seed)
    vectors.fit()
    examples = [example for _ in range(size) if (example := to_example(corpus.drill(rng), vectors))]
    fits, labels = zip(*(pair for example in examples for pair in example.fits), strict=True)
    bias, weights = logistic(torch.tensor(np.array(fits)) / ONE, torch.tensor(labels), 1.0, 1e-3)
    channel.weights.load_state_dict({"weight": weights[None], "bias": bias[None]})
    optimizer = torch.optim.AdamW(
        channel.layers.parameters(), LEARNING_RATE, weight_decay=0.1, fused=True
    )
    steps = EPOCHS * math.ceil(len(examples) / BATCH)
    scheduler = LambdaLR(
        optimizer, lambda done: min((done + 1) / WARM_STEPS, 1 - (done + 1) / steps)
    )
    for _ in range(EPOCHS):
        # Batch texts of similar length, to reduce padding.
        examples.sort(key=lambda example: len(example.features[0]) + rng.uniform(0, 12))
        starts = range(0, len(examples), BATCH)
        for start in rng.sample(starts, len(starts)):
            with torch.enable_grad():
                torch.autograd.backward(_loss(channel, examples[start : start + BATCH]))
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
    return vectors.state_dict(prefix="vectors.") | channel.state_dict(prefix="channel.")


def _loss(channel: Channel, batch: Sequence[TrainingExample]) -> Tensor:
    """Cross-entropy over the paths and "none" (logit 0), plus binary losses for other outputs."""
    logits = channel.syntax(*batched([path for example in batch for path in example.features]))
    sizes = [len(example.features) for example in batch]
    scores = pad_sequence(list(logits[:, Output.MEANT].split(sizes)), True, -torch.inf)
    target = torch.tensor([example.target for example in batch])
    losses = functional.cross_entropy(functional.pad(scores, (1, 0)), target, reduction="none")
    loss = (losses * torch.tensor([example.trains_syntax for example in batch])).mean()
    rows = torch.tensor([0, *sizes[:-1]]).cumsum(0) + (target - 1).clamp(min=0)
    drills = [example.drill for example in batch]
    labels = torch.tensor([[d.previous, d.sentence, d.more, d.open] for d in drills]).float()
    others = functional.binary_cross_entropy_with_logits(logits[rows, 1:], labels, reduction="none")
    return loss + (others[:, :-1].sum(1) * (target > 0) + others[:, -1]).mean()
