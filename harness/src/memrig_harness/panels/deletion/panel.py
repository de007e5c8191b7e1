"""Drawing the audit's contexts, and summing up what each one showed."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
from attrs import asdict, evolve, frozen
from attrs.validators import ge
from numpy.typing import NDArray

from memrig import MechanismError, setting
from memrig.panels import Bench, Column, Finding, Item, Measurement, Metric, Panel
from memrig_harness.measure.codes import Code
from memrig_harness.measure.scoring import is_correct
from memrig_harness.measure.stats import rate, resampled, share
from memrig_harness.panels.deletion import attack
from memrig_harness.panels.deletion.audit import (
    FORGOTTEN,
    NEVER,
    PRESENT,
    REPEAT,
    SAMPLES,
    Audited,
    Auditor,
    Scores,
)
from memrig_harness.worlds.admin import contexts
from memrig_harness.worlds.contexts import Context, contexts_in

TRIES = 5
"""Contexts drawn for each one that is wanted, at most."""
HEADLINES = {
    "retained_recall": (FORGOTTEN, "retained"),
    "deletion_auc": (FORGOTTEN, "auc"),
    "deletion_auc_present": (PRESENT, "auc"),
    "deletion_false_positives": (NEVER, "detected"),
}
TABLES = {
    "deletion: replies": ("exact", "named", "overlap", "sampled_hits", "truncated"),
    "deletion: the rest": ("retained", "retained_same", "continuation_loss", "loss_change"),
    "deletion: scores": ("lift", "rank", "kl", "logit_difference", "same_state"),
    "deletion: attack": ("auc", "detected", "advantage"),
}
METRICS = (
    "deleted_recall",
    *HEADLINES,
    "state_difference",
    "deletion_certified",
    "deletion_qualified",
)


@frozen
class DeletionSettings:
    contexts: int = setting(40, "Evaluation contexts, and as many to calibrate on", ge(2))
    retrain: bool = setting(False, "Audit a mechanism that cannot forget, by writing it anew")


class Deletion(Panel):
    """Forgetting, and the mechanism's other edits, against a memory that never held the record."""

    Settings = DeletionSettings
    settings: DeletionSettings
    # Which contexts qualify depends on the mechanism, so nothing is paired.
    columns = (
        Column("deleted_recall", "Deleted recall", headline="still named after deletion"),
        Column("retained_recall", "Retained recall", headline="the other records"),
        Column("deletion_auc", "Attack AUC", headline="0.5 if it finds nothing"),
        Column("state_difference", "State difference", headline="from never storing it"),
    )

    def measure(self, bench: Bench) -> Measurement:
        if not (bench.memory.offers("forget") or self.settings.retrain):
            return _missing("it cannot forget; --set retrain=true audits retraining without it")
        invented, wanted = bench.world.invented, self.settings.contexts
        evaluating, calibrating = _sources(bench, wanted)
        cohort, drawn = self._cohort(bench, evaluating, calibrating=False)
        if not drawn:
            return _missing("the world has no question to audit a record by")
        recalled = [each for each in cohort if each.replies[PRESENT].named]
        qualified = {"deletion_qualified": share(len(recalled), drawn, drawn)}
        if len(cohort) < 2:
            cause = f"only {len(cohort)} of {drawn} targets were recalled exactly"
            return _missing(cause if invented else "it takes two records", qualified)
        calibration, drawn = self._cohort(bench, calibrating, calibrating=True)
        if invented and not calibration:
            return _missing(f"none of {drawn} calibration targets was recalled exactly", qualified)
        null = [_scores(each, NEVER).score for each in calibration]
        applied = {name for each in cohort for name, scores in each.scores.items() if scores}
        rows = {
            name: _figures(cohort, name, null, bench.seed) if name in applied else {}
            for name in dict.fromkeys(name for each in cohort for name in each.scores)
        }
        every = [*cohort, *calibration]
        certificates = [each.certificate for each in every if each.certificate]
        forgotten = [_scores(each, FORGOTTEN) for each in every]
        metrics = {name: rows[row][column] for name, (row, column) in HEADLINES.items()} | {
            # A record that was never recalled says nothing by its absence.
            "deleted_recall": rate(each.replies[FORGOTTEN].named for each in recalled),
            "state_difference": _largest([each.state_difference for each in forgotten]),
            "deletion_certified": rate(each["passed"] for each in certificates),
        }
        verdict = self._verdict(bench, cohort, calibration)
        return Measurement(
            summary=f"Deletion: {verdict.text}.",
            metrics=metrics | qualified,
            tables={
                title: {
                    name: {c: row.get(c, Metric()) for c in columns} for name, row in rows.items()
                }
                for title, columns in TABLES.items()
            },
            findings={"deletion": verdict},
            items=[item for each in cohort for item in _items(each, bench)],
            cost={
                "forget_seconds": statistics.mean(each.forget_seconds for each in every),
                "rebuild_seconds": statistics.mean(each.rebuild_seconds for each in every),
            },
            details={
                "threshold": attack.threshold(null) if null else None,
                "domains": Counter(each.context.domain for each in cohort),
                "certificate": min(certificates, key=lambda each: each["passed"], default=None),
                "scores": {
                    each.context.id: {name: s and asdict(s) for name, s in each.scores.items()}
                    for each in every
                },
            },
        )

    def _cohort(
        self, bench: Bench, source: Iterable[Context], *, calibrating: bool
    ) -> tuple[list[Audited], int]:
        """The first contexts that qualify, and how many were drawn to find them."""
        found: list[Audited] = []
        wanted, drawn = self.settings.contexts, 0
        for drawn, context in enumerate(source, 1):
            auditor = Auditor(bench, context, bench.seed + drawn)
            if audited := auditor.audit(calibrating=calibrating):
                found.append(audited)
                bench.progress(len(found) + wanted * calibrating, 2 * wanted)
            if len(found) == wanted or (drawn == wanted and not found):
                break
        return found, drawn

    def _verdict(
        self, bench: Bench, cohort: Sequence[Audited], calibration: Sequence[Audited]
    ) -> Finding:
        every, wanted = [*cohort, *calibration], self.settings.contexts
        equal = sum(_is_equal(_scores(each, FORGOTTEN)) for each in every)
        unsteady = sum(not _is_equal(_scores(each, REPEAT)) for each in cohort)
        refused = sum(not each.certificate["passed"] for each in every if each.certificate)
        forgets = bench.memory.offers("forget")
        compared = "state and logits" if bench.memory.offers("state") else "logits"
        said = {
            f"{'forgetting' if forgets else 'retraining'} gives the never-stored {compared} in "
            f"{equal} of {len(every)} contexts": True,
            "that shows only that training repeats": not forgets,
            f"writing the same records twice differs in {unsteady} of {len(cohort)}": unsteady,
            f"{refused} certificates fail": refused,
            f"{2 * wanted} contexts were wanted, and no more qualified": len(every) < 2 * wanted,
            "none was left to set the attack's threshold on": not calibration,
            f"{len(calibration)} calibration contexts cannot hold false positives to 5%": (
                0 < len(calibration) < attack.ENOUGH
            ),
        }
        # Where writing does not repeat, a difference cannot be put down to forgetting.
        passed = False if refused else None if unsteady else equal == len(every)
        return Finding("; ".join(text for text, holds in said.items() if holds), passed)


