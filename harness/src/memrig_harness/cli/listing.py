"""What is installed, and what a world holds, as data. Only `details` imports a plugin."""

from collections import defaultdict
from typing import Any, get_type_hints

import attrs

from memrig.discovery import (
    MECHANISMS,
    MODELS,
    PANELS,
    READERS,
    clash,
    find_mechanism,
    providers,
    summary_of,
)
from memrig.hookspecs import OPTIONAL
from memrig.panels import World
from memrig.spec.settings import describe
from memrig_harness.worlds import WORLDS
from memrig_harness.worlds.from_file import CONTRADICTED


def overview() -> dict[str, Any]:
    installed = {"mechanisms": providers(MECHANISMS), "panels": providers(PANELS)}
    installed["readers"] = providers(READERS)
    installed["models"] = {f"memrig:{name}": owners for name, owners in providers(MODELS).items()}
    return {
        **{
            kind: [{"name": name, "package": ", ".join(owners)} for name, owners in group.items()]
            for kind, group in installed.items()
        },
        "worlds": [{"name": name} for name in WORLDS],
        "problems": [
            clash(name, owners)
            for group in installed.values()
            for name, owners in group.items()
            if len(owners) > 1
        ],
    }


def facts(world: World) -> list[dict[str, Any]]:
    """In the layout of a facts file, as far as the world has its fields."""
    paraphrases = defaultdict(list)
    for name in ("paraphrase", "paraphrase" + CONTRADICTED):
        for probe in world.probes.get(name, ()):
            paraphrases[probe.id.partition("/")[0]].append(probe.question)
    listed = []
    for record in world.records:
        fact: dict[str, Any] = {"id": record.id, "statement": record.text}
        fact |= attrs.asdict(record.triple) if record.triple else {}
        if record.examples:
            fact["question"] = record.examples[0].question
        if wordings := paraphrases[record.id]:
            fact["paraphrase"] = wordings[0] if len(wordings) == 1 else wordings
        listed.append(fact)
    return listed


def details(name: str) -> dict[str, Any]:
    _, plugin = find_mechanism(name)
    hints = get_type_hints(plugin.Settings)
    defaults = attrs.asdict(plugin.Settings())
    return {
        "name": name,
        "summary": summary_of(plugin),
        "uses_gold": plugin.uses_gold,
        "given": list(plugin.given),
        "abilities": [hook for hook in OPTIONAL if callable(getattr(plugin, hook, None))],
        "settings": {
            field.name: {
                "default": defaults[field.name],
                "type": describe(hints[field.name]),
                "help": field.metadata.get("help", ""),
            }
            for field in attrs.fields(plugin.Settings)
        },
        "presets": dict(plugin.presets),
    }
