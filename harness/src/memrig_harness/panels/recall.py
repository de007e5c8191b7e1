import numpy as np

from memrig import Reply
from memrig.panels import KNOWLEDGE, Bench, Column, Item, Measurement, Metric, Panel
from memrig_harness.measure.scoring import overlap
from memrig_harness.measure.stats import by_case, chance_level, mean_of, rate, resampled, successes
from memrig_harness.worlds.from_file import CONTRADICTED

SETS = ("recall", "paraphrase", "reworded", "fresh", "unknown")


def knowledge_column(name: str, title: str, headline: str | None = None) -> Column:
    """A column for the accuracy on a probe set."""
    return Column(name, title, KNOWLEDGE, headline=headline, paired_on=name, new_per_seed=True)


class Recall(Panel):
    """Each fact, asked in a trained phrasing and in ones that were never trained."""

    columns = (
        knowledge_column("recall", "Recall", "each fact's own question"),
        Column("recall_all", "Recall, with contradicted", KNOWLEDGE),
        knowledge_column("paraphrase", "Paraphrase", "a held-out phrasing"),
        Column("paraphrase_all", "Paraphrase, with contradicted", KNOWLEDGE),
        knowledge_column("reworded", "Reworded", "the relation in new words"),
        knowledge_column("fresh", "Fresh values"),
        knowledge_column("unknown", "Abstains on unknown"),
        Column("dictated", "Dictated", KNOWLEDGE),
    )

    def measure(self, bench: Bench) -> Measurement:
        metrics, sets = scored_sets(bench, "recall", SETS)
        if not bench.world.invented:
            for name in ("recall", "paraphrase"):
                shares = [overlap(item.output, item.expected) for item in sets[name]]
                metrics[f"{name}_overlap"] = mean_of(shares, bench.seed)
        metrics["dictated"] = _dictated([r for name in sets for r in bench.ask(name)], bench.seed)
        items = [item for scored in sets.values() for item in scored]
        return Measurement(summary=_summary(metrics), metrics=metrics, items=items)


def scored_sets(
    bench: Bench, panel: str, names: tuple[str, ...]
) -> tuple[dict[str, Metric], dict[str, list[Item]]]:
    """Scores the named sets that the world has. NAME_all includes facts contradicted later."""
    asked = [n + end for n in names for end in ("", CONTRADICTED) if n + end in bench.world.probes]
    sets = {name: bench.score(panel, name, bench.ask(name)) for name in asked}
    metrics = {}
    for name in names:
        if name in sets:
            metrics[name] = rate(by_case(sets[name]))
        # Where every answer is an abstention, there is nothing to guess among.
        if any(probe.records for probe in bench.world.probes.get(name, ())):
            level = chance_level(bench.world, bench.world.probes[name])
            metrics[f"chance_{name}"] = Metric(level, metrics[name].n)
        if overturned := sets.get(name + CONTRADICTED):
            metrics[f"{name}_all"] = rate(by_case([*sets.get(name, ()), *overturned]))
    return metrics, sets


def _summary(metrics: dict[str, Metric]) -> str:
    recall, paraphrase = metrics["recall"], metrics["paraphrase"]
    if not recall.n:
        return "There are no recall questions to ask."
    text = f"It recalls {successes(recall):,} of {recall.n:,} answers"
    if not paraphrase.n:
        return f"{text}. No held-out phrasing was asked."
    joint = "but only" if (paraphrase.high or 0) < (recall.low or 0) else "and"
    return f"{text}, {joint} {successes(paraphrase):,} of {paraphrase.n:,} in held-out phrasings."


def _dictated(replies: list[Reply], seed: int) -> Metric:
    """The share of tokens that a reading at the logits chose against the model."""
    forced = np.array([len({a.step for a in reply.accesses if a.forced}) for reply in replies])
    if not forced.any():
        return Metric(0.0, len(replies)) if replies else Metric()
    tokens = np.array([len(reply.tokens) for reply in replies])
    return resampled(lambda sample: forced[sample].sum() / tokens[sample].sum(), len(tokens), seed)
