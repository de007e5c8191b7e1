"""A sweep file as a list of cells: mechanisms x settings x seeds x worlds x models."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from math import prod
from pathlib import Path, PurePath
from typing import Any

import attrs
from attrs.validators import ge, min_len

from memrig import InputError, setting
from memrig.discovery import find_mechanism
from memrig.errors import unknown
from memrig.spec.settings import build_settings
from memrig_harness.measure.scoring import VERSION
from memrig_harness.run.config import Job, plan, read_toml
from memrig_harness.run.model_files import files_digest
from memrig_harness.settings import RunConfig
from memrig_harness.store.commit import changing
from memrig_harness.store.folder import RESULTS, SUMMARIES, locked, tidy
from memrig_harness.store.results import (
    Details,
    Results,
    as_json,
    fields_of,
    file_name,
    read_results,
)
from memrig_harness.worlds import WorldLoader, fingerprint

MOST_CELLS = 10_000
SMALL = 2000
"""The most characters of a detail that a summary keeps."""
_OWNED = {"model", "seed", "out"}


@attrs.frozen
class _Entry:
    name: str = ""
    preset: str | None = None
    settings: dict[str, Any] = attrs.Factory(dict)
    vary: dict[str, Any] = attrs.Factory(dict)


@attrs.frozen
class Sweep:
    mechanisms: tuple[Any, ...] = setting(
        (), "Names, or tables with name, preset, settings, vary", min_len(1)
    )
    models: tuple[str, ...] = setting((RunConfig().model,), "Each as --model takes it", min_len(1))
    worlds: tuple[Any, ...] = setting((), "Each as --world takes it, or a table of run settings")
    seeds: tuple[int, ...] = setting((RunConfig().seed,), "Each as --seed takes it", min_len(1))
    run: dict[str, Any] = attrs.Factory(dict)
    """Run settings for every cell, laid out like a `--config` file."""
    out: str | None = None
    summaries: str | None = None
    """A folder for each cell's results without their bulk, relative to the sweep file."""
    cpus: int = setting(1, "What a cell reserves on a Ray cluster", ge(1))
    gpus: float = setting(0.0, "Likewise", ge(0))


@attrs.frozen
class Cell:
    place: str
    """Its folder, below the sweep's."""
    mechanism: str
    values: Mapping[str, Any]
    """Plain data, so that it can be sent to a worker."""

    def job(self) -> Job:
        return plan([self.mechanism], self.values, [], {})[0]

    def finished(self, out: Path, worlds: WorldLoader) -> Results | None:
        """The run in its folder, which must be this cell's."""
        tidy(out / self.place)
        if not (path := out / self.place / RESULTS).exists():
            return None
        results, job = read_results(path), self.job()
        settings: Any = build_settings(find_mechanism(job.mechanism)[1].Settings, job.settings)
        wanted = fields_of(job.recorded({}))
        wanted |= {"world_fingerprint": fingerprint(worlds(job.config)), "scorer": VERSION}
        del wanted["settings"]  # one that is unset is filled in from the model
        if files := files_digest(job.config.model, job.config.revision):
            wanted["model_files"] = files
        wanted |= {f"setting {k}": v for k, v in attrs.asdict(settings).items() if v is not None}
        if wanted["dtype"] is None and not _may_be_default(results.config.dtype, job.config):
            wanted["dtype"] = "float32"
        for name in ("max_new_tokens", "dtype", "bfloat16_training"):
            if wanted[name] is None:  # the run fills it in
                del wanted[name]
        if not results.config.sample:  # it asked everything
            del wanted["sample"]
        recorded = fields_of(results.environment) | fields_of(results.config)
        recorded |= {f"setting {name}": value for name, value in results.config.settings.items()}
        wanted, recorded = json.loads(as_json([wanted, recorded]))
        if other := [name for name, value in wanted.items() if recorded.get(name) != value]:
            what = {"model_files": "version of the model's files"}.get(other[0], other[0])
            raise InputError(f"its folder holds a run with another {what}; move that away")
        if not results.outcome.valid:
            raise InputError("its folder holds a run that failed a check; move that away")
        return results


def _may_be_default(dtype: str | None, config: RunConfig) -> bool:
    if dtype == "float32":
        return True
    from memrig.engine.loading import is_large  # it imports torch

    with suppress(OSError):  # a plugin's model, or one that is no longer there
        return is_large(config.model, config.revision)
    return False


def read_sweep(path: Path) -> tuple[Sweep, list[Cell]]:
    """Every cell is checked before any runs."""
    try:
        sweep = build_settings(Sweep, read_toml(path), "sweep key")
        cells = list(_cells(sweep))
        for cell in cells:
            cell.job()
    except FileNotFoundError as error:
        raise InputError(f"there is no sweep file {path}") from error
    except InputError as error:
        raise InputError(str(error) if str(path) in str(error) else f"{path}: {error}") from error
    places: set[str] = set()
    for cell in cells:
        if cell.place.casefold() in places:
            raise InputError(f"{path} lists the cell {cell.place} twice")
        places.add(cell.place.casefold())
    return sweep, cells


