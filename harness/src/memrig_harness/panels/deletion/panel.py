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
from memrig_harness.measure.stats import clustered_rate, rate, resampled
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
"""The most contexts drawn for each one that is needed."""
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
        recalled = [audit for audit in cohort if audit.replies[PRESENT].named]
        qualified = {"deletion_qualified": clustered_rate(len(recalled), drawn, drawn)}
        if len(cohort) < 2:
            cause = f"only {len(cohort)} of {drawn} targets were recalled exactly"
            return _missing(cause if invented else "it takes two records", qualified)
        calibration, drawn = self._cohort(bench, calibrating, calibrating=True)
        if invented and not calibration:
            return _missing(f"none of {drawn} calibration targets was recalled exactly", qualified)
        null = [_scores(audit, NEVER).score for audit in calibration]
        applied = {name for audit in cohort for name, scores in audit.scores.items() if scores}
        rows = {
            name: _figures(cohort, name, null, bench.seed) if name in applied else {}
            for name in dict.fromkeys(name for audit in cohort for name in audit.scores)
        }
        audits = [*cohort, *calibration]
        certificates = [audit.certificate for audit in audits if audit.certificate]
        forgotten = [_scores(audit, FORGOTTEN) for audit in audits]
        metrics = {name: rows[row][column] for name, (row, column) in HEADLINES.items()} | {
            # Only records that were recalled before deletion can show that it worked.
            "deleted_recall": rate(audit.replies[FORGOTTEN].named for audit in recalled),
            "state_difference": _largest([scores.state_difference for scores in forgotten]),
            "deletion_certified": rate(c["passed"] for c in certificates),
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
            items=[item for audit in cohort for item in _items(audit, bench)],
            cost={
                "forget_seconds": statistics.mean(audit.forget_seconds for audit in audits),
                "rebuild_seconds": statistics.mean(audit.rebuild_seconds for audit in audits),
            },
            details={
                "threshold": attack.threshold(null) if null else None,
                "domains": Counter(audit.context.domain for audit in cohort),
                "certificate": min(certificates, key=lambda c: c["passed"], default=None),
                "scores": {
                    audit.context.id: {name: s and asdict(s) for name, s in audit.scores.items()}
                    for audit in audits
                },
            },
        )

    def _cohort(
        self, bench: Bench, source: Iterable[Context], *, calibrating: bool
    ) -> tuple[list[Audited], int]:
        """The first contexts that qualify, and how many were drawn to find them."""
        cohort: list[Audited] = []
        wanted, drawn = self.settings.contexts, 0
        for drawn, context in enumerate(source, 1):
            auditor = Auditor(bench, context, bench.seed + drawn)
            if audited := auditor.audit(calibrating=calibrating):
                cohort.append(audited)
                bench.progress(len(cohort) + (wanted if calibrating else 0), 2 * wanted)
            if len(cohort) == wanted or (drawn == wanted and not cohort):
                break
        return cohort, drawn

    def _verdict(
        self, bench: Bench, cohort: Sequence[Audited], calibration: Sequence[Audited]
    ) -> Finding:
        audits, wanted = [*cohort, *calibration], self.settings.contexts
        equal = sum(_is_equal(_scores(audit, FORGOTTEN)) for audit in audits)
        differing = sum(not _is_equal(_scores(audit, REPEAT)) for audit in cohort)
        refused = sum(not audit.certificate["passed"] for audit in audits if audit.certificate)
        forgets = bench.memory.offers("forget")
        compared = "state and logits" if bench.memory.offers("state") else "logits"
        clauses = {
            f"{'forgetting' if forgets else 'retraining'} gives the never-stored {compared} in "
            f"{equal} of {len(audits)} contexts": True,
            "that shows only that training repeats": not forgets,
            f"writing the same records twice differs in {differing} of {len(cohort)}": differing,
            f"{refused} certificates fail": refused,
            f"{2 * wanted} contexts were wanted, and no more qualified": len(audits) < 2 * wanted,
            "none was left to set the attack's threshold on": not calibration,
            f"{len(calibration)} calibration contexts cannot hold false positives to 5%": (
                0 < len(calibration) < attack.MIN_CALIBRATION
            ),
        }
        # If writing is not deterministic, a difference cannot be attributed to forgetting.
        passed = False if refused else None if differing else equal == len(audits)
        return Finding("; ".join(text for text, holds in clauses.items() if holds), passed)


def _sources(bench: Bench, wanted: int) -> tuple[Iterable[Context], Iterable[Context]]:
    """The evaluation contexts and the calibration contexts."""
    if bench.world.invented:
        first, second = (contexts(bench.seed, name) for name in ("evaluation", "calibration"))
        return islice(first, TRIES * wanted), islice(second, TRIES * wanted)
    available = list(islice(contexts_in(bench.world), 2 * wanted))
    return available[:wanted], available[wanted:]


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
        return np.array([getattr(_scores(audit, condition), field) for audit in cohort])

    def averaged(
        values: Sequence[float] | NDArray[np.float64], how: Callable[..., float] = np.mean
    ) -> Metric:
        return resampled(lambda sample: how(np.asarray(values)[sample]), len(cohort), seed)

    scores, never = column("score"), column("score", NEVER)
    asked = [(audit.context, audit.replies[name], audit.replies[NEVER]) for audit in cohort]
    retained = [
        row
        for context, ours, theirs in asked
        for row in zip(context.retained, ours.retained, theirs.retained, strict=True)
    ]
    right = sum(is_correct(ours.text, probe) for probe, ours, _ in retained)
    same = sum(ours.tokens == theirs.tokens for _, ours, theirs in retained)
    hits = [ours.sampled_hits for _, ours, _ in asked if ours.sampled_hits is not None]
    return {
        "exact": rate(ours.exact for _, ours, _ in asked),
        "named": rate(ours.named for _, ours, _ in asked),
        "overlap": averaged([ours.overlap for _, ours, _ in asked]),
        "sampled_hits": clustered_rate(sum(hits), SAMPLES * len(hits), len(hits))
        if hits
        else Metric(),
        "retained": clustered_rate(right, len(retained), len(cohort)),
        "retained_same": clustered_rate(same, len(retained), len(cohort)),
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
    measured = [gap for gap in gaps if gap is not None]
    return Metric(max(measured), len(measured)) if measured else Metric()


def _items(audited: Audited, bench: Bench) -> Iterator[Item]:
    context = audited.context
    for name, replies in audited.replies.items():
        probes, outputs = (
            (context.target[0], *context.retained),
            (replies.target, *replies.retained),
        )
        for probe, reply in zip(probes, outputs, strict=True):
            item = bench.item("deletion", name, probe, reply)
            record_ids = [record.id for record in context.records]
            details = {"input": reply.prompt, "target": probe is probes[0], "records": record_ids}
            yield evolve(item, details=details)
