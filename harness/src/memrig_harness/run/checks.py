"""What must hold before a memory is written, and after it has been measured."""

from collections.abc import Sequence
from pathlib import Path

from memrig import CheckError, Memory, Reply
from memrig.conformance import CHECKS, ISOLATION, READING, NotApplicableError, Trial
from memrig.panels import Finding, Measurement, World
from memrig_harness.measure.bench import BareReplies, RunBench, main_set
from memrig_harness.measure.codes import Code
from memrig_harness.measure.scoring import is_correct
from memrig_harness.measure.stats import binomial_p, chance, rate

KNOWN_WORLD_ALPHA = 0.01


def isolation(trial: Trial) -> dict[str, Finding]:
    findings = {name: _checked(name, trial) for name in ISOLATION if name not in READING}
    with trial.sharing():
        return findings | {name: _checked(name, trial) for name in READING}


def _checked(name: str, trial: Trial) -> Finding:
    try:
        CHECKS[name](trial)
    except NotApplicableError as reason:
        return Finding(f"n/a: {reason}", code=Code.NOT_APPLICABLE)
    except CheckError as error:
        raise CheckError(f"isolation check {name!r} failed: {error}") from error
    return Finding(str(CHECKS[name].__doc__), passed=True)


def bare_model_check(world: World, bare: BareReplies) -> Measurement:
    """The bare model must not already know an invented world, or recall would mean nothing."""
    metrics = {}
    for name, probes in world.probes.items():
        replies = bare(probes)  # the controls too, before any memory can have touched the model
        if not any(probe.records for probe in probes):
            continue
        right = [is_correct(r.text, probe) for r, probe in zip(replies, probes, strict=True)]
        if binomial_p(sum(right), len(probes), chance(probes)) < KNOWN_WORLD_ALPHA:
            raise CheckError(
                f"the world is not new: the bare model answers {sum(right)} of {len(probes)} "
                f"{name} questions, where chance is {chance(probes):.3f}; choose another seed or "
                "model"
            )
        metrics[f"bare_{name}"] = rate(right)
    finding = Finding("The bare model is no better than chance on the world.", passed=True)
    return Measurement(metrics=metrics, checks={"base_gate": finding})


def already_known(bench: RunBench) -> Measurement:
    """What the bare model gets of a file's facts, in the sets that were asked. It stops nothing."""
    metrics, sets, bare = {}, bench.sampled().world.probes, bench.bare_replies
    for name in ("recall", "paraphrase", "composition", "portability"):
        if name in sets and sets[name] in bare:
            asked = list(zip(bare(sets[name]), sets[name], strict=True))
            right = {p.case or p.id for r, p in asked if is_correct(r.text, p)}
            metrics[f"bare_{name}"] = rate(c in right for c in {p.case or p.id for _, p in asked})
    return Measurement(metrics=metrics)


def final(trial: Trial, bench: RunBench, saved: Path | None) -> dict[str, Finding]:
    """The isolation checks saw scratch memories. These see the one that was scored."""
    memory, host = bench.memory, trial.host
    name = main_set(bench.world)
    sample = bench.sampled()
    scored = sample.ask(name)
    checks = {}
    if memory.runner.path is not host.plain:
        agree = trial.paths_agree(memory, stepwise=True)
        checks["final_paths"] = Finding("The written memory gives the plain path's logits.", agree)
    unread = trial.unread_rows_are_bare(memory)
    checks["final_unread"] = Finding("Where it reads nothing, it gives the bare logits.", unread)
    memory.gate = 0
    closed = trial.gives_bare(memory)
    # This also holds the cache of bare replies to what the model says now.
    closed = closed and _tokens(bench.ask("control")) == _tokens(bench.bare("control"))
    memory.detach()
    detached = trial.model_is_bare() and trial.weights_are_unchanged()
    checks |= {
        "final_gate_zero": Finding("At gate 0 it gives the bare logits and replies.", closed),
        "final_detach": Finding("Detached, it leaves logits and weights as found.", detached),
    }
    if saved:
        with Memory.load(host, saved) as loaded:
            again = sample.holding(loaded).ask(name)
        same = _tokens(again) == _tokens(scored)
        checks["final_reload"] = Finding("Reloaded, it gives the scored replies.", same)
    return checks


def _tokens(replies: Sequence[Reply]) -> list[tuple[int, ...]]:
    return [reply.tokens for reply in replies]
