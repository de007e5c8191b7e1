"""A run's configuration: defaults, then a file or preset, then `--set`, then flags."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, get_type_hints

import attrs
import tomli
from attrs.validators import ge, lt, min_len

from memrig import InputError, setting
from memrig.discovery import PANELS, find_mechanism, load, providers
from memrig.errors import brief, unknown
from memrig.keys import Repeats
from memrig.panels import World
from memrig.settings import build_settings
from memrig_harness.readers.files import FileOptions
from memrig_harness.worlds import file_of, load_world

CONFIG_BYTES, REPLY_TOKENS = 2**20, 48
_FILE_OPTIONS = tuple(attrs.fields_dict(FileOptions))
DEFAULT_PANELS = (
    *("addressing", "recall", "composition", "interference", "detachability"),
    *("attribution", "export", "cost", "reasoning", "gate_sweep"),
)


@attrs.frozen
class RunConfig:
    model: str = setting("HuggingFaceTB/SmolLM2-135M-Instruct", "Hugging Face id, or a folder")
    revision: str | None = setting(None, "Branch, tag or commit of the model")
    world: str = setting("default", "The facts to write and ask about: a name, or a file")
    reader: str | None = setting(None, "The file's layout. Unset: recognised by its fields")
    encoding: str | None = setting(None, "The file's. Unset: UTF-8, UTF-16 or Windows-1252")
    columns: dict[str, str] | None = setting(None, "The file's own field names: theirs=ours,…")
    repeats: Repeats | None = setting(None, "Two values for a key: update, or keep both")
    limit: int | None = setting(None, "Write only the first N records", ge(1))
    panels: tuple[str, ...] = setting(DEFAULT_PANELS, "What to measure, or all", min_len(1))
    seed: int = setting(1337, "Seeds the world, the memory and the resampling", ge(0), lt(2**32))
    device: str = setting("auto", "auto, cpu, cuda or cuda:N")
    dtype: Literal["float32", "bfloat16", "float16"] = setting("float32", "The model's precision")
    attention: Literal["sdpa", "eager"] | None = setting(None, "Unset: the model's own choice")
    tuned: bool = setting(True, "Take the tuned path where it serves the model")
    eval_batch_size: int = setting(128, "Questions decoded together", ge(1))
    max_new_tokens: int | None = setting(
        None, "The cap on each reply. Unset: 48, or more for a file with long answers", ge(1)
    )
    checkpoints: tuple[int, ...] = setting((), "Epochs after which the memory is saved too")
    protocol: bool = setting(False, "Apply GOAL_6's base gate, and write its files")

    def load_world(self) -> World:
        options = {name: getattr(self, name) for name in _FILE_OPTIONS}
        return load_world(self.world, self.seed, self.limit, **options)


@attrs.frozen
class Job:
    mechanism: str
    config: RunConfig
    settings: Mapping[str, Any]
    panel_settings: Mapping[str, Any]
    """Each panel's `Settings`, built."""
    preset: str | None = None
    overrides: tuple[str, ...] = ()
    """What the command changed of that preset."""
    out: str | None = None

    @property
    def described(self) -> dict[str, Any]:
        """As results.json has it, but for the mechanism's resolved settings."""
        panels = {name: attrs.asdict(each) for name, each in self.panel_settings.items()}
        return attrs.asdict(self.config) | {
            "given": dict(self.settings),
            "panel_settings": {name: each for name, each in panels.items() if each},
            "preset": self.preset,
            "overrides": self.overrides,
        }


