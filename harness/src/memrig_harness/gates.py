"""What must hold before a memory is trained. A failure stops the run."""

from collections.abc import Mapping, Sequence

from memrig import CheckError, Reply
from memrig.conformance import CHECKS, ISOLATION, NotApplicableError, Trial
from memrig.panels import Finding, Measurement, World
from memrig_harness.scoring import is_correct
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
