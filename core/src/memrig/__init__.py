"""Attach interchangeable memory mechanisms to a frozen language model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from memrig.access import ABSTENTION, Address, Footprint, Query, Reading, Snapshot, Status
from memrig.atoms import names, word_spans, words
from memrig.errors import CheckError, InputError, MechanismError, MemrigError
from memrig.hookspecs import MemoryMechanism, hookimpl
from memrig.plugin import Plugin
from memrig.primes import PrimeRegistry
from memrig.records import (
    Example,
    Record,
    Triple,
    as_list,
    as_sentence,
    current,
    standing,
    training_examples,
)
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
    default_layer,
)
from memrig.slots import SlotUse
from memrig.store import Register, RelationStore, View

if TYPE_CHECKING:
    from memrig.api import Attached, attach, load
    from memrig.chat import Chat
    from memrig.engine.decoding import Reply
    from memrig.host import Host
    from memrig.integers import integer_product, quantise
    from memrig.loading import load_host
    from memrig.memory import Memory
    from memrig.prose import plain_text
    from memrig.residual_mlp import ResidualMlp
    from memrig.shared import Shared
    from memrig.spelling import next_tokens
    from memrig.template import common_length
    from memrig.trace import Access
    from memrig.training import Epoch, Trainer

__version__ = "0.4.0"
__all__ = [
    "ABSTENTION", "Access", "Address", "Attached", "Chat", "CheckError", "Epoch", "Example",
    "Footprint", "Host", "InputError", "LogitsSite", "LowRank", "MechanismError", "Memory",
    "MemoryMechanism", "MemrigError", "MlpSite", "ModelState", "Plugin", "PrimeRegistry",
    "PromptSite", "Query", "Reading", "Record", "Register", "RelationStore", "Reply", "ResidualMlp",
    "ResidualSite", "Shared", "Site", "SlotUse", "Snapshot", "StateSite", "Status", "Trainer",
    "Triple", "View", "WeightsSite", "as_list", "as_sentence", "attach", "common_length", "current",
    "default_layer", "hookimpl", "integer_product", "load", "load_host", "names", "next_tokens",
    "plain_text", "quantise", "setting", "standing", "training_examples", "word_spans", "words",
]  # fmt: skip

# These are slow to import: torch alone takes seconds.
_LAZY = {
    "Access": "trace",
    "Attached": "api",
    "Chat": "chat",
    "Epoch": "training",
    "Host": "host",
    "Memory": "memory",
    "Reply": "engine.decoding",
    "ResidualMlp": "residual_mlp",
    "Shared": "shared",
    "Trainer": "training",
    "attach": "api",
    "common_length": "template",
    "integer_product": "integers",
    "load": "api",
    "load_host": "loading",
    "next_tokens": "spelling",
    "plain_text": "prose",
    "quantise": "integers",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'memrig' has no attribute {name!r}")
    return getattr(import_module(f"memrig.{_LAZY[name]}"), name)
