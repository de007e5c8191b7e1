"""GOAL_6's check of the bare model, which is stricter than every run's."""

from memrig import CheckError, Host
from memrig.panels import Finding, World
from memrig.storage.cache import Cache
from memrig_harness.measure.bench import BareReplies
from memrig_harness.measure.scoring import VERSION, is_correct

BASELINES = Cache("baselines")
_FAILED = "GOAL_6's base check failed: the bare model"


def check_baseline(host: Host, world: World, bare: BareReplies, cap: int) -> Finding:
    """No recall, no composition, and the control accuracy that this model had before."""
    right = {
        name: sum(
            is_correct(reply.text, probe)
            for reply, probe in zip(bare(world.probes[name]), world.probes[name], strict=True)
        )
        for name in ("recall", "composition", "control")
    }
    if known := [name for name in ("recall", "composition") if right[name]]:
        raise CheckError(f"{_FAILED} answers {right[known[0]]} of {known[0]}")
    key = [host.fingerprint, host.chat.fingerprint, world.probes["control"], cap, VERSION]
    control = f"{right['control']} of {len(world.probes['control'])}"
    if (recorded := BASELINES.read(key)) is None:
        BASELINES.write(key, control.encode())
        text = f"Recall and composition are 0. Control, {control}, is now the baseline."
        return Finding(text, passed=True)
    if recorded.decode() != control:
        raise CheckError(
            f"{_FAILED} gets {control} controls, and its recorded baseline is {recorded.decode()}; "
            f"delete {BASELINES.path(key)} to record it anew"
        )
    return Finding(f"Recall and composition are 0, and control is the recorded {control}.", True)
