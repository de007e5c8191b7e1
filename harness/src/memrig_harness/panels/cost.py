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
        text = "".join(example.question + example.reply for example in examples)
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
    examples = []
    size = OPENING_WORDS + SCORED_WORDS
    documents = [" ".join(paragraphs).split() for paragraphs in plain_text("test")]
    for start in range(0, PASSAGES * size, size):
        for words in (document[start : start + size] for document in documents):
            if len(words) == size:
                examples.append(
                    Example(" ".join(words[:OPENING_WORDS]), " ".join(words[OPENING_WORDS:]))
                )
    return examples[:PASSAGES]


def _text_figures(bench: Bench, examples: Sequence[Example]) -> dict[str, Metric]:
    both = [list(bench.likelihoods(examples, bare=bare)) for bare in (True, False)]
    bare, attached = (np.array([-scores.sum().item() for scores in side]) for side in both)
    tokens = np.array([len(scores) for scores in both[0]])
    bits = np.array([len(example.reply.encode()) for example in examples]) * math.log(2)

    def per(nats: NDArray[np.float64], units: NDArray[np.float64]) -> Metric:
        return resampled(
            lambda sample: nats[sample].sum() / units[sample].sum(), len(examples), bench.seed
        )

    return {
        "bare_bits_per_byte": per(bare, bits),
        "bits_per_byte_change": per(attached - bare, bits),
        "text_loss_change": per(attached - bare, tokens),
    }


def _seconds_per_token(
    bench: Bench, examples: Sequence[Example], records: Sequence[tuple[str, ...]]
) -> dict[str, float]:
    """Times the same teacher-forced reply, token by token, bare and with the memory in turn."""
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
        "added_seconds_per_token": statistics.median(attached - bare for bare, attached in rounds),
    }
