"""What a memory costs at each token: parameters, time, and the model's fit to plain text."""

import hashlib
import math
import statistics
import time
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from memrig import Example, plain_text
from memrig.panels import Bench, Measurement, Metric, Panel
from memrig_harness.measure.bench import main_set
from memrig_harness.measure.stats import resampled

PASSAGES, OPENING_WORDS, SCORED_WORDS = 32, 20, 40
TIMED_QUESTIONS, TIMED_WORDS, ROUNDS = 8, 12, 3


class Cost(Panel):
    """The cost columns that do not come from writing."""

    columns = ()

    def measure(self, bench: Bench) -> Measurement:
        examples, footprint = passages(), bench.memory.footprint()
        reply = " ".join(examples[0].reply.split()[:TIMED_WORDS])
        probes = bench.world.probes[main_set(bench.world)][:TIMED_QUESTIONS]
        timed = [Example(probe.question, reply) for probe in probes]
        text = "".join(each.question + each.reply for each in examples)
        return Measurement(
            metrics=_text_figures(bench, examples),
            cost={
                "parameters_touched": footprint and footprint.touched,
                "softmax_free": footprint and not footprint.softmax,
                "matrix_product_free": footprint and not footprint.matrix_products,
                "float_free": footprint and not footprint.floats,
                **_seconds_per_token(bench, timed, [probe.records for probe in probes]),
            },
            details={"text_fingerprint": hashlib.sha256(text.encode()).hexdigest()},
        )


def passages() -> list[Example]:
    """The user's turn opens a passage, and its continuation is scored. One from each document."""
    found = []
    size = OPENING_WORDS + SCORED_WORDS
    documents = [" ".join(paragraphs).split() for paragraphs in plain_text("test")]
    for start in range(0, PASSAGES * size, size):
        for words in (each[start : start + size] for each in documents):
            if len(words) == size:
                found.append(
                    Example(" ".join(words[:OPENING_WORDS]), " ".join(words[OPENING_WORDS:]))
                )
    return found[:PASSAGES]


def _text_figures(bench: Bench, examples: Sequence[Example]) -> dict[str, Metric]:
    both = [list(bench.likelihoods(examples, bare=bare)) for bare in (True, False)]
    bare, now = (np.array([-each.sum().item() for each in own]) for own in both)
    tokens = np.array([len(each) for each in both[0]])
    bits = np.array([len(each.reply.encode()) for each in examples]) * math.log(2)

    def per(nats: NDArray[np.float64], units: NDArray[np.float64]) -> Metric:
        return resampled(
            lambda some: nats[some].sum() / units[some].sum(), len(examples), bench.seed
        )

    return {
        "bare_bits_per_byte": per(bare, bits),
        "bits_per_byte_change": per(now - bare, bits),
        "text_loss_change": per(now - bare, tokens),
    }


def _seconds_per_token(
    bench: Bench, examples: Sequence[Example], records: Sequence[tuple[str, ...]]
) -> dict[str, float]:
    """Both are made to give the same reply, token by token, in alternating rounds."""
    rounds = []
    for _ in range(ROUNDS):
        seconds = []
        for bare in (True, False):
            started = time.perf_counter()
            logits = bench.logits(examples, records, bare=bare, stepwise=True)
            logits[-1].cpu()  # waits for a GPU
            seconds.append((time.perf_counter() - started) / sum(map(len, logits)))
        rounds.append(seconds)
    return {
        "bare_seconds_per_token": statistics.median(bare for bare, _ in rounds),
        "added_seconds_per_token": statistics.median(now - bare for bare, now in rounds),
    }
