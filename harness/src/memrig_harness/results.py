"""The contents of results.json, and reading it back. Nothing here imports torch."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs
import cattrs
from attrs.validators import deep_mapping, matches_re, min_len

from memrig import InputError
from memrig.errors import brief
from memrig.panels import Finding, Item, Metric

FORMAT = 1
RESULTS_BYTES = 2**28


@attrs.frozen
class Verdict:
    letter: str | None
    """GOAL_6's outcome, for a run that is within its rules and that one of them fits."""
    text: str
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


@attrs.frozen(kw_only=True)
class Results:
    format: int = FORMAT
    mechanism: str
    config: Mapping[str, Any]
    environment: Mapping[str, Any]
    cost: Mapping[str, Any]
    outcome: Outcome
    metrics: Mapping[str, Metric]
    tables: Mapping[str, Mapping[str, Mapping[str, Metric]]]
    correct: Mapping[str, str] = attrs.field(
        validator=deep_mapping(min_len(0), matches_re("[01]*"))
    )
    """For each set, a 1 or a 0 for each question in order: what pairing two runs needs."""
    details: Mapping[str, Any]

    @property
    def from_file(self) -> bool:
        """Such a world is the same under every seed."""
        return bool(self.environment.get("world_reader"))

    @property
    def scorer(self) -> int:
        """The version of the scorer that marked its replies."""
        return int(self.environment.get("scorer", 1))

    @property
    def changes(self) -> list[Mapping[str, list[str]]]:
        """What has been written and forgotten since it was measured."""
        return list(self.details.get("changes", ()))

    @property
    def label(self) -> str:
        """The mechanism, with the settings that it was given."""
        given = [f"{name}={_spelt(value)}" for name, value in sorted(self.config["given"].items())]
        return " ".join([self.mechanism + "*" * self.outcome.uses_gold, *given])


def _spelt(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _number(value: Any, kind: type) -> Any:
    """A count stays a whole number."""
    if type(value) not in (int, float):
        raise TypeError(f"{value!r} is not a number")
    return value


_converter = cattrs.Converter()
_converter.register_structure_hook(float, _number)
_NEEDS: dict[str, dict[str, type]] = {
    "config": dict.fromkeys(("given", "settings", "panel_settings"), dict)
    | {"model": str, "world": str, "seed": int},
    "environment": dict.fromkeys(
        ("model_fingerprint", "chat_fingerprint", "world_fingerprint"), str
    ),
    "cost": dict.fromkeys(("seconds", "shared_seconds"), dict),
}


def read_results(path: Path) -> Results:
    try:
        if path.stat().st_size > RESULTS_BYTES:
            raise InputError(f"{path} is over {RESULTS_BYTES:,} bytes, the limit for results")
        data = json.loads(path.read_bytes())
        if data["format"] != FORMAT:
            raise InputError(
                f"{path} has format {data['format']!r}, and this memrig reads {FORMAT}"
            )
        for part, keys in _NEEDS.items():
            if odd := [key for key, kind in keys.items() if type(data[part][key]) is not kind]:
                raise InputError(f"{path} is damaged, at {part}.{odd[0]}")
        return _converter.structure(data, Results)
    except cattrs.BaseValidationError as error:
        raise InputError(f"{path} is damaged: {cattrs.transform_error(error)[0]}") from error
    except KeyError as error:
        raise InputError(f"{path} is not a run's results: it lacks {error}") from error
    except (OSError, ValueError, TypeError, RecursionError) as error:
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


def as_json(value: Any, indent: int | None = None) -> str:
    """JSON has no NaN or infinity, so they become null."""
    plain = json.loads(json.dumps(value, default=attrs.asdict), parse_constant=lambda name: None)
    return json.dumps(plain, indent=indent)
