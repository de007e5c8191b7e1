"""The hook spec: all that a memory mechanism can be asked to do.

A mechanism subclasses `memrig.Plugin` and marks its hooks with `@hookimpl`. As with any pluggy
hook, it may leave out the arguments that it does not need.

`attach` declares where the memory is read, and four hooks do the work: `write`, `address`, `read`
and `detach`. The rest are optional abilities, in groups. A panel that needs one that a mechanism
lacks reports n/a.
"""

# mypy: disable-error-code="empty-body"
from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from memrig.spec.markers import hookspec

if TYPE_CHECKING:
    from torch import Tensor

    from memrig.engine.host import Host
    from memrig.spec.queries import Address, Footprint, Query, Reading, Snapshot
    from memrig.spec.records import Record
    from memrig.spec.sites import Site
    from memrig.training.shared import Shared
    from memrig.training.trainer import Trainer


class CoreHooks:
    """What every mechanism has. `Plugin` supplies a `detach` that does nothing."""

    @hookspec(firstresult=True)
    def attach(self, host: Host, seed: int) -> Sequence[Site]:
        """Build an empty memory for this model and declare where it is read. Fires once, first.

        Draw all randomness from `seed`. Do not modify the model: the host installs the hooks.
        """

    @hookspec
    def write(self, records: Sequence[Record], trainer: Trainer) -> None:
        """Store or learn these records, in order. A later call brings only new records."""

    @hookspec(firstresult=True)
    def address(self, query: Query) -> Address:
        """Turn what the model has seen into an address, leaving the memory unchanged.

        The host calls it at each declared site while the gate is above 0. Return `Address()` for a
        miss, never None.
        """

    @hookspec(firstresult=True)
    def read(self, address: Address, query: Query) -> Reading:
        """Return what is stored at the address, leaving the memory unchanged.

        Fires after each `address` or `locate`. Return `Reading()` for nothing, never None.
        """

    @hookspec
    def detach(self) -> None:
        """Release the model, leaving it bit for bit as it was before. Fires once, last."""


class SavingHooks:
    """Saving and loading. `ModulePlugin` and `RecordPlugin` supply both."""

    @hookspec(firstresult=True)
    def state(self) -> Snapshot:
        """Return all that the memory holds, such that equal memories give equal snapshots."""

    @hookspec
    def restore(self, snapshot: Snapshot) -> None:
        """Load a snapshot that `state` returned. Its tensors are on the CPU.

        Fires on loading, just after `attach`.
        """


class ForgettingHooks:
    """Removing and replacing records. `RecordPlugin` supplies the first two."""

    @hookspec
    def forget(self, ids: Sequence[str], trainer: Trainer) -> None:
        """Remove these records, so that `state` equals that of writing only the survivors.

        `trainer` is for a mechanism that must learn the survivors again.
        """

    @hookspec
    def amend(self, record: Record) -> None:
        """Put this record in place of the one with its id, as if it had been written there."""

    @hookspec(firstresult=True)
    def certificate(self) -> Mapping[str, Any]:
        """Compare the memory with one rebuilt from its records, and return a report that fits JSON.

        `passed` is the verdict, and `records` lists the ids that were rebuilt from, in order.
        Nothing in it may depend on what a forgotten record said. Without this hook, memrig writes
        the surviving records to a new memory and compares the two states.
        """

    @hookspec(firstresult=True)
    def edits(self, ids: Sequence[str]) -> Mapping[str, Snapshot | None]:
        """Return the state that each inexact way of removing these records would leave, by name.

        None marks one that does not apply to this model. Leave the memory unchanged. The deletion
        panel audits each beside `forget`.
        """


class LearningHooks:
    """Trained parts. `ModulePlugin` supplies `parameters`."""

    @hookspec(firstresult=True)
    def parameters(self) -> Sequence[Tensor]:
        """Return the learned tensors. They are counted, and randomised in the isolation checks."""

    @hookspec
    def prepare(self, shared: Shared) -> None:
        """Get the parts that are trained once per base model, through `shared.get`.

        Fires once, before the first `write` or `state`. It does not fire on loading, so `state`
        must hold those parts too.
        """


class DiagnosisHooks:
    """Explaining a wrong reply, and describing the memory in a run's results."""

    @hookspec(firstresult=True)
    def locate(self, query: Query, ids: Sequence[tuple[str, ...]]) -> Address:
        """Return the known-good address of each row's records; a row with none is a miss.

        Fires in place of `address` when the caller substitutes addresses.
        """

    @hookspec(firstresult=True)
    def blame(self, record: Record, history: Sequence[Record], key: Hashable | None) -> str | None:
        """Name the first step that kept `key` from yielding this record's value, or return None.

        `key` is one that `address` or `locate` formed, and `history` is every written record with
        this one's key. Fires after the reply has been scored.
        """

    @hookspec(firstresult=True)
    def footprint(self) -> Footprint:
        """Say what a read uses. The `footprint` check compares it with the torch calls made."""

    @hookspec(firstresult=True)
    def helpers(self) -> Mapping[str, int]:
        """Return the name and parameter count of each pretrained model that it uses."""

    @hookspec(firstresult=True)
    def diagnostics(self) -> Mapping[str, Any]:
        """Return what a run should record about this memory, as data that JSON can hold."""


class MemoryMechanism(CoreHooks, SavingHooks, ForgettingHooks, LearningHooks, DiagnosisHooks):
    """The spec of every hook. Mechanisms subclass `Plugin`, and pluggy checks them against this.

    Example:
        >>> import inspect
        >>> list(inspect.signature(MemoryMechanism.write).parameters)
        ['self', 'records', 'trainer']
    """


def _hooks_of(*groups: type) -> tuple[str, ...]:
    return tuple(name for group in groups for name in vars(group) if not name.startswith("_"))


REQUIRED = _hooks_of(CoreHooks)
OPTIONAL = _hooks_of(SavingHooks, ForgettingHooks, LearningHooks, DiagnosisHooks)
