"""The worlds that a run can be asked about."""

import hashlib
import json
from collections.abc import Callable, Iterable
from functools import partial

import attrs

from memrig.errors import unknown
from memrig.panels import Probe, World
from memrig_harness.worlds.admin import admin_world
from memrig_harness.worlds.default import default_world
from memrig_harness.worlds.wide import wide_world

WORLDS: dict[str, Callable[[int], World]] = {
    "default": default_world,
    "wide": wide_world,
    "wide_dev": partial(wide_world, development=True),
    "admin": admin_world,
}


def load_world(name: str, seed: int, limit: int | None = None) -> World:
    """With `limit`, the first records and the probes that they answer."""
    if name not in WORLDS:
        raise unknown("world", name, WORLDS)
    world = WORLDS[name](seed)
    records = world.records[:limit]
    ids = {record.id for record in records}

    def answerable(probes: Iterable[Probe]) -> tuple[Probe, ...]:
        return tuple(probe for probe in probes if ids.issuperset(probe.records))

    return attrs.evolve(
        world,
        records=records,
        probes={name: answerable(probes) for name, probes in world.probes.items()},
        phrasings=answerable(world.phrasings),
    )


def fingerprint(world: World) -> str:
    contents = attrs.asdict(world) | {"words": sorted(world.words)}
    return hashlib.sha256(json.dumps(contents).encode()).hexdigest()
