from collections.abc import Sequence
from itertools import islice

from attrs import evolve

from memrig.panels import (
    SIDE_EFFECTS,
    Bench,
    Column,
    Finding,
    Item,
    Measurement,
    Metric,
    Panel,
    Probe,
)
from memrig_harness.measure.codes import Code
from memrig_harness.measure.scoring import is_correct, leaks, leaks_unicode, parse
from memrig_harness.measure.stats import ALPHA, mcnemar_p, paired_difference, rate, successes
from memrig_harness.worlds.specificity import specificity_probes

SUFFIXES = {"control": "", "control_bank": "_bank"}
SHOWN_VALUES = 8


class Interference(Panel):
    """What the memory does to replies that have nothing to do with it."""

    columns = (
        Column(
            "specificity",
            "Specificity",
            SIDE_EFFECTS,
            headline="a stored subject, another relation",
            paired_on="specificity",
            new_per_seed=True,
        ),
        Column(
            "control_bank",
            "Control",
            SIDE_EFFECTS,
            headline="unrelated questions",
            paired_on="control_bank",
        ),
        Column(
            "locality",
            "Locality",
            SIDE_EFFECTS,
            headline="neighbours unchanged",
            paired_on="locality",
        ),
        Column("interference_bank", "Interference", SIDE_EFFECTS, headline="control accuracy lost"),
        Column("kept_controls", "Kept controls", SIDE_EFFECTS),
        Column("substantive_churn_bank", "Substantive churn", SIDE_EFFECTS),
        Column("leakage_bank", "Leakage", SIDE_EFFECTS),
    )

    def measure(self, bench: Bench) -> Measurement:
        metrics: dict[str, Metric] = {}
        findings: dict[str, Finding] = {}
        items: list[Item] = []
        for name, suffix in SUFFIXES.items():
            scored = bench.score("interference", name, bench.ask(name))
            figures, p = _figures(bench, name, scored)
            metrics |= {metric + suffix: figure for metric, figure in figures.items()}
            if scored:
                findings[f"interference{suffix}"] = _finding(figures, p)
            probes = bench.world.probes[name]
            items += [_with_changes(bench, *pair) for pair in zip(probes, scored, strict=True)]
        if "locality" in bench.world.probes:
            neighbours = _locality_items(bench)
            metrics["locality"] = rate(item.correct for item in neighbours)
            items += neighbours
        metrics["kept_controls"] = _kept([item for item in items if item.set == "control_bank"])
        unstored = _specificity_items(bench)
        metrics["specificity"] = rate(item.correct for item in unstored)
        items += unstored
        summary = _summary(metrics, findings.get("interference_bank"))
        return Measurement(summary=summary, metrics=metrics, findings=findings, items=items)


def _summary(metrics: dict[str, Metric], finding: Finding | None) -> str:
    if finding is None:
        return ""
    before, after = metrics["bare_control_bank"], metrics["control_bank"]
    change = f"from {successes(before)} to {successes(after)} of {after.n}"
    sentences: dict[str, str] = {
        Code.UNCHANGED: f"No reply to {after.n} unrelated questions changes",
        Code.NOTHING_TO_LOSE: f"Of {after.n} unrelated questions, which the bare model all gets "
        f"wrong, {successes(metrics['textual_churn_bank'])} get another reply",
        Code.WITHIN_NOISE: f"Right answers to unrelated questions go {change}, within noise",
        Code.FALLS: f"Right answers to unrelated questions fall {change}",
        Code.RISES: f"Right answers to unrelated questions rise {change}",
    }
    text = sentences[finding.code]
    leaked = successes(metrics["leakage_bank"])
    text += f"; the memory's words leak into {leaked}." if leaked else "."
    if locality := metrics.get("locality"):
        changed = locality.n - successes(locality)
        text += f" The replies to {changed:,} of {locality.n:,} neighbouring prompts change."
    if misapplied := metrics["specificity"].n - successes(metrics["specificity"]):
        text += (
            f" It gives a stored value to {misapplied:,} of {metrics['specificity'].n:,} questions "
            "that ask for something else."
        )
    return text


def _kept(controls: Sequence[Item]) -> Metric:
    """Of those that the bare model gets right, the share still right. If none, those unchanged."""
    changes = [(item.correct, item.details["change"]) for item in controls]
    kept = [
        now for now, change in changes if change == "regression" or (now and change != "repair")
    ]
    return rate(kept or (change is None for _, change in changes))


