"""Checking a mechanism against the spec, and giving it a pluggy manager of its own."""

import inspect
from typing import get_type_hints

import attrs
import pluggy

from memrig.errors import MechanismError
from memrig.hookspecs import REQUIRED, MemoryMechanism
from memrig.plugin import Plugin
from memrig.spec.markers import PROJECT

_NEEDS = {"restore": "state", "forget": "state", "amend": "state", "edits": "restore"}


def checked(plugin: type[Plugin], name: str) -> type[Plugin]:
    """Return the class, after checking that the host can build its settings and construct it."""
    settings = plugin.Settings
    if not attrs.has(settings) or any(
        field.default is attrs.NOTHING or field.name not in get_type_hints(settings)
        for field in attrs.fields(settings)
    ):
        raise MechanismError(
            f"{name}: Settings must be an attrs class (@attrs.frozen), with a type annotation and "
            "a default for each field"
        )
    try:
        inspect.signature(plugin).bind(None)
    except TypeError as error:
        advice = "take `settings` and pass it to super(), or move its work to attach"
        raise MechanismError(f"{name}: __init__ must {advice}") from error
    return plugin


def manager_for(plugin: Plugin, name: str) -> pluggy.PluginManager:
    """A manager of this plugin alone: pluggy sends each call to all that are registered."""
    manager = pluggy.PluginManager(PROJECT)
    manager.add_hookspecs(MemoryMechanism)
    try:
        manager.register(plugin, name)
        manager.check_pending()
    except pluggy.PluginValidationError as error:
        cause = " ".join(str(error).split())
        raise MechanismError(f"{name}: {cause}; match memrig.MemoryMechanism") from error
    # pluggy notices a misspelt hook, but not one that is missing or that lacks its decorator.
    for hook in vars(manager.hook):
        if not offers(manager, hook) and (hook in REQUIRED or callable(getattr(plugin, hook, 0))):
            raise MechanismError(f"{name} has no {hook!r} hook; define it under @hookimpl")
    for hook, needed in _NEEDS.items():
        if offers(manager, hook) and not offers(manager, needed):
            raise MechanismError(
                f"{name} offers {hook!r}, so it must define the {needed!r} hook too"
            )
    return manager


def offers(manager: pluggy.PluginManager, hook: str) -> bool:
    return any(not impl.wrapper for impl in getattr(manager.hook, hook).get_hookimpls())