def plan(
    mechanisms: Sequence[str],
    source: str | Mapping[str, Any] | None,
    assignments: Sequence[str],
    flags: Mapping[str, Any],
) -> list[Job]:
    """One checked job for each mechanism. A setting goes to every mechanism and panel with it."""
    plugins = dict(find_mechanism(name) for name in mechanisms)
    assigned = dict(_split(assignment) for assignment in assignments)
    presets = {name: each for plugin in plugins.values() for name, each in plugin.presets.items()}
    run_values = _read(source, presets)
    pinned, source = dict(run_values), source if isinstance(source, str) else "[run]"
    if not isinstance(out := run_values.pop("out", None), str | None):
        raise InputError(f"{source}: 'out' must be text")
    from_source = run_values.pop("settings", {})
    if not isinstance(from_source, dict):
        raise InputError(f"{source}: 'settings' must be a table")
    run_hints, settable = get_type_hints(RunConfig), _settable(plugins)
    for key in assigned.keys() & run_hints.keys() - set(settable):
        run_values[key] = _typed(assigned[key], run_hints[key])
    run_values |= {key: value for key, value in flags.items() if value is not None}
    if "revision" not in assigned and pinned.get("model") not in (None, run_values.get("model")):
        run_values.pop("revision", None)  # it was the other model's
    config = _resolved({key: run_values[key] for key in run_hints if key in run_values})
    panels = {name: load(PANELS, name) for name in config.panels}
    settable += _settable(panels)

    for key in sorted(run_values.keys() - run_hints.keys()):
        if key in settable:
            raise InputError(f"{source}: put {key!r} under [settings]")
        raise unknown("run setting", key, run_hints)
    for key in sorted(from_source.keys() - set(settable)):
        if key in run_hints:
            raise InputError(f"{source}: put {key!r} above [settings]")
        raise unknown("setting", key, settable)
    if strange := assigned.keys() - {*settable, *run_hints}:
        raise unknown("setting", min(strange), [*settable, *run_hints])

    def given(owner: Any, assigned: Mapping[str, str] = assigned) -> dict[str, Any]:
        own = get_type_hints(owner.Settings)
        values = {key: value for key, value in from_source.items() if key in own}
        return values | {
            key: _typed(text, own[key]) for key, text in assigned.items() if key in own
        }

    for plugin in plugins.values():
        build_settings(plugin.Settings, given(plugin))
    built = {name: build_settings(panel.Settings, given(panel)) for name, panel in panels.items()}
    preset, overrides = source if source in presets else None, []
    if preset:
        overrides = _changed(config, _resolved({k: pinned[k] for k in run_hints if k in pinned}))
        for owner in (*plugins.values(), *panels.values()):
            overrides += _changed(
                *(build_settings(owner.Settings, given(owner, each)) for each in (assigned, {}))
            )
    return [
        Job(name, config, given(plugin), built, preset, tuple(dict.fromkeys(overrides)), out)
        for name, plugin in plugins.items()
    ]


def file_options(assignments: Sequence[str]) -> dict[str, Any]:
    """For the commands that only read facts."""
    hints = get_type_hints(FileOptions)
    values = {key: _typed(text, hints.get(key)) for key, text in map(_split, assignments)}
    return attrs.asdict(build_settings(FileOptions, values))


def _changed(now: Any, pinned: Any) -> list[str]:
    return [
        name for name, value in attrs.asdict(now).items() if value != attrs.asdict(pinned)[name]
    ]


def _resolved(values: Mapping[str, Any]) -> RunConfig:
    config = build_settings(RunConfig, values, "run setting")
    if not file_of(config.world):
        config = attrs.evolve(config, max_new_tokens=config.max_new_tokens or REPLY_TOKENS)
    elif "panels" not in values:
        config = attrs.evolve(config, panels=(*DEFAULT_PANELS, "retention"))
    installed = (*DEFAULT_PANELS, *providers(PANELS))
    named = [each for name in config.panels for each in (installed if name == "all" else [name])]
    return attrs.evolve(config, panels=tuple(dict.fromkeys(named)))


def _settable(owners: Mapping[str, Any]) -> list[str]:
    return list({key: None for each in owners.values() for key in get_type_hints(each.Settings)})


def _split(assignment: str) -> tuple[str, str]:
    key, equals, text = assignment.partition("=")
    if not equals:
        raise InputError(f"--set takes key=value, not {assignment!r}")
    return key.strip(), text.strip()


def _typed(text: str, hint: Any) -> Any:
    """A TOML value where the text is one, except that a text setting such as 007 stays text."""
    if hint in (str, str | None):
        return text
    try:
        (value,) = tomli.loads(f"value = {text}").values()
    except (ValueError, RecursionError):
        return text
    return value


def _read(
    source: str | Mapping[str, Any] | None, presets: Mapping[str, Mapping[str, Any]]
) -> dict[str, Any]:
    if not isinstance(source, str):
        return dict(source or {})
    try:
        return dict(presets[source]) if source in presets else read_toml(Path(source))
    except FileNotFoundError as error:
        choices = ", ".join(presets) or "(none)"
        raise InputError(f"no config file or preset {source!r}; presets: {choices}") from error


def read_toml(path: Path) -> dict[str, Any]:
    """A missing file is left for the caller to name."""
    try:
        with path.open("rb") as file:
            contents = file.read(CONFIG_BYTES + 1)
        if len(contents) > CONFIG_BYTES:
            raise InputError(f"{path} is over {CONFIG_BYTES:,} bytes, the limit for a config file")
        return tomli.loads(contents.decode("utf-8-sig"))
    except FileNotFoundError:
        raise
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8, as TOML must be; save it as UTF-8") from error
    except (OSError, tomli.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"cannot read {path}: {brief(error)}") from error
