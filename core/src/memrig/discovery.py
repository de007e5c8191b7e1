"""Finding plugins by entry point. Nothing is imported until it is asked for."""

import inspect
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from memrig.errors import InputError, brief, unknown
from memrig.plugin import Plugin
from memrig.registration import checked

MECHANISMS = "memrig.mechanisms"
PANELS = "memrig.panels"
READERS = "memrig.readers"
MODELS = "memrig.models"


def providers(group: str) -> dict[str, list[str]]:
    """Each name in the group, with the distributions that provide it."""
    distributions: dict[str, list[str]] = {}
    for point in sorted(entry_points(group=group), key=lambda point: point.name):
        distributions.setdefault(point.name, []).append(_distribution(point))
    return distributions


def clash(name: str, distributions: list[str]) -> str:
    """The error message for a name that several distributions provide.

    The bundle and the separate packages share files, so removing only one would break the other.
    """
    return (
        f"{name!r} is installed more than once; run `pip uninstall {' '.join(distributions)}`, "
        "then install just one of them"
    )


def load(group: str, name: str) -> Any:
    kind = group.removeprefix("memrig.").removesuffix("s")
    points = list(entry_points(group=group, name=name))
    if not points:
        raise unknown(kind, name, providers(group))
    if len(points) > 1:
        raise InputError(f"{kind} {clash(name, providers(group)[name])}")
    try:
        return points[0].load()
    except Exception as error:  # importing a third-party module can raise anything
        source = f"{kind} {name!r} from {_distribution(points[0])}"
        raise InputError(f"{source} failed to import: {brief(error)}") from error


def find_mechanism(mechanism: str | type[Plugin]) -> tuple[str, type[Plugin]]:
    """The name and class of an installed mechanism, or of a class that is given directly."""
    if not isinstance(mechanism, str):
        return mechanism.__name__, checked(mechanism, mechanism.__name__)
    plugin = load(MECHANISMS, mechanism)
    if not (isinstance(plugin, type) and issubclass(plugin, Plugin)):
        raise InputError(f"the entry point of {mechanism!r} must name a subclass of memrig.Plugin")
    return mechanism, checked(plugin, mechanism)


def summary_of(plugin: object) -> str:
    """The first line of its docstring, which describes a plugin to users."""
    return (inspect.cleandoc(plugin.__doc__ or "")).partition("\n")[0]


def _distribution(point: EntryPoint) -> str:
    return point.dist.name if point.dist else point.module
