"""The base classes of mechanisms.

    Plugin          supplies detach
    ModulePlugin    and state, restore and parameters, from `self.module`
    RecordPlugin    and write, forget, amend, state and restore, from `self.records`

A mechanism may inherit from both of the last two.
"""

from __future__ import annotations

from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, TypeVar, cast

import cattrs

from memrig.errors import MechanismError
from memrig.spec.keys import Lists
from memrig.spec.markers import hookimpl
from memrig.spec.queries import Snapshot
from memrig.spec.records import Record
from memrig.spec.settings import NoSettings

if TYPE_CHECKING:
    from torch import Tensor, nn

PARTS: Mapping[str, Any] = {"text": "", "examples": (), "triple": None}
"""What a record can tell a mechanism, and what stands there when that is withheld."""


class Plugin:
    """The base class of memory mechanisms.

    A subclass defines the hooks `attach`, `write`, `address` and `read` (see `MemoryMechanism`).
    The first line of its docstring describes it to users.

    Args:
        settings: An instance of the class's `Settings`.

    Example:
        >>> class Notes(Plugin):
        ...     @hookimpl
        ...     def attach(self, host):
        ...         return [ResidualSite(layer=2)]
    """

    Settings: ClassVar[type] = NoSettings
    """An attrs class whose fields all have defaults. Users change them with `--set`."""
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """Named run configurations, each laid out like a `--config` file."""
    given: ClassVar[tuple[str, ...]] = tuple(PARTS)
    """The parts of a record that `write` gets, besides its id and key. Tables show them."""
    uses_gold: ClassVar[bool] = False
    """True asks the harness to `locate` each question's records. Its results are labelled so."""
    bounded_by: ClassVar[str | None] = None
    """The setting for its capacity in facts. The distance panel lowers it to cause overflow."""
    lists: ClassVar[Lists] = "never"
    """When it can hold several values for a key. Otherwise a record that `adds` is refused."""

    def __init__(self, settings: Any) -> None:
        self.settings = settings
        """`attach` may replace this, to fill in what depends on the model."""

    @classmethod
    def upgrade(
        cls, settings: Mapping[str, Any], snapshot: Snapshot
    ) -> tuple[Mapping[str, Any], Snapshot]:
        """Turn what any earlier version of the mechanism saved into what this one loads."""
        return settings, snapshot

    @hookimpl
    def detach(self) -> None:
        """The host installs all the model's hooks, so most mechanisms have nothing to undo."""


class _Saveable(Plugin):
    """`ModulePlugin` fills a snapshot's tensors, and `RecordPlugin` its data."""

    @hookimpl
    def state(self) -> Snapshot:
        return Snapshot(self._dump_tensors(), self._dump_data())

    @hookimpl
    def restore(self, snapshot: Snapshot) -> None:
        self._load_tensors(snapshot.tensors)
        self._load_data(snapshot.data)

    def _dump_tensors(self) -> Mapping[str, Tensor]:
        return {}

    def _load_tensors(self, tensors: Mapping[str, Tensor]) -> None:
        pass

    def _dump_data(self) -> Any:
        return None

    def _load_data(self, data: Any) -> None:
        pass


class ModulePlugin(_Saveable):
    """A mechanism whose tensors are all in `self.module`, which `attach` builds.

    Args:
        settings: An instance of the class's `Settings`.

    Example:
        >>> plugin = ModulePlugin(settings=None)
        >>> plugin.module = torch.nn.Linear(4, 4)
        >>> list(plugin.state().tensors)
        ['weight', 'bias']
    """

    module: nn.Module

    @hookimpl
    def parameters(self) -> list[Tensor]:
        return list(self.module.parameters())

    @hookimpl(wrapper=True, specname="attach")
    def _require_module(self) -> Generator[None, Any, Any]:
        sites = yield
        if not hasattr(getattr(self, "module", None), "state_dict"):
            raise MechanismError("a ModulePlugin's attach must set self.module to an nn.Module")
        return sites

    def _dump_tensors(self) -> Mapping[str, Tensor]:
        return self.module.state_dict()

    def _load_tensors(self, tensors: Mapping[str, Tensor]) -> None:
        self.module.load_state_dict(tensors)


class _HasId(Protocol):
    @property
    def id(self) -> str: ...


Entry = TypeVar("Entry", bound=_HasId)


class RecordPlugin(_Saveable, Generic[Entry]):
    """A mechanism whose state depends only on its records, so it forgets by rebuilding.

    `address` and `read` may search `self.records` directly. To keep an index instead, override
    `clear` and `add`. To store less than whole records, override `entries` and `load_entry`.

    Args:
        settings: An instance of the class's `Settings`.

    Example:
        >>> memory = Memory(host, "bm25")  # a RecordPlugin
        >>> memory.write([Record("r1", "Ada lives in Oslo.")])
        >>> memory.plugin.records["r1"].text
        'Ada lives in Oslo.'
    """

    records: dict[str, Entry]
    """By id, in the order of writing, including those since corrected."""
    defers_index: ClassVar[bool] = False
    """True: a restored memory is not indexed until a hook calls `ensure_indexed`."""
    _deferred = False

    def clear(self) -> None:
        """Start an empty index. Fires after `attach`, and before each rebuild."""

    def add(self, entries: Sequence[Entry]) -> None:
        """Index these, in order. `self.records` already has them."""

    def ensure_indexed(self) -> None:
        """Call it before using an index that may have been deferred."""
        if self._deferred:
            self.clear()
            if self.records:
                self.add(list(self.records.values()))
            self._deferred = False

    def entries(self, records: Sequence[Record]) -> Iterable[Entry]:
        """What to store of each record: by default all of it, or any object with its `id`."""
        return cast(Iterable[Entry], records)

    def dump_entry(self, entry: Entry) -> Any:
        """An entry as JSON data. The default handles named tuples and attrs classes."""
        return entry if isinstance(entry, tuple) else cattrs.unstructure(entry)

    def load_entry(self, data: Any) -> Entry:
        """The inverse of `dump_entry`. The default gives a `Record`."""
        return cast(Entry, cattrs.structure(data, Record))

    @hookimpl
    def write(self, records: Sequence[Record]) -> None:
        self._append(list(self.entries(records)))  # so that a refused record leaves none behind

    @hookimpl
    def forget(self, ids: Sequence[str]) -> None:
        forgotten = set(ids)
        self._rebuild([entry for id, entry in self.records.items() if id not in forgotten])

    @hookimpl
    def amend(self, record: Record) -> None:
        (entry,) = self.entries([record])
        self._rebuild(list((self.records | {record.id: entry}).values()))

    @hookimpl
    def detach(self) -> None:
        self._rebuild([])

    @hookimpl(wrapper=True, specname="attach")
    def _start_empty(self) -> Generator[None, Any, Any]:
        sites = yield
        self._rebuild([])
        return sites

    def _rebuild(self, entries: Sequence[Entry]) -> None:
        self.records = {}
        self.clear()
        self._append(entries)

    def _append(self, entries: Sequence[Entry]) -> None:
        if entries:
            self.records.update((entry.id, entry) for entry in entries)
            if not self._deferred:
                self.add(entries)

    def _dump_data(self) -> Any:
        return [self.dump_entry(entry) for entry in self.records.values()]

    def _load_data(self, data: Any) -> None:
        self._deferred = self.defers_index
        self._rebuild([self.load_entry(entry) for entry in data])
