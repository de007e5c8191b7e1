"""What must hold before a memory is trained. A failure stops the run."""

import hashlib
from collections.abc import Mapping, Sequence

from memrig import CheckError, Host, Reply
from memrig.conformance import CHECKS, ISOLATION, NotApplicableError, Trial
from memrig.files import cache_folder, write_atomically
from memrig.panels import Finding, Measurement, World
from memrig_harness.scoring import VERSION, is_correct
from memrig_harness.stats import chance, p_above, rate

BASE_GATE_ALPHA = 0.01


def isolation(trial: Trial) -> dict[str, Finding]:
    findings = {}
    for name in ISOLATION:
        try:
            CHECKS[name](trial)
            findings[name] = Finding(str(CHECKS[name].__doc__), passed=True)
        except NotApplicableError as reason:
            findings[name] = Finding(f"n/a: {reason}")
        except CheckError as error:
            raise CheckError(f"isolation check {name!r} failed: {error}") from error
    return findings


def base_gate(world: World, bare: Mapping[str, Sequence[Reply]]) -> Measurement:
    """The bare model must not already know an invented world, or recall would mean nothing."""
    metrics = {}
    for name, probes in world.probes.items():
        if not any(probe.records for probe in probes):
            continue
        right = [is_correct(r.text, probe) for r, probe in zip(bare[name], probes, strict=True)]
        if p_above(sum(right), len(probes), chance(probes)) < BASE_GATE_ALPHA:
            raise CheckError(
                f"base gate failed: the bare model answers {sum(right)} of {len(probes)} {name} "
                f"questions, where chance is {chance(probes):.3f}; choose another seed or model"
            )
        metrics[f"bare_{name}"] = rate(right)
    finding = Finding("The bare model is no better than chance on the world.", passed=True)
    return Measurement(metrics=metrics, checks={"base_gate": finding})


def already_known(world: World, bare: Mapping[str, Sequence[Reply]]) -> Measurement:
    """What the bare model gets of a file's facts, in the sets that were asked. It gates nothing."""
    metrics = {}
    for name in ("recall", "paraphrase", "composition", "portability"):
        if name in bare:
            asked = list(zip(bare[name], world.probes[name], strict=True))
            right = {p.case or p.id for r, p in asked if is_correct(r.text, p)}
            metrics[f"bare_{name}"] = rate(c in right for c in {p.case or p.id for _, p in asked})
    return Measurement(metrics=metrics)


def protocol_gate(
    host: Host, world: World, bare: Mapping[str, Sequence[Reply]], cap: int
) -> Finding:
    """GOAL_6's stricter one: no recall, no composition, and this model's own control accuracy."""
    right = {
        name: sum(
            is_correct(r.text, p) for r, p in zip(bare[name], world.probes[name], strict=True)
        )
        for name in ("recall", "composition", "control")
    }
    if known := [name for name in ("recall", "composition") if right[name]]:
        raise CheckError(
            f"base gate failed: the bare model answers {right[known[0]]} of {known[0]}"
        )
    key = [host.fingerprint, host.chat.fingerprint, world.probes["control"], cap, VERSION]
    path = cache_folder("baselines") / hashlib.sha256(repr(key).encode()).hexdigest()
    control = f"{right['control']} of {len(bare['control'])}"
    if not path.exists():
        write_atomically(path, control.encode())
        return Finding(
            f"Recall and composition are 0. Control, {control}, is now the baseline.", True
        )
    if (recorded := path.read_text(errors="replace")) != control:
        raise CheckError(
            f"base gate failed: the bare model gets {control} controls, and its recorded baseline "
            f"is {recorded}; delete {path} to record it anew"
        )
    return Finding(f"Recall and composition are 0, and control is the recorded {control}.", True)
