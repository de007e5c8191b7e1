"""The one-off training of the channel, on generated texts alone."""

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

from memrig import (
    Host,
)
from memrig_addressed import corpus
from memrig_addressed.channel import Channel, Says, batched
from memrig_addressed.evidence import TRACE, Evidence, Fit
from memrig_addressed.index import FactIndex
from memrig_addressed.logistic import logistic
from memrig_addressed.settings import MOST_HOPS
from memrig_addressed.text import items
from memrig_addressed.vectors import ONE, Integers, Vectors

EPOCHS, BATCH, LEARNING_RATE, WARM_STEPS = 8, 48, 5e-3, 50


class Lesson(NamedTuple):
    features: list[Integers]
    right: int
    """Which candidate is meant, from 1. 0 is none."""
    plain: bool
    """False where the words decide, which is for the judge of wording."""
    drill: corpus.Drill
    fits: list[tuple[Fit, bool]]
    """Of its one-hop paths, if that is all that it asks for, and whether each is meant."""


def lesson(drill: corpus.Drill, vectors: Vectors) -> Lesson | None:
    """None if the path that is meant left too faint a trace to be a candidate."""
    fact_index, seen = FactIndex(), items(drill.question)
    for entry in drill.facts:
        fact_index.write(entry)
    mentions = (Evidence(seen, each, fact_index, vectors) for each in fact_index.names.within(seen))
    found = [(own, each) for own in mentions for each in own.candidates(MOST_HOPS)]
    candidates = [candidate for _, candidate in found]
    paths = [(), *(candidate.path for candidate in candidates)]
    meant = tuple(tuple(drill.facts[number].key) for number in drill.path)
    if not candidates or meant not in paths:
        return None
    fits = [(each.fits[0], each.path == meant) for each in candidates if len(each.path) == 1]
    faint = len(meant) > 1 and any(
        fit.best < 2 * TRACE for fit in candidates[paths.index(meant) - 1].fits
    )
    return Lesson(
        features=[own.features(each).astype(np.int8) for own, each in found],
        right=paths.index(meant),
        plain=not (drill.unwritten or faint),
        drill=drill,
        fits=fits if len(meant) == 1 or drill.unwritten else [],
    )


def train_channel(host: Host, size: int, seed: int) -> Mapping[str, Tensor]:
    rng, vectors, channel = random.Random(seed), Vectors(host), Channel(seed)
    vectors.fit()
    taught = [found for _ in range(size) if (found := lesson(corpus.drill(rng), vectors))]
    fits, meant = zip(*(pair for each in taught for pair in each.fits), strict=True)
    bias, weights = logistic(torch.tensor(np.array(fits)) / ONE, torch.tensor(meant), 1.0, 1e-3)
    channel.weights.load_state_dict({"weight": weights[None], "bias": bias[None]})
    optimizer = torch.optim.AdamW(
        channel.layers.parameters(), LEARNING_RATE, weight_decay=0.1, fused=True
    )
    steps = EPOCHS * math.ceil(len(taught) / BATCH)
    scheduler = LambdaLR(
        optimizer, lambda done: min((done + 1) / WARM_STEPS, 1 - (done + 1) / steps)
    )
    for _ in range(EPOCHS):
        # Texts of about one length go together, so that little is padding.
        taught.sort(key=lambda each: len(each.features[0]) + rng.uniform(0, 12))
        starts = range(0, len(taught), BATCH)
        for start in rng.sample(starts, len(starts)):
            with torch.enable_grad():
                torch.autograd.backward(_loss(channel, taught[start : start + BATCH]))
            optimizer.step()
            scheduler.step()
            optimizer.zero_grad()
    return vectors.state_dict(prefix="vectors.") | channel.state_dict(prefix="channel.")


def _loss(channel: Channel, lessons: Sequence[Lesson]) -> Tensor:
    """A choice among the paths and none, whose score is 0, and then what else the prompt says."""
    says = channel.syntax(*batched([own for each in lessons for own in each.features]))
    sizes = [len(each.features) for each in lessons]
    scores = pad_sequence(list(says[:, Says.MEANT].split(sizes)), True, -torch.inf)
    right = torch.tensor([each.right for each in lessons])
    losses = functional.cross_entropy(functional.pad(scores, (1, 0)), right, reduction="none")
    loss = (losses * torch.tensor([each.plain for each in lessons])).mean()
    rows = torch.tensor([0, *sizes[:-1]]).cumsum(0) + (right - 1).clamp(min=0)
    drills = [each.drill for each in lessons]
    wanted = torch.tensor([[d.previous, d.sentence, d.more, d.open] for d in drills]).float()
    others = functional.binary_cross_entropy_with_logits(says[rows, 1:], wanted, reduction="none")
    return loss + (others[:, :-1].sum(1) * (right > 0) + others[:, -1]).mean()
