"""The figures that papers on model editing report, beside free generation."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from statistics import fmean
from typing import NamedTuple

from scipy.stats import entropy

from memrig import Example, words
from memrig.panels import Bench, Column, Item, Measurement, Metric, Panel, Probe
from memrig_harness.measure.stats import mean_of, rate

TITLE = "Editing"
BATCH_SIZE = 32
FLUENCY_PROMPTS, FLUENCY_TOKENS, FLUENCY_TOP_K = 32, 100, 5
_NAMES = {
    "recall": ("forced_recall", "preference"),
    "paraphrase": ("forced_paraphrase", "preference_paraphrase"),
    "locality": ("neighbourhood", "preference_neighbourhood"),
}
"""For each set, its teacher-forced accuracy, and how often its answer is likelier than its foil."""


class _Forced(NamedTuple):
    """One answer under teacher forcing."""

    tokens: list[int]
    predicted: list[int]
    likelihood: float
    """The mean log probability of its tokens."""


class Editing(Panel):
    """Teacher-forced accuracy, preference for the new answer, neighbourhood accuracy, fluency."""

    columns = (
        Column("forced_recall", "Forced recall", TITLE),
        Column("forced_paraphrase", "Forced paraphrase", TITLE),
        Column("forced_locality", "Forced locality", TITLE),
        Column("neighbourhood", "Neighbourhood", TITLE),
        Column("preference", "New preferred", TITLE),
        Column("preference_paraphrase", "In a paraphrase", TITLE),
        Column("preference_neighbourhood", "Neighbour's preferred", TITLE),
        Column("fluency", "Fluency", TITLE),
    )

    def measure(self, bench: Bench) -> Measurement:
        sets = bench.sampled().world.probes
        metrics: dict[str, Metric] = {}
        items: list[Item] = []
        for name, (accuracy, preference) in _NAMES.items():
            probes = [probe for probe in sets.get(name, ()) if words(probe.answer)]
            sides = {}
            for prefix, bare in (("bare_", True), ("", False)):
                forced, preferred = _answers(bench, probes, bare)
                sides[bare] = forced
                shares = [_agreement(answer.tokens, answer.predicted) for answer in forced]
                metrics[prefix + accuracy] = mean_of(shares, bench.seed)
                metrics[prefix + preference] = rate(preferred)
            items += [_item(bench, accuracy, *pair) for pair in zip(probes, forced, strict=True)]
            if name == "locality":
                pairs = zip(sides[True], sides[False], strict=True)
                shares = [_agreement(before.predicted, now.predicted) for before, now in pairs]
                metrics["forced_locality"] = mean_of(shares, bench.seed)
        prompts = sets["recall"][:: len(sets["recall"]) // FLUENCY_PROMPTS or 1][:FLUENCY_PROMPTS]
        for prefix, bare in (("bare_", True), ("", False)):
            texts = bench.continuations(prompts, FLUENCY_TOKENS, FLUENCY_TOP_K, bare=bare)
            whole = (f"{p.question} {text}" for p, text in zip(prompts, texts, strict=True))
            metrics[f"{prefix}fluency"] = mean_of([*map(fluency, whole)], bench.seed)
        return Measurement(metrics=metrics, items=items)


def fluency(text: str) -> float:
    """The entropy in bits of its word pairs and triples, weighted 1:2 (Meng et al., 2022)."""
    split = words(text)
    counts = (Counter(split[n : n + size] for n in range(len(split) - size + 1)) for size in (2, 3))
    pairs, triples = (float(entropy([*c.values()], base=2)) if c else 0.0 for c in counts)
    return (pairs + 2 * triples) / 3


def _forced(
    bench: Bench, probes: Sequence[Probe], answers: Sequence[str], bare: bool
) -> Iterator[_Forced]:
    chat = bench.memory.host.chat
    examples = [Example(p.question, answer) for p, answer in zip(probes, answers, strict=True)]
    for start in range(0, len(probes), BATCH_SIZE):
        batch = slice(start, start + BATCH_SIZE)
        logits = bench.logits(examples[batch], [p.records for p in probes[batch]], bare=bare)
        for example, scores in zip(examples[batch], logits, strict=True):
            tokens = chat.reply(example.question, example.reply)[:-1]  # without the stop token
            logs = scores[: len(tokens)].float().log_softmax(-1)
            likelihood = logs[range(len(tokens)), tokens].mean().item()
            yield _Forced(tokens, logs.argmax(-1).tolist(), likelihood)


def _answers(bench: Bench, probes: Sequence[Probe], bare: bool) -> tuple[list[_Forced], list[bool]]:
    """Each answer, and for those with a foil whether it is the likelier of the two.

    A foil is scored next to its answer, so that they share the work on their prompt.
    """
    choices = [
        [p.answer, *(foil for foil in p.foils[:1] if words(foil) != words(p.answer))]
        for p in probes
    ]
    asked = [probe for probe, texts in zip(probes, choices, strict=True) for _ in texts]
    scored = _forced(bench, asked, [*chain(*choices)], bare)
    groups = [[*islice(scored, len(texts))] for texts in choices]
    preferred = [own.likelihood > foil.likelihood for own, *foils in groups for foil in foils]
    return [group[0] for group in groups], preferred


def _agreement(first: Sequence[int], second: Sequence[int]) -> float:
    return fmean(one == other for one, other in zip(first, second, strict=True))


def _item(bench: Bench, name: str, probe: Probe, answer: _Forced) -> Item:
    return Item(
        panel="editing",
        set=name,
        id=probe.id,
        prompt=probe.question,
        expected=probe.answer,
        output=bench.memory.host.chat.decode(answer.predicted).strip(),
        correct=answer.predicted == answer.tokens,
        truncated=False,
        near_tie=False,
        details={
            "records": probe.records,
            "token_accuracy": _agreement(answer.tokens, answer.predicted),
            "log_probability": answer.likelihood,
        },
        variant=True,
    )