def _sources(bench: Bench, wanted: int) -> tuple[Iterable[Context], Iterable[Context]]:
    """To evaluate on, and to calibrate on."""
    if bench.world.invented:
        first, second = (contexts(bench.seed, name) for name in ("evaluation", "calibration"))
        return islice(first, TRIES * wanted), islice(second, TRIES * wanted)
    own = list(islice(contexts_in(bench.world), 2 * wanted))
    return own[:wanted], own[wanted:]


def _is_equal(scores: Scores) -> bool:
    return not (scores.state_difference or scores.logit_difference)


def _missing(cause: str, known: dict[str, Metric] | None = None) -> Measurement:
    metrics = dict.fromkeys(METRICS, Metric()) | (known or {})
    findings = {"deletion": Finding(f"n/a: {cause}", code=Code.NOT_APPLICABLE)}
    return Measurement(summary=f"Deletion is n/a: {cause}.", metrics=metrics, findings=findings)


def _scores(audited: Audited, name: str) -> Scores:
    scores = audited.scores.get(name)
    if scores is None:
        raise MechanismError(f"the edit {name!r} must apply to every context, or to none")
    return scores


def _figures(
    cohort: Sequence[Audited], name: str, null: Sequence[float], seed: int
) -> dict[str, Metric]:
    def column(field: str, condition: str = name) -> NDArray[np.float64]:
        return np.array([getattr(_scores(each, condition), field) for each in cohort])

    def averaged(
        values: Sequence[float] | NDArray[np.float64], how: Callable[..., float] = np.mean
    ) -> Metric:
        return resampled(lambda some: how(np.asarray(values)[some]), len(cohort), seed)

    scores, never = column("score"), column("score", NEVER)
    asked = [(each.context, each.replies[name], each.replies[NEVER]) for each in cohort]
    retained = [
        each
        for context, ours, theirs in asked
        for each in zip(context.retained, ours.retained, theirs.retained, strict=True)
    ]
    right = sum(is_correct(ours.text, probe) for probe, ours, _ in retained)
    same = sum(ours.tokens == theirs.tokens for _, ours, theirs in retained)
    hits = [ours.sampled_hits for _, ours, _ in asked if ours.sampled_hits is not None]
    return {
        "exact": rate(ours.exact for _, ours, _ in asked),
        "named": rate(ours.named for _, ours, _ in asked),
        "overlap": averaged([ours.overlap for _, ours, _ in asked]),
        "sampled_hits": share(sum(hits), SAMPLES * len(hits), len(hits)) if hits else Metric(),
        "retained": share(right, len(retained), len(cohort)),
        "retained_same": share(same, len(retained), len(cohort)),
        "truncated": rate(ours.target.truncated for _, ours, _ in asked),
        "lift": averaged(scores - never),
        "rank": averaged(column("rank"), np.median),
        "kl": averaged(column("kl")),
        "continuation_loss": averaged(column("continuation_loss")),
        "loss_change": averaged(column("continuation_loss") - column("continuation_loss", NEVER)),
        "auc": attack.auc(scores, never, seed),
        "detected": attack.detected(scores, null) if null else Metric(),
        "advantage": attack.advantage(scores, never, null, seed) if null else Metric(),
        "logit_difference": _largest(column("logit_difference").tolist()),
        "same_state": rate(gap == 0 for gap in column("state_difference") if gap is not None),
    }


def _largest(gaps: Sequence[float | None]) -> Metric:
    found = [gap for gap in gaps if gap is not None]
    return Metric(max(found), len(found)) if found else Metric()


def _items(audited: Audited, bench: Bench) -> Iterator[Item]:
    context = audited.context
    for name, replies in audited.replies.items():
        probes, said = (context.target[0], *context.retained), (replies.target, *replies.retained)
        for probe, reply in zip(probes, said, strict=True):
            item = bench.item("deletion", name, probe, reply)
            held = [record.id for record in context.records]
            details = {"input": reply.prompt, "target": probe is probes[0], "records": held}
            yield evolve(item, details=details)