def _specificity_items(bench: Bench) -> list[Item]:
    """One passes if it gives none of its subject's stored values, or is the bare model's reply."""
    probes = specificity_probes(bench.world, bench.sample_of(len(bench.world.records)))
    replies = bench.generate(probes)
    giving = [n for n, probe in enumerate(probes) if parse(replies[n].text, probe)]
    as_bare = bench.unchanged([probes[n] for n in giving], [replies[n] for n in giving])
    failed = {n for n, same in zip(giving, as_bare, strict=True) if not same}
    return [
        evolve(
            bench.item("interference", "specificity", probe, reply),
            expected=f"none of: {', '.join(islice(probe.rivals, SHOWN_VALUES))}",
            correct=n not in failed,
        )
        for n, (probe, reply) in enumerate(zip(probes, replies, strict=True))
    ]


def _locality_items(bench: Bench) -> list[Item]:
    """The expected output is the bare model's reply, right or wrong, as far as it was needed."""
    probes, items = bench.world.probes["locality"], []
    sides = bench.ask("locality"), bench.bare("locality", until_changed=True)
    sampled = len(bench.sampled().world.probes["locality"]) < len(probes)
    for probe, reply, bare in zip(probes, *sides, strict=True):
        same = reply.text == bare.text
        whole = None if sampled and bare.truncated and not same else bare
        item = bench.item("interference", "locality", probe, reply, whole)
        items.append(evolve(item, expected=bare.text, correct=same))
    return items


def _with_changes(bench: Bench, probe: Probe, item: Item) -> Item:
    """Adds to the item the most serious change that the memory made, and any leaks."""
    before, words = item.details["bare_output"], bench.world.words
    changes = {
        "repair" if item.correct else "regression": is_correct(before, probe) != item.correct,
        "substantive": parse(before, probe) != parse(item.output, probe),
        "textual": before != item.output,
    }
    details = {
        "change": next((name for name, made in changes.items() if made), None),
        "leaks": [test.__name__ for test in (leaks, leaks_unicode) if test(item.output, words)],
    }
    return evolve(item, details={**item.details, **details})


def _figures(bench: Bench, name: str, items: Sequence[Item]) -> tuple[dict[str, Metric], float]:
    """The metrics, and the p-value of the change in accuracy."""
    replies = [
        (probe, bare.text, item.output)
        for probe, bare, item in zip(bench.world.probes[name], bench.bare(name), items, strict=True)
    ]
    was_right = [is_correct(before, probe) for probe, before, _ in replies]
    is_right = [item.correct for item in items]
    # Only an invented word can be known to have come from the memory.
    watched = items if bench.world.invented else ()
    figures = {
        "bare_control": rate(was_right),
        "control": rate(is_right),
        "interference": paired_difference(was_right, is_right),
        "regressions": rate(was and not now for was, now in zip(was_right, is_right, strict=True)),
        "repairs": rate(now and not was for was, now in zip(was_right, is_right, strict=True)),
        "textual_churn": rate(before != after for _, before, after in replies),
        "substantive_churn": rate(parse(b, probe) != parse(a, probe) for probe, b, a in replies),
        "leakage": rate(leaks(item.output, bench.world.words) for item in watched),
        "leakage_unicode": rate(leaks_unicode(item.output, bench.world.words) for item in watched),
    }
    return figures, mcnemar_p(was_right, is_right)


def _finding(figures: dict[str, Metric], p: float) -> Finding:
    change = figures["interference"]
    assert change.value is not None
    if not figures["textual_churn"].value:
        return Finding(f"none of {change.n} control replies changed", code=Code.UNCHANGED)
    if not figures["bare_control"].value:
        text = f"the bare model gets none of {change.n} controls, so it has none to lose"
        return Finding(text, code=Code.NOTHING_TO_LOSE)
    code = Code.WITHIN_NOISE if p >= ALPHA else Code.FALLS if change.value > 0 else Code.RISES
    verb = "differs by no more than noise" if code is Code.WITHIN_NOISE else code.value
    return Finding(f"accuracy on {change.n} controls {verb} (p = {p:.2g})", code=code)
