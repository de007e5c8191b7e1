"""What is installed, as data. Only `details` imports a plugin."""

from typing import Any, get_type_hints

import attrs

from memrig.discovery import MECHANISMS, PANELS, clash, find_mechanism, providers
from memrig.hookspecs import REQUIRED, MemoryMechanism
from memrig.settings import describe
from memrig_harness.display import summary_of
from memrig_harness.worlds import WORLDS


def overview() -> dict[str, Any]:
    found = {"mechanisms": providers(MECHANISMS), "panels": providers(PANELS)}
    return {
        **{
            kind: [{"name": name, "package": ", ".join(owners)} for name, owners in each.items()]
            for kind, each in found.items()
        },
        "worlds": [{"name": name} for name in WORLDS],
        "problems": [
            clash(name, owners)
            for each in found.values()
            for name, owners in each.items()
            if len(owners) > 1
        ],
    }


def details(name: str) -> dict[str, Any]:
    _, plugin = find_mechanism(name)
    hints = get_type_hints(plugin.Settings)
    defaults = attrs.asdict(plugin.Settings())
    optional = [hook for hook in vars(MemoryMechanism) if hook[0] != "_" and hook not in REQUIRED]
    return {
        "name": name,
        "summary": summary_of(plugin),
        "uses_gold": plugin.uses_gold,
        "abilities": [hook for hook in optional if callable(getattr(plugin, hook, None))],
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
