"""A run's configuration: defaults, then a file or preset, then `--set`, then flags."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_type_hints

import attrs
import tomli

from memrig import InputError
from memrig.discovery import PANELS, find_mechanism, load, providers
from memrig.errors import brief, unknown
from memrig.spec.settings import build_settings
from memrig_harness.readers.files import FileOptions
from memrig_harness.settings import DEFAULT_PANELS, RunConfig
from memrig_harness.store.results import RecordedConfig
from memrig_harness.worlds import file_of

CONFIG_BYTES, REPLY_TOKENS = 2**20, 48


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

    def recorded(self, resolved: Mapping[str, Any]) -> RecordedConfig:
        """As results.json has it, with the mechanism's settings as `attach` resolved them."""
        panels = {name: attrs.asdict(values) for name, values in self.panel_settings.items()}
        return RecordedConfig(
            **attrs.asdict(self.config, recurse=False),
            given=dict(self.settings),
            panel_settings={name: values for name, values in panels.items() if values},
            preset=self.preset,
            overrides=self.overrides,
            settings=resolved,
        )


def plan(
    mechanisms: Sequence[str],
    source: str | Mapping[str, Any] | None,
    assignments: Sequence[str],
    flags: Mapping[str, Any],
) -> list[Job]:
    """One checked job for each mechanism. A setting goes to every mechanism and panel with it.

    NAME.key goes to that one alone.
    """
    plugins = dict(find_mechanism(name) for name in mechanisms)
    assigned = dict(_split(assignment) for assignment in assignments)
    scoped: dict[str, dict[str, str]] = defaultdict(dict)
    for key in [key for key in assigned if "." in key]:
        owner_name, _, own_key = key.rpartition(".")
        scoped[owner_name][own_key] = assigned.pop(key)
    presets = {
        name: preset for plugin in plugins.values() for name, preset in plugin.presets.items()
    }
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
    configs = dict.fromkeys(plugins, config)
    for name in plugins.keys() & scoped.keys():
        if size := scoped[name].pop("write_size", None):  # the one run setting that rows may vary
            values = {key: run_values[key] for key in run_hints if key in run_values}
            configs[name] = _resolved(values | {"write_size": _typed(size, int)})
    panels = {name: load(PANELS, name) for own in configs.values() for name in own.panels}
    owners = panels | plugins
    for name, keys in scoped.items():
        if name not in owners:
            raise unknown("mechanism", name, plugins)
        if strange := keys.keys() - get_type_hints(owners[name].Settings).keys():
            raise unknown(f"setting of {name}", min(strange), _settable({name: owners[name]}))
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

    def given(name: str, owner: Any, *, typed: bool = True) -> dict[str, Any]:
        """Several mechanisms may have a preset of one name, and then each gets its own."""
        hints, own_preset = (
            get_type_hints(owner.Settings),
            getattr(owner, "presets", {}).get(source),
        )
        values = own_preset.get("settings", {}) if own_preset else from_source
        texts = assigned | scoped.get(name, {}) if typed else {}
        return {key: value for key, value in values.items() if key in hints} | {
            key: _typed(text, hints[key]) for key, text in texts.items() if key in hints
        }

    for name, plugin in plugins.items():
        build_settings(plugin.Settings, given(name, plugin))
    built = {n: build_settings(panel.Settings, given(n, panel)) for n, panel in panels.items()}
    preset, overrides = source if source in presets else None, []
    if preset:
        as_pinned = _resolved({key: pinned[key] for key in run_hints if key in pinned})
        overrides = [key for own in configs.values() for key in _changed(own, as_pinned)]
        for name, owner in (*plugins.items(), *panels.items()):
            both = (given(name, owner, typed=typed) for typed in (True, False))
            overrides += _changed(*(build_settings(owner.Settings, values) for values in both))
    return [
        Job(
            name,
            configs[name],
            given(name, plugin),
            {panel: built[panel] for panel in configs[name].panels},
            preset,
            tuple(dict.fromkeys(overrides)),
            out,
        )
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
    if "panels" not in values:
        further = {
            "retention": file_of(config.world) or config.write_size,
            "editing": config.write_size or config.format == "raw",
        }
        config = attrs.evolve(config, panels=(*DEFAULT_PANELS, *filter(further.get, further)))
    installed = (*DEFAULT_PANELS, *providers(PANELS))
    named = [panel for name in config.panels for panel in (installed if name == "all" else [name])]
    return attrs.evolve(config, panels=tuple(dict.fromkeys(named)))


def _settable(owners: Mapping[str, Any]) -> list[str]:
    return list({key: None for owner in owners.values() for key in get_type_hints(owner.Settings)})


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
