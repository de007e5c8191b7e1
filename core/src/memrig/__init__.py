"""Attach interchangeable memory mechanisms to a frozen language model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from memrig.access import Address, Query, Reading, Snapshot, Status
from memrig.errors import CheckError, InputError, MechanismError, MemrigError
from memrig.hookspecs import MemoryMechanism, hookimpl
from memrig.plugin import Plugin
from memrig.records import Example, Record, Triple, training_examples
from memrig.settings import setting
from memrig.sites import (
    LogitsSite,
    LowRank,
    MlpSite,
    ModelState,
    PromptSite,
    ResidualSite,
    Site,
    StateSite,
    WeightsSite,
)
from memrig.slots import SlotUse

if TYPE_CHECKING:
    from memrig.engine.decoding import Reply
    from memrig.host import Host
    from memrig.loading import load_host
    from memrig.memory import Memory
    from memrig.trace import Access
    from memrig.training import Epoch, Trainer

__version__ = "0.1.0"
__all__ = [
    "Access", "Address", "CheckError", "Epoch", "Example", "Host", "InputError", "LogitsSite",
    "LowRank", "MechanismError", "Memory", "MemoryMechanism", "MemrigError", "MlpSite",
    "ModelState", "Plugin", "PromptSite", "Query", "Reading", "Record", "Reply", "ResidualSite",
    "Site", "SlotUse", "Snapshot", "StateSite", "Status", "Trainer", "Triple", "WeightsSite",
    "hookimpl", "load_host", "setting", "training_examples",
]  # fmt: skip

# These need torch or numpy, which take seconds to import.
_LAZY = {
    "Access": "trace",
    "Epoch": "training",
    "Host": "host",
    "Memory": "memory",
    "Reply": "engine.decoding",
    "Trainer": "training",
    "load_host": "loading",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'memrig' has no attribute {name!r}")
    return getattr(import_module(f"memrig.{_LAZY[name]}"), name)
