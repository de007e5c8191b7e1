"""GOAL_6's 22 final questions, answered from a run's own figures."""

from collections.abc import Iterator

from memrig.panels import Metric
from memrig_harness.goal6.verdict import HALF, INTERFERENCE, RECALL, addressing_fails, too_few_slots
from memrig_harness.measure.stats import successes
from memrig_harness.report.numbers import figure
from memrig_harness.store.results import Results

UNMEASURED = "Not measured."
_AFTER_ADDRESSING = {*range(6, 17), 20}
"""The questions that the staging rule keeps from being interpreted until addressing passes."""


def answers(results: Results) -> list[tuple[str, str]]:
    withheld = addressing_fails(results.outcome.findings)
    return [
        (question, _answer(holds, evidence, withheld=withheld and number in _AFTER_ADDRESSING))
        for number, (question, holds, evidence) in enumerate(_Evidence(results).questions(), 1)
    ]


def _answer(holds: bool | None, evidence: str, *, withheld: bool) -> str:
    if not evidence:
        return UNMEASURED
    if withheld:
        return f"Not interpreted, since addressing fails. Recorded: {evidence}."
    word = "" if holds is None else "Yes. " if holds else "No. "
    return f"{word}{evidence[0].upper()}{evidence[1:]}."


class _Evidence:
    def __init__(self, results: Results) -> None:
        self.results, self.panels = results, results.details.panels

    def questions(self) -> Iterator[tuple[str, bool | None, str]]:
        """Each with its yes or no, if it has one, and its evidence, if it was measured."""
        finding, value = self.finding, self.value
        chain = self.results.tables.get("recursive test", {})
        addressing = self.panels.get("addressing", {})
        null = addressing.get("shuffled_null")
        spread = not too_few_slots(self.results.outcome.findings.get("addressing"))
        yield (
            "Was the single-slot collapse prevented?",
            spread,
            self.shown("distinct_slots", "top_slot_share"),
        )
        yield "How many slots are active?", None, self.shown("distinct_slots", "effective_slots")
        yield "What share of probes select the commonest slot?", None, self.shown("top_slot_share")
        yield (
            "Are addresses stable across phrasings of one fact?",
            bool(null and null["p"] < 0.05 and finding("addressing_held_out")[0]),
            self.shown("within_fact_similarity", "slot_consistency", "address_margin_held_out"),
        )
        yield (
            "Do addresses differ between facts?",
            spread and (self.metric("between_fact_similarity").high or 0) < HALF,
            self.shown("between_fact_similarity", "address_margin"),
        )
        yield (
            "Was the world learned?",
            value("recall") >= RECALL,
            self.shown("recall", "paraphrase"),
        )
        yield "What is recall?", None, self.shown("recall")
        yield "Where do recall failures occur?", None, self.misses()
        yield (
            "Does hop-1 retrieval work?",
            value("reasoning_hop1") >= HALF,
            self.shown("reasoning_hop1", hop1_retrieved=chain.get("hop1_retrieved", {}).get("yes")),
        )
        # Slots change at nearly every token, so a change counts only if it finds the second fact.
        yield (
            "After hop 1, is there a different and meaningful query?",
            finding("second_lookup")[0],
            self.shown(
                "second_lookup", address_changed=chain.get("address_changed", {}).get("yes")
            ),
        )
        returned = chain.get("hop2_returned", {}).get("yes", Metric())
        yield (
            "Does the second query retrieve hop 2?",
            bool(finding("second_lookup")[0]) and (returned.value or 0) >= HALF,
            self.shown(hop2_returned=returned),
        )
        yield "Is composition above chance?", *finding("reasoning")
        yield "What is the interference?", None, self.shown("interference", "interference_bank")
        yield (
            "What is the substantive churn?",
            None,
            self.shown("substantive_churn", "substantive_churn_bank"),
        )
        leaks = ("leakage", "leakage_unicode", "leakage_bank", "leakage_unicode_bank")
        yield "Does the world leak into controls?", any(map(value, leaks)), self.shown(*leaks)
        yield "Are aborts and runaways gone?", *self.stability()
        yield "Does gate 0 give the frozen model?", *self.checked("final_gate_zero")
        recalls = value("recall") > 0
        for question, check, metric in (
            ("Does disabling remove what was learned?", "disabled", "recall_disabled"),
            ("Does enabling again restore it?", "reenabled", "recall_reenabled"),
        ):
            evidence = self.shown("recall", metric) if self.shown(metric) else ""
            yield question, self.checked(check)[0] if recalls else None, evidence
        yield (
            "Did useful behaviour improve, with recall gained and other answers kept?",
            (self.metric("recall").low or 0) > (self.metric("bare_recall").high or 0)
            and value("interference_bank") <= INTERFERENCE,
            self.shown("recall", "bare_recall", "paraphrase", "interference_bank")
            if self.shown("recall") and self.shown("interference_bank")
            else "",
        )
        stage = self.bottleneck()
        yield "Where is the bottleneck?", None, stage
        letter = self.results.outcome.verdict.letter
        yield "Is another explicit-memory experiment justified?", *_ADVICE.get(letter, _NO_ADVICE)

    def metric(self, name: str) -> Metric:
        return self.results.metrics.get(name, Metric())

    def value(self, name: str) -> float:
        return self.metric(name).value or 0

    def shown(self, *names: str, **more: Metric | None) -> str:
        metrics = {name: self.metric(name) for name in names} | more
        return "; ".join(
            f"{name.replace('_', ' ')} {figure(metric)}"
            for name, metric in metrics.items()
            if metric and metric.value is not None
        )

    def finding(self, name: str) -> tuple[bool | None, str]:
        finding = self.results.outcome.findings.get(name)
        return (finding.passed, finding.text) if finding else (None, "")

    def checked(self, name: str) -> tuple[bool | None, str]:
        check = self.results.outcome.checks.get(name)
        return (check.passed, f"checked: {check.text.rstrip('.')}") if check else (None, "")

    def misses(self) -> str:
        if "attribution" not in self.panels:
            return ""
        return self.finding("misses")[1] or "there are none"

    def stability(self) -> tuple[bool | None, str]:
        if not (table := self.results.tables.get("generation")):
            return None, ""
        kinds = "aborts", "no_trace", "truncated"
        odd = {row: [successes(figures[name]) for name in kinds] for row, figures in table.items()}
        counts = "; ".join(
            f"{row}: {aborts} aborts, {bare} replies with no reasoning, {cut} truncations"
            for row, (aborts, bare, cut) in odd.items()
        )
        median = figure(table["memory"]["median"])
        return not any(odd["memory"]), f"{counts}; the median reply has {median} tokens"

    def bottleneck(self) -> str:
        """Each stage that fails, in causal order."""
        if addressing_fails(self.results.outcome.findings):
            return "addressing"
        if any(self.metric(name).value is None for name in ("recall", "interference_bank")):
            return ""
        if self.metric("reasoning_hop1").value is None:
            return ""
        failing = {
            "addressing in new phrasings": self.finding("addressing_held_out")[0] is False,
            "recall": self.value("recall") < RECALL,
            "the first hop": self.value("reasoning_hop1") < HALF,
            "the second lookup": self.finding("second_lookup")[0] is False,
            "composition": not self.finding("reasoning")[0],
            "interference": self.value("interference_bank") > INTERFERENCE,
        }
        stages = ", ".join(stage for stage, fails in failing.items() if fails)
        return f"in causal order, these fail: {stages}" if stages else "no stage fails"


_ADVICE: dict[str | None, tuple[bool | None, str]] = {
    "A": (True, "Outcome A makes explicit memory a viable direction"),
    "B": (True, "Outcome B leaves one problem: forming the second query"),
    "C": (True, "Outcome C points to the values or the readout, and not to addressing"),
    "D": (False, "Outcome D counts against this family of internal writes, as it is trained here"),
    "E": (False, "Outcome E calls for another kind of addressing, and not for another tweak"),
}
_NO_ADVICE = (None, "the protocol gives no reading for a run that has no outcome of A to E")
