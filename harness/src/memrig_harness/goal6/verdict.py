"""GOAL_6's verdict on a run: Outcome A to E, or a plain one where none fits."""

from collections.abc import Mapping

from attrs import evolve

from memrig.panels import Finding, Metric
from memrig_harness.measure.codes import Code
from memrig_harness.store.results import Results, Verdict

RECALL, INTERFERENCE = 0.90, 0.10
HALF = 0.5
"""The protocol gives no figure for recall that "fails", or a first hop that "works"."""
OUTCOMES = {
    "A": "{addressing}, and so does memory",
    "B": "{addressing}, recall works, and recursive access fails",
    "C": "{addressing}, and recall fails",
    "D": "{addressing}, and interference remains high",
    "E": "address collapse repeats",
}
_SETUP = "default", "chat", None, None
_NEEDED = {"recall": "recall", "interference_bank": "interference", "reasoning_hop1": "reasoning"}
"""The metrics that a verdict needs, and the panels that measure them."""


def applies(results: Results) -> bool:
    """A user's file is no part of the protocol, unless they ask for it."""
    return results.config.protocol or not results.from_file


def with_verdict(results: Results) -> Results:
    """The run's plain verdict, followed by the protocol's where that applies."""
    if not applies(results):
        return results
    config, outcome = results.config, results.outcome
    # The rules ask for addresses that are learned, from the whole default world and nothing else.
    learned = results.details.training and not (results.cost.shared_seconds or outcome.uses_gold)
    anchored = any(epoch.anchor_kl is not None for epoch in results.details.training)
    as_set = (config.world, config.format, config.limit, config.write_size) == _SETUP
    within_rules = bool(learned) and as_set and not anchored
    verdict = judge(results.metrics, outcome.findings, within_rules=within_rules)
    paragraph = verdict.text
    if config.protocol and (config.overrides or not config.preset):
        paragraph = f"Off-protocol ({', '.join(config.overrides) or 'no preset'}). {paragraph}"
    elif (
        not config.protocol and _missing(results.metrics) and not addressing_fails(outcome.findings)
    ):
        paragraph = ""
    text = f"{outcome.verdict.text}\n{paragraph}".strip()
    return evolve(results, outcome=evolve(outcome, verdict=evolve(verdict, text=text)))


def judge(
    metrics: Mapping[str, Metric], findings: Mapping[str, Finding], *, within_rules: bool
) -> Verdict:
    """Outside the rules, a run is held to the same thresholds and gets no letter."""
    values = {name: metric.value for name, metric in metrics.items() if metric.value is not None}
    addressing = findings.get("addressing")
    if addressing and addressing_fails(findings):
        # Nothing is interpreted before addressing passes.
        letter = "E" if too_few_slots(addressing) and values.get("recall", 1) < HALF else None
        text = f"Addressing fails ({addressing.text}), so the other figures are not interpreted."
        return _lettered(letter, text, within_rules)
    if missing := _missing(metrics):
        text = f"GOAL_6 gives no verdict without figures from: {', '.join(missing)}."
        return Verdict(None, text, within_rules)
    recall, interference, hop1 = (values[name] for name in _NEEDED)
    composes = bool(findings["reasoning"].passed)
    looks_again = bool(findings.get("second_lookup", Finding("")).passed)
    letter = None
    if recall < HALF:
        letter = "C"
    elif recall >= RECALL and interference > INTERFERENCE:
        letter = "D"
    elif recall >= RECALL and looks_again:
        letter = "A" if composes else None
    elif recall >= RECALL and hop1 >= HALF:
        letter = "B"
    text = (
        f"Recall {recall:.2f} {'meets' if recall >= RECALL else 'misses'} {RECALL:.2f}; "
        f"interference {interference:.2f} is "
        f"{'over' if interference > INTERFERENCE else 'within'} {INTERFERENCE:.2f}; "
        f"composition is {'above' if composes else 'no better than'} chance; "
        f"a second lookup is {'shown' if looks_again else 'not shown'}."
    )
    held_out = findings.get("addressing_held_out")
    by_rote = bool(held_out and not held_out.passed) or values.get("paraphrase", 1) < HALF <= recall
    return _lettered(letter, text, within_rules and bool(addressing and addressing.passed), by_rote)


def too_few_slots(addressing: Finding | None) -> bool:
    return bool(addressing and addressing.code in (Code.COLLAPSED, Code.CONCENTRATED))


def addressing_fails(findings: Mapping[str, Finding]) -> bool:
    return "addressing" in findings and findings["addressing"].passed is False


def _missing(metrics: Mapping[str, Metric]) -> list[str]:
    return [panel for name, panel in _NEEDED.items() if metrics.get(name, Metric()).value is None]


def _lettered(letter: str | None, text: str, within_rules: bool, by_rote: bool = False) -> Verdict:
    if not within_rules:
        return Verdict(None, f"Outside GOAL_6's rules. {text}", within_rules)
    if letter is None:
        return Verdict(None, f"None of GOAL_6's outcomes, A to E, fits. {text}", within_rules)
    addressing = "addressing works"
    if by_rote:
        addressing += " in trained phrasings only (held-out phrasings fail)"
    outcome = OUTCOMES[letter].format(addressing=addressing)
    return Verdict(letter, f"GOAL_6 Outcome {letter}: {outcome}. {text}", within_rules)
