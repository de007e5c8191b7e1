"""The contents of results.json, and reading it back. Nothing here imports torch."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from pathlib import Path, PureWindowsPath
from typing import Any

import attrs
import cattrs
from attrs.validators import deep_mapping, matches_re, min_len

from memrig import Epoch, InputError
from memrig.errors import brief
from memrig.panels import Column, Finding, Item, Metric, Table
from memrig_harness.settings import RunConfig
from memrig_harness.store.migrations import migrated

FORMAT = 1
RESULTS_BYTES = 2**28
_OMIT_EMPTY = {"omit_empty": True}


@attrs.frozen(kw_only=True)
class RecordedConfig(RunConfig):
    # With no default, so that a damaged file cannot pass for a run on the default model.
    model: str
    world: str
    seed: int
    # What a run did before these could be chosen.
    sample: int = 0
    bfloat16_training: bool | None = False
    given: dict[str, Any]
    """The mechanism's settings that the user chose."""
    panel_settings: dict[str, dict[str, Any]]
    preset: str | None = None
    overrides: tuple[str, ...] = ()
    """What the command changed of that preset."""
    settings: Mapping[str, Any]
    """All of the mechanism's, as `attach` resolved them."""


@attrs.frozen(kw_only=True)
class Environment:
    model_revision: str | None = None
    model_folder: str | None = None
    model_files: str | None = None
    model_fingerprint: str
    chat_template: bool | None = None
    chat_fingerprint: str
    chat_date: str | None = None
    scorer: int = 1
    """The version of the scorer that marked the replies."""
    world_fingerprint: str
    world_reader: str | None = None
    world_file: str | None = None
    """A digest of a shuffled file, whose `world_fingerprint` changes with the seed."""
    source: dict[str, str] = attrs.Factory(dict)
    """A digest of each package's code."""
    path: str | None = None
    kernel: str | None = None
    device: str | None = None
    hardware: str | None = None
    threads: int | None = None
    batch_tokens: int | None = None
    """The most that a batch could hold, which goes by the model and the device's memory."""
    python: str | None = None
    packages: dict[str, str] = attrs.Factory(dict)
    sites: tuple[str, ...] = ()


@attrs.frozen(kw_only=True)
class Cost:
    parameters: int
    saved_bytes: int | None = None
    seconds: dict[str, float]
    """By stage of the run."""
    shared_seconds: dict[str, float]
    """By shared part."""
    measured: dict[str, Any] = attrs.Factory(dict)
    """What panels add. In the file, these stand beside the fields above."""

    @property
    def all_shared_seconds(self) -> float:
        return sum(self.shared_seconds.values())

    @property
    def added_ms(self) -> float | None:
        """For each token. None unless the cost panel ran."""
        seconds = self.measured.get("added_seconds_per_token")
        return None if seconds is None else 1e3 * seconds


@attrs.frozen
class Inputs:
    """What the mechanism had to work with."""

    given: tuple[str, ...]
    """The parts of each record."""
    helpers: dict[str, int]
    """Pretrained models besides the frozen one, with their numbers of parameters."""


@attrs.frozen
class Verdict:
    letter: str | None
    """GOAL_6's outcome, for a run that is within its rules and that one of them fits."""
    text: str
    """A plain paragraph. A second gives GOAL_6's reading, where that protocol applies."""
    within_rules: bool


@attrs.frozen(kw_only=True)
class Outcome:
    valid: bool
    """False if a check failed after training, so that the figures must not be used."""
    uses_gold: bool
    """True if the mechanism was told which records answer each question."""
    verdict: Verdict
    checks: Mapping[str, Finding]
    findings: Mapping[str, Finding]


@attrs.frozen
class Change:
    """The ids that one `harness write` or `harness forget` added or removed."""

    wrote: tuple[str, ...] = attrs.field(default=(), metadata=_OMIT_EMPTY)
    forgot: tuple[str, ...] = attrs.field(default=(), metadata=_OMIT_EMPTY)


@attrs.frozen(kw_only=True)
class Details:
    training: Sequence[Epoch] = ()
    mechanism: Mapping[str, Any] = attrs.Factory(dict)
    """Its diagnostics."""
    panels: Mapping[str, Mapping[str, Any]] = attrs.Factory(dict)
    changes: Sequence[Change] = attrs.field(default=(), metadata=_OMIT_EMPTY)
    """To the saved memory, since it was measured."""


