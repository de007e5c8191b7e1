"""Attach interchangeable memory mechanisms to a frozen language model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from memrig.errors import CheckError, InputError, MechanismError, MemrigError
from memrig.hookspecs import MemoryMechanism
from memrig.kit.name_index import NameIndex, without_names, wordings
from memrig.kit.primes import PrimeRegistry
from memrig.kit.slots import SlotUse
from memrig.kit.store import Register, RelationStore, View
from memrig.kit.words import names, word_spans, words
from memrig.plugin import ModulePlugin, Plugin, RecordPlugin
from memrig.spec.epoch import Epoch
from memrig.spec.markers import hookimpl
from memrig.spec.queries import ABSTENTION, Address, Footprint, Query, Reading, Snapshot, Status
from memrig.spec.records import (
    Example,
    Record,
    Triple,
    as_list,
    as_sentence,
    current,
    facts_before,
    standing,
    training_examples,
)
from memrig.spec.settings import setting
from memrig.spec.sites import (
    LogitsSite,
    LowRank,
    MlpSite,
    ModelState,
    ProjectionSite,
    PromptSite,
    ResidualSite,
    RouterSite,
    Site,
    StateSite,
    WeightsSite,
)
from memrig.spec.tokens import Tokens
from memrig.training.generic_prompts import GENERIC_PROMPTS

if TYPE_CHECKING:
    from memrig.api import Attached, Lookup, attach, load
    from memrig.engine.chat import Chat
    from memrig.engine.decoding import Reply
    from memrig.engine.host import Host
    from memrig.engine.loading import load_host
    from memrig.engine.rerun import Scored
    from memrig.engine.template import common_length
    from memrig.engine.trace import Access
    from memrig.kit.forcing import next_tokens
    from memrig.kit.helpers import Classifier, Encoder, Judge
    from memrig.kit.integers import integer_layer, integer_product, quantise
    from memrig.kit.prose import plain_text
    from memrig.kit.residual_mlp import ResidualMlp
    from memrig.kit.whitening import whitener
    from memrig.memory import Memory
    from memrig.training.losses import finite, mean_cross_entropy
    from memrig.training.shared import Shared
    from memrig.training.statistics import Statistics
    from memrig.training.trainer import Trainer

__version__ = "0.11.0"
__all__ = [
    "ABSTENTION", "GENERIC_PROMPTS", "Access", "Address", "Attached", "Chat", "CheckError",
    "Classifier", "Encoder", "Epoch", "Example", "Footprint", "Host", "InputError", "Judge",
    "LogitsSite", "Lookup", "LowRank", "MechanismError", "Memory", "MemoryMechanism", "MemrigError",
    "MlpSite", "ModelState", "ModulePlugin", "NameIndex", "Plugin", "PrimeRegistry",
    "ProjectionSite", "PromptSite", "Query", "Reading", "Record", "RecordPlugin", "Register",
    "RelationStore", "Reply", "ResidualMlp", "ResidualSite", "RouterSite", "Scored", "Shared",
    "Site", "SlotUse", "Snapshot", "StateSite", "Statistics", "Status", "Tokens", "Trainer",
    "Triple", "View", "WeightsSite", "as_list", "as_sentence", "attach", "common_length", "current",
    "facts_before", "finite", "hookimpl", "integer_layer", "integer_product", "load", "load_host",
    "mean_cross_entropy", "names", "next_tokens", "plain_text", "quantise", "setting", "standing",
    "training_examples", "whitener", "without_names", "word_spans", "wordings", "words",
]  # fmt: skip

# These are slow to import: torch alone takes seconds.
_LAZY = {
    "Access": "engine.trace",
    "Attached": "api",
    "Chat": "engine.chat",
    "Classifier": "kit.helpers",
    "Encoder": "kit.helpers",
    "Host": "engine.host",
    "Judge": "kit.helpers",
    "Lookup": "api",
    "Memory": "memory",
    "Reply": "engine.decoding",
    "ResidualMlp": "kit.residual_mlp",
    "Scored": "engine.rerun",
    "Shared": "training.shared",
    "Statistics": "training.statistics",
    "Trainer": "training.trainer",
    "attach": "api",
    "common_length": "engine.template",
    "finite": "training.losses",
    "integer_layer": "kit.integers",
    "integer_product": "kit.integers",
    "load": "api",
    "load_host": "engine.loading",
    "mean_cross_entropy": "training.losses",
    "next_tokens": "kit.forcing",
    "plain_text": "kit.prose",
    "quantise": "kit.integers",
    "whitener": "kit.whitening",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'memrig' has no attribute {name!r}")
    return getattr(import_module(f"memrig.{_LAZY[name]}"), name)
