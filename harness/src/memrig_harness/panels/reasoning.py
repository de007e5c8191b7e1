"""Two-hop questions with room to reason, and what the memory did along the way."""

import re
from collections.abc import Sequence

from attrs import asdict, evolve, frozen
from attrs.validators import ge

from memrig import Host, Reply, setting
from memrig.panels import (
    KNOWLEDGE,
    SIDE_EFFECTS,
    Bench,
    Column,
    Finding,
    Item,
    Measurement,
    Metric,
    Panel,
    Probe,
    World,
)
from memrig_harness.measure import lengths
from memrig_harness.measure.matching import AddressMatcher, identity
from memrig_harness.measure.scoring import parse, says
from memrig_harness.measure.stats import ALPHA, mcnemar_p, rate
from memrig_harness.measure.two_hop import CLASSES, Chain, trace_chain
from memrig_harness.panels.composition import against_chance

STEP_BY_STEP = " Think step by step."
TRACE_SET, CAP = "composition_trace", ("reasoning_tokens",)
MAX_QUESTIONS = 128
CHAIN_CHECKS = (
    *("hop1_retrieved", "hop1_in_trace", "queried_again", "address_changed", "hop2_addressed"),
    *("hop2_returned", "answer_uses_it"),
)
LENGTH_METRICS = ("tokens", "truncated", "aborts", "loopiness")
METRICS = (*(f"reasoning_{name}" for name in ("composition", "hop1", "hop2", *LENGTH_METRICS)),)


@frozen
class ReasoningSettings:
    reasoning_tokens: int = setting(128, "The cap on a reply with its reasoning", ge(1))


def _column(name: str, title: str, table: str, paired_on: str = "") -> Column:
    metric = f"reasoning_{name}"
    return Column(metric, title, table, paired_on=paired_on, new_per_seed=True, depends_on=CAP)


class Reasoning(Panel):
    """Composition with a trace: in the model's thinking mode, or else asked for step by step."""

    Settings = ReasoningSettings
    settings: ReasoningSettings
    columns = (
        _column("composition", "With a trace", KNOWLEDGE, paired_on=TRACE_SET),
        _column("hop1", "Hop 1 in trace", KNOWLEDGE),
        _column("hop2", "Hop 2 in trace", KNOWLEDGE),
        Column("reasoning_tokens", "Reasoning tokens", SIDE_EFFECTS, depends_on=CAP),
        _column("truncated", "Truncated traces", SIDE_EFFECTS),
    )

    def check(self, host: Host, world: World) -> None:
        questions = [probe.question + STEP_BY_STEP for probe in _probes(world)]
        host.check_fits(questions, self.settings.reasoning_tokens)

    def measure(self, bench: Bench) -> Measurement:
        host, cap = bench.memory.host, self.settings.reasoning_tokens
        metrics = dict.fromkeys((*METRICS, "second_lookup"), Metric())
        chat = host.chat.thinking or host.chat
        probes = [
            probe if chat.thinks else evolve(probe, question=probe.question + STEP_BY_STEP)
            for probe in _probes(bench.world)
        ]
        if not probes:
            return Measurement(metrics=metrics)
        replies = bench.generate(probes, max_new_tokens=cap, thinking=True)
        bare = bench.generate_bare(probes, max_new_tokens=cap, thinking=True)
        items = [
            bench.item("reasoning", TRACE_SET, *row)
            for row in zip(probes, replies, bare, strict=True)
        ]
        items = [
            evolve(
                item, correct=_final_answer_is_right(item, probe, thinks=chat.thinks), variant=True
            )
            for item, probe in zip(items, probes, strict=True)
        ]
        length_figures = lengths.figures(replies, bench.seed)
        pairs = [(f"{r.thought}\n{r.text}", p) for r, p in zip(replies, probes, strict=True)]
        figures = (
            rate(item.correct for item in items),
            rate(says(text, probe.bridge, probe) for text, probe in pairs if probe.bridge),
            rate(says(text, probe.answer, probe) for text, probe in pairs),
            *(length_figures[name] for name in LENGTH_METRICS),
        )
        measured = Measurement(
            metrics=metrics | dict(zip(METRICS, figures, strict=True)),
            tables={
                "generation": {"memory": length_figures, "bare": lengths.figures(bare, bench.seed)}
            },
            findings={"reasoning": against_chance(bench.world, probes, items)[0]},
            items=items,
            details={"mode": "thinking" if chat.thinks else "step by step"},
        )
        addresses = any(identity(a) is not None for r in replies for a in r.accesses)
        if addresses and all(probe.bridge and len(probe.records) > 1 for probe in probes):
            return _with_chains(measured, _chains(bench, probes, replies, items))
        return measured


def _probes(world: World) -> list[Probe]:
    """The first wording of each composition question, up to MAX_QUESTIONS."""
    wordings = {probe.case or probe.id: probe for probe in reversed(world.probes["composition"])}
    return list(reversed(wordings.values()))[:MAX_QUESTIONS]


def _final_answer_is_right(item: Item, probe: Probe, *, thinks: bool) -> bool:
    """A reply that was cut off while reasoning has no final answer."""
    if thinks:
        return item.correct
    sentences = re.split(r"[.!?\n]", item.output)
    named = [values for sentence in sentences if (values := parse(sentence, probe))]
    return not item.truncated and named[-1:] == [{probe.answer}]


def _chains(
    bench: Bench, probes: Sequence[Probe], replies: Sequence[Reply], items: Sequence[Item]
) -> list[Chain]:
    matcher, chains = AddressMatcher(bench, probes), []
    for index, (probe, reply, item) in enumerate(zip(probes, replies, items, strict=True)):
        # Facts with one answer may rightly share an address, so a decoy's answer must differ.
        others = (other for other in (*probes[index:], *probes) if other.answer != probe.answer)
        decoy = next((other.records[-1] for other in others), None)
        chat = bench.memory.host.chat
        chains.append(trace_chain(matcher, chat, probe, reply, right=item.correct, decoy=decoy))
    return chains


def _with_chains(measured: Measurement, chains: Sequence[Chain]) -> Measurement:
    lookups, decoys = [c.looked_up for c in chains], [c.decoy_looked_up for c in chains]
    p = mcnemar_p(lookups, decoys)
    lookup = Finding(
        f"after hop 1, {sum(lookups)} of {len(lookups)} replies address their second fact, and "
        f"{sum(decoys)} another chain's (p = {p:.2g})",
        passed=sum(lookups) > sum(decoys) and p < ALPHA,
    )
    tables = {
        "recursive test": {q: {"yes": rate(getattr(c, q) for c in chains)} for q in CHAIN_CHECKS},
        "failure class": {n: {"share": rate(c.outcome == n for c in chains)} for n in CLASSES},
    }
    return evolve(
        measured,
        metrics={**measured.metrics, "second_lookup": rate(lookups)},
        tables={**measured.tables, **tables},
        findings={**measured.findings, "second_lookup": lookup},
        items=[
            evolve(item, details={**item.details, "chain": asdict(chain), "class": chain.outcome})
            for item, chain in zip(measured.items, chains, strict=True)
        ],
    )
