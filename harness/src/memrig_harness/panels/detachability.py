from collections.abc import Sequence

from memrig import Reply
from memrig.panels import Bench, Finding, Measurement, Panel
from memrig_harness.measure.bench import main_set
from memrig_harness.measure.stats import rate


class Detachability(Panel):
    """Recall with the memory enabled, disabled and enabled again."""

    columns = ()

    def measure(self, bench: Bench) -> Measurement:
        bench, name = bench.sampled(), main_set(bench.world)
        enabled, gate = bench.ask(name), bench.memory.gate
        try:
            bench.memory.gate = 0
            disabled = bench.ask(name, again=True)
            off = bench.score("detachability", name, disabled)
        finally:
            bench.memory.gate = gate
        reenabled = bench.ask(name, again=True)
        on = bench.score("detachability", name, reenabled)
        return Measurement(
            metrics={
                "recall_disabled": rate(item.correct for item in off if name == "recall"),
                "recall_reenabled": rate(item.correct for item in on if name == "recall"),
            },
            checks={
                "disabled": _same(disabled, bench.bare(name), "the bare model's"),
                "reenabled": _same(reenabled, enabled, "those from before it was disabled"),
            },
            items=off + on,
        )


def _same(replies: Sequence[Reply], reference: Sequence[Reply], what: str) -> Finding:
    equal = sum(one.tokens == other.tokens for one, other in zip(replies, reference, strict=True))
    return Finding(f"{equal} of {len(replies)} replies equal {what}", equal == len(replies))
