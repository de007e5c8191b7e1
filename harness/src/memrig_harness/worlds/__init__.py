"""The worlds that a run can be asked about: the generated ones, and files."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import attrs

from memrig import InputError
from memrig.panels import Probe, World
from memrig_harness.readers.files import FileOptions, read_file
from memrig_harness.settings import RunConfig
from memrig_harness.worlds.admin import admin_world
from memrig_harness.worlds.default import default_world
from memrig_harness.worlds.from_file import file_world
from memrig_harness.worlds.wide import wide_world

WORLDS: dict[str, Callable[[int], World]] = {
    "default": default_world,
    "wide": wide_world,
    "wide_dev": partial(wide_world, development=True),
    "admin": admin_world,
}


def file_of(name: str) -> Path | None:
    """None for a generated world."""
    if name in WORLDS:
        return None
    if not os.path.exists(path := os.path.expanduser(name)):
        raise InputError(f"unknown world {name!r}; choose from: {', '.join(WORLDS)}, or a file")
    return Path(path)


def load_world(name: str, seed: int, limit: int | None = None, **options: Any) -> World:
    """With `limit`, the first records and the probes that they answer. See `FileOptions`."""
    if path := file_of(name):
        return file_world(read_file(path, FileOptions(**options), limit, seed))
    if given := [option for option, value in options.items() if value]:
        raise InputError(f"the world {name!r} is generated, so it takes no {given[0]}")
    return first_records(WORLDS[name](seed), limit)


class WorldLoader:
    """Gives each run of one command its world. A file is read once, unless seeds shuffle it."""

    def __init__(self) -> None:
        self._latest: tuple[object, World] | None = None

    def __call__(self, config: RunConfig) -> World:
        options = {name: getattr(config, name) for name in attrs.fields_dict(FileOptions)}
        seed = config.seed if config.world in WORLDS or config.shuffle else None
        key = config.world, seed, config.limit, options
        if self._latest is None or self._latest[0] != key:
            self._latest = key, load_world(config.world, config.seed, config.limit, **options)
        return self._latest[1]


def first_records(world: World, limit: int | None) -> World:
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
    """A hash of the facts and questions, whatever the file's format. Runs are paired by it."""

    def is_hashed(field: "attrs.Attribute[Any]", value: Any) -> bool:
        # These fields are hashed only when set, so that runs saved without them still match.
        unused = field.name in ("case", "also", "passed_through", "adds") and not value
        return field.name not in ("notes", "invented", "unwritten", "kind", "foils") and not unused

    contents = attrs.asdict(world, filter=is_hashed) | {"words": sorted(world.words)}
    # The pool of rivals is derived from the records, so it need not be hashed.
    text = json.dumps(contents, default=lambda rivals: rivals.others)
    return hashlib.sha256(text.encode()).hexdigest()