@attrs.frozen(kw_only=True)
class Results:
    format: int = FORMAT
    mechanism: str
    config: RecordedConfig
    environment: Environment
    cost: Cost
    outcome: Outcome
    inputs: Inputs | None = None
    """None before 0.7.0."""
    metrics: Mapping[str, Metric]
    tables: Mapping[str, Table]
    columns: Sequence[Column]
    """How its metrics are shown beside other runs'."""
    correct: Mapping[str, str] = attrs.field(
        validator=deep_mapping(min_len(0), matches_re("[01]*"))
    )
    """For each set, a 1 or a 0 for each question in order: what pairing two runs needs."""
    questions: Mapping[str, str] = attrs.Factory(dict)
    """For each set, a digest of what was asked. Sets that differ in it are not paired."""
    details: Details

    @property
    def from_file(self) -> bool:
        """Such a world is the same under every seed."""
        return bool(self.environment.world_reader)

    @property
    def model_name(self) -> str:
        """A hub's id, or a folder's name without its path."""
        model = self.config.model
        return model if self.environment.model_revision else file_name(model)

    @property
    def world_name(self) -> str:
        return file_name(self.config.world)

    @property
    def facts(self) -> str:
        """The world, and which of its records were written."""
        config = self.config
        name = self.world_name if self.from_file else f"{config.world} world"
        part = [f"first {config.limit:,}"] if config.limit else []
        part += [f"after {config.offset:,}"] if config.offset else []
        part += ["shuffled"] if config.shuffle else []
        part += ["with unedited hops"] if config.unedited else []
        return f"{name} ({' '.join(part)})" if part else name

    @property
    def label(self) -> str:
        """The mechanism, with the settings that it was given. A * marks `uses_gold`."""
        name = f"{self.mechanism}*" if self.outcome.uses_gold else self.mechanism
        given = sorted(self.config.given.items())
        if self.config.write_size:
            given.append(("write_size", self.config.write_size))
        return " ".join([name, *(f"{key}={_as_typed(value)}" for key, value in given)])


def file_name(path: str) -> str:
    """Tables get published, and a path can hold a user's name. Either slash divides it."""
    return PureWindowsPath(path).name or path


def _as_typed(value: Any) -> str:
    if isinstance(value, str) and re.match(r"[/\\~]|\.\.?[/\\]|[A-Za-z]:[/\\]", value):
        return file_name(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _strictly(value: Any, kind: type) -> Any:
    """cattrs would turn anything into text. Where a float is allowed, a count stays whole."""
    if type(value) is not kind and not (kind is float and type(value) is int):
        raise TypeError(f"{value!r} is not of type {kind.__name__}")
    return value


def _structure_cost(fields: Mapping[str, Any], _: type) -> Cost:
    measured = {k: v for k, v in fields.items() if k not in attrs.fields_dict(Cost)}
    return _converter.structure_attrs_fromdict({**fields, "measured": measured}, Cost)


# What a panel wrote is read leniently. What runs are paired by must be of the right type.
_converter, _strict = cattrs.Converter(), cattrs.Converter()
_converter.register_structure_hook(float, _strictly)
for _kind in (int, str):
    _strict.register_structure_hook(_kind, _strictly)
for _part in (RecordedConfig, Environment):
    _converter.register_structure_hook(_part, _strict.get_structure_hook(_part))
_converter.register_structure_hook(Cost, _structure_cost)


def read_results(path: Path) -> Results:
    try:
        if path.stat().st_size > RESULTS_BYTES:
            raise InputError(f"{path} is over {RESULTS_BYTES:,} bytes, the limit for results")
        data = json.loads(path.read_bytes())
        if data["format"] != FORMAT:
            raise InputError(
                f"{path} has format {data['format']!r}, and this memrig reads {FORMAT}"
            )
        return _converter.structure(migrated(data), Results)
    except cattrs.BaseValidationError as error:
        raise InputError(f"{path} is damaged: {cattrs.transform_error(error)[0]}") from error
    except KeyError as error:
        raise InputError(f"{path} is not a run's results: it lacks {error}") from error
    except (OSError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"cannot read {path}: {brief(error)}") from error


def read_items(path: Path) -> Iterator[Item]:
    """Nothing, if the file is not there."""
    lines = path.read_bytes().splitlines() if path.exists() else []
    for number, line in enumerate(lines, start=1):
        try:
            if line.strip():
                yield _converter.structure(json.loads(line), Item)
        except (ValueError, TypeError, RecursionError, cattrs.BaseValidationError) as error:
            raise InputError(f"{path} is damaged at line {number}") from error


def fields_of(value: Any) -> dict[str, Any]:
    """One of these classes' fields, as the file has them."""
    fields = attrs.asdict(
        value,
        recurse=False,
        filter=lambda field, content: content or "omit_empty" not in field.metadata,
    )
    if isinstance(value, Cost):
        fields |= fields.pop("measured")
    return fields


def as_json(value: Any, indent: int | None = None) -> str:
    """JSON has no NaN or infinity, so they become null."""
    text = json.dumps(value, default=lambda v: list(v) if isinstance(v, Set) else fields_of(v))
    return json.dumps(json.loads(text, parse_constant=lambda name: None), indent=indent)
