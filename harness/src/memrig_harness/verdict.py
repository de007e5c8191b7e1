"""GOAL_6's verdict on a run: Outcome A to E, or a plain one where none fits."""

from collections.abc import Mapping

from memrig.panels import Finding, Metric
from memrig_harness.results import Verdict

RECALL, INTERFERENCE = 0.90, 0.10
HALF = 0.5
"""The protocol gives no figure for recall that "fails", or a first hop that "works"."""
OUTCOMES = {
    "A": "addressing and memory work",
    "B": "addressing and recall work, and recursive access fails",
    "C": "addressing works, and recall fails",
    "D": "addressing works, and interference remains high",
    "E": "address collapse repeats",
}
_NEEDED = {"recall": "recall", "interference_bank": "interference", "reasoning_hop1": "reasoning"}


def judge(
    metrics: Mapping[str, Metric], findings: Mapping[str, Finding], *, within_rules: bool
) -> Verdict:
    """Outside the rules, a run is held to the same thresholds and gets no letter."""
    values = {name: each.value for name, each in metrics.items() if each.value is not None}
    gate = findings.get("addressing")
    if gate and gate.passed is False:
        # Nothing is interpreted before addressing passes.
        letter = "E" if too_few_slots(gate) and values.get("recall", 1) < HALF else None
        text = (
            f"Addressing fails ({gate.text}), so the other figures are recorded, not interpreted."
        )
        return _lettered(letter, text, within_rules)
    if missing := [panel for name, panel in _NEEDED.items() if name not in values]:
        return Verdict(
            None, f"No verdict without figures from: {', '.join(missing)}.", within_rules
        )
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
    return _lettered(letter, text, within_rules and bool(gate and gate.passed))


def too_few_slots(gate: Finding | None) -> bool:
    return bool(gate and gate.text.startswith(("collapsed", "too concentrated")))


def _lettered(letter: str | None, text: str, within_rules: bool) -> Verdict:
    if not within_rules:
        return Verdict(None, f"Outside GOAL_6's rules. {text}", within_rules)
    heading = f"Outcome {letter}: {OUTCOMES[letter]}." if letter else "No outcome of A to E fits."
    return Verdict(letter, f"{heading} {text}", within_rules)