def summarise(cells: Sequence[Cell], failed: Sequence[Cell], out: Path, folder: Path) -> bool:
    """Small enough to commit, and all that `harness compare` needs. They replace any others.

    Returns False, and touches nothing, if that would lose the summary of a cell that has failed.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder), changing(folder) as change:
        earlier = [path.name for path in folder.glob(SUMMARIES)]
        lost = {name.partition("-")[2] for name in earlier} & {_summary(cell) for cell in failed}
        if lost or len(failed) == len(cells):
            return not earlier
        digits = max(2, len(str(len(cells))))
        for number, cell in enumerate(cells, start=1):
            if cell not in failed:
                slim = as_json(_slim(read_results(out / cell.place / RESULTS))) + "\n"
                name = f"{number:0{digits}}-{_summary(cell)}"
                change.stage(name, slim.encode(), like=min(earlier, default=""))
        change.commit(removed=earlier)
    return True


def _summary(cell: Cell) -> str:
    return cell.place.partition("/")[2].replace("/", "-") + ".json"


def _slim(results: Results) -> Results:
    """It holds no text from a user's file, since `harness forget` could not reach that."""
    environment = attrs.evolve(results.environment, model_folder=None)
    results = attrs.evolve(results, environment=environment)
    if results.from_file:
        verdict = attrs.evolve(results.outcome.verdict, text="")
        outcome = attrs.evolve(results.outcome, findings={}, verdict=verdict)
        # A table whose rows are counts, such as the retention curve, quotes nothing.
        tables = {t: rows for t, rows in results.tables.items() if all(map(str.isdecimal, rows))}
        return attrs.evolve(
            results, outcome=outcome, tables=tables, questions={}, details=Details()
        )
    panels = {
        panel: {name: value for name, value in details.items() if len(as_json(value)) < SMALL}
        for panel, details in results.details.panels.items()
    }
    return attrs.evolve(results, details=Details(panels=panels))


def _cells(sweep: Sweep) -> Iterator[Cell]:
    if owned := sweep.run.keys() & _OWNED:
        raise InputError(f"{min(owned)!r} does not go under [run]; use models, seeds and out")
    if not isinstance(common := sweep.run.get("settings", {}), dict):
        raise InputError("'settings' must be a table")
    entries = [
        build_settings(
            _Entry, entry if isinstance(entry, dict) else {"name": entry}, "mechanism key"
        )
        for entry in sweep.mechanisms
    ]
    for name, values in (pair for entry in entries for pair in entry.vary.items()):
        if not (isinstance(values, list) and values):
            raise InputError(f"vary.{name} must be a list of the values to try")
    variants = sum(prod(map(len, entry.vary.values())) for entry in entries)
    worlds = [_world(world) for world in sweep.worlds] or [("", {})]
    if (count := variants * len(worlds) * len(sweep.models) * len(sweep.seeds)) > MOST_CELLS:
        raise InputError(f"it has {count:,} cells, and the limit is {MOST_CELLS:,}")
    for model, (folder, world), seed, entry in product(sweep.models, worlds, sweep.seeds, entries):
        for chosen in product(*entry.vary.values()):
            settings = entry.settings | dict(zip(entry.vary, chosen, strict=True))
            name = _named(filter(None, [entry.name, entry.preset]), settings)
            values = sweep.run | world | {"model": model, "seed": seed}
            if "write_size" in settings:
                values["write_size"] = settings.pop("write_size")
            values["settings"] = _preset(entry) | common | settings
            parts = _slug(model.replace("/", "--")), folder, _slug(name), f"seed-{seed}"
            yield Cell("/".join(filter(None, parts)), entry.name, values)


def _world(given: Any) -> tuple[str, dict[str, Any]]:
    """Its folder's name, and its run settings."""
    values = given if isinstance(given, dict) else {"world": given}
    if not isinstance(values.get("world"), str) or values.keys() & {*_OWNED, "settings"}:
        raise InputError("each of 'worlds' is a name, or a table with 'world' and run settings")
    others = {key: value for key, value in values.items() if key not in ("world", "panels")}
    return _slug(_named([PurePath(file_name(values["world"])).stem], others)), values


def _preset(entry: _Entry) -> dict[str, Any]:
    if entry.preset is None:
        return {}
    presets = find_mechanism(entry.name)[1].presets
    if entry.preset not in presets:
        raise unknown(f"preset of {entry.name}", entry.preset, presets)
    if others := presets[entry.preset].keys() - {"settings"}:
        raise InputError(f"the preset {entry.preset} sets {min(others)!r}, which a sweep sets")
    return dict(presets[entry.preset].get("settings", {}))


def _named(opening: Iterable[str], settings: Mapping[str, Any]) -> str:
    return "-".join([*opening, *(f"{key}={settings[key]}" for key in sorted(settings))])


def _slug(text: str) -> str:
    """A folder's name. Where it had to be changed, a hash keeps it apart from others."""
    safe = re.sub(r"[^A-Za-z0-9_.=-]+|^\.", "_", text)[-80:]
    return safe if safe == text else f"{safe}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"
