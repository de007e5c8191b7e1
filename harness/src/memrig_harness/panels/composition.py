from collections.abc import Mapping, Sequence

from attrs import evolve

from memrig import words
from memrig.panels import KNOWLEDGE, Bench, Column, Finding, Item, Measurement, Panel, Probe, World
from memrig_harness.measure.codes import Code
from memrig_harness.measure.scoring import says
from memrig_harness.measure.stats import ALPHA, binomial_p, by_case, chance_level, rate, successes
from memrig_harness.panels.recall import knowledge_column, scored_sets

TITLE = "Chains"
_NEEDS = {False: ("stored", "All stored"), True: ("known", "With own knowledge")}


class Composition(Panel):
    """Questions that need two facts, which were never trained together."""

    columns: Sequence[Column] = (
        knowledge_column("composition", "Composition", "two facts in one question"),
        Column("composition_all", "Composition, with contradicted", KNOWLEDGE),
        knowledge_column("portability", "Portability", "what follows from an edit"),
        Column("portability_all", "Portability, with contradicted", KNOWLEDGE),
    )

    def measure(self, bench: Bench) -> Measurement:
        metrics, sets = scored_sets(bench, "composition", ("composition", "portability"))
        probes, items = bench.world.probes["composition"], sets["composition"]
        pairs = list(zip(items, probes, strict=True))
        hops = {
            "hop1": [evolve(i, correct=says(i.output, p.bridge, p)) for i, p in pairs if p.bridge],
            "hop2": [evolve(i, correct=says(i.output, p.answer, p)) for i, p in pairs],
        }
        metrics |= {name: rate(by_case(scored)) for name, scored in hops.items()}
        parts = _parts(bench.world, sets)
        metrics |= {name: rate(by_case(scored)) for name, (_, scored) in parts.items()}
        if not bench.world.invented:  # whose chains are all alike
            apart = (Column(name, title, TITLE) for name, (title, _) in parts.items())
            self.columns = (*Composition.columns, *apart)
        all_items = [item for scored in sets.values() for item in scored]
        if not items:
            return Measurement(metrics=metrics, items=all_items)
        finding, details = against_chance(bench.world, probes, items)
        score = f"{successes(metrics['composition']):,} of {metrics['composition'].n:,}"
        level = "above" if finding.passed else "no better than"
        return Measurement(
            summary=f"On multi-hop questions, {score} is {level} chance.",
            metrics=metrics,
            findings={"composition": finding},
            items=all_items,
            details=details,
        )


def _parts(world: World, sets: Mapping[str, Sequence[Item]]) -> dict[str, tuple[str, list[Item]]]:
    """By metric, a title and items: chains by what they need and by length, and each named kind."""
    parts: dict[str, tuple[str, list[Item]]] = {}
    for name in sets.keys() & {"composition", "portability"}:
        for probe, item in zip(world.probes[name], sets[name], strict=True):
            titles = {}
            if name == "composition":
                need, title = _NEEDS[bool(probe.unwritten)]
                hops = 2 + len(probe.passed_through)
                titles[f"composition_{need}"] = title
                titles[f"composition_{need}_{hops}"] = f"{title}, {hops} hops"
            if kind := words(probe.kind):
                titles["_".join(("portability", *kind))] = " ".join(kind).capitalize()
            for metric, title in titles.items():
                parts.setdefault(metric, (title, []))[1].append(item)
    return dict(sorted(parts.items()))


def against_chance(
    world: World, probes: Sequence[Probe], items: Sequence[Item]
) -> tuple[Finding, dict[str, float]]:
    passed, level = by_case(items), chance_level(world, probes)
    p = binomial_p(sum(passed), len(passed), level)
    finding = Finding(
        f"{sum(passed)} of {len(passed)} is {'above' if p < ALPHA else 'no better than'} chance "
        f"({level:.3f}, p = {p:.2g})",
        passed=p < ALPHA,
        code=Code.ABOVE_CHANCE if p < ALPHA else Code.AT_CHANCE,
    )
    return finding, {"chance": level, "p": p}
