"""The invariants. Each one's first docstring line is what `harness check` shows."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import torch

from memrig.conformance.operations import observed
from memrig.conformance.trial import Trial
from memrig.errors import CheckError
from memrig.memory import Memory
from memrig.storage.memory_file import digest


class NotApplicableError(Exception):
    """The mechanism lacks the ability that a check is about."""


def signatures(trial: Trial) -> None:
    """The hooks match the spec, and return what it asks for."""
    with trial.written() as memory:
        trial.logits(memory)
        memory.generate(
            [example.question for example in trial.examples], max_new_tokens=2, trace=True
        )
        _state_digest(memory)
        memory.diagnostics()


def frozen(trial: Trial) -> None:
    """Only the memory's own parameters can be trained."""
    with trial.written() as memory:
        base = list(trial.host.model.parameters())
        _require(
            not any(parameter.requires_grad for parameter in base),
            "a base parameter requires a gradient; leave the model frozen",
        )
        _require(
            not trial.host.owns(memory.parameters()),
            "parameters() lists a tensor of the base model; clone what you take from it",
        )


def connected(trial: Trial) -> None:
    """At gate 1 the memory changes the logits."""
    with trial.randomised() as memory:
        if not memory.sites:
            raise NotApplicableError("it declares no site")
        _require(
            not trial.gives_bare(memory),
            "the logits at gate 1 are the bare model's; have read return what was written",
        )


def gate_zero(trial: Trial) -> None:
    """At gate 0 the logits are the bare model's, bit for bit, even with a randomised memory."""
    for attached in (trial.written, trial.randomised):
        with attached() as memory:
            trial.logits(memory)
            memory.gate = 0
            _require(
                trial.gives_bare(memory) and trial.model_is_bare(),
                "the logits at gate 0 are not the bare model's; reach the model only through sites",
            )


def detach(trial: Trial) -> None:
    """After detach the logits are the bare model's, bit for bit."""
    with trial.randomised() as memory:
        trial.logits(memory)
    _require(
        trial.model_is_bare(),
        "the logits after detach are not the bare model's; undo in detach all that was changed",
    )


def base_unchanged(trial: Trial) -> None:
    """The base model's weights keep their fingerprint."""
    with trial.written() as memory:
        trial.logits(memory)
        while_attached = trial.weights_are_unchanged()
    _require(
        while_attached and trial.weights_are_unchanged(),
        "the base model's weights changed; keep changes in the memory, and use a weights site",
    )


def read_only(trial: Trial) -> None:
    """address and read leave the memory unchanged."""
    with trial.randomised() as memory:
        before = _state_digest(memory)
        _require(
            torch.equal(trial.logits(memory), trial.logits(memory))
            and _state_digest(memory) == before,
            "asking changed the memory; change it only in write, and keep a row's state in a carry",
        )


def unread(trial: Trial) -> None:
    """A question for which nothing is read gets the bare model's logits."""
    with trial.randomised() as memory:
        _require(
            trial.unread_rows_are_bare(memory),
            "the logits changed where every reading was empty; reach the model only through sites",
        )


def causal(trial: Trial) -> None:
    """A whole sequence gives the same logits as token by token."""
    with trial.randomised() as memory:
        plain: dict[str, Any] = {"path": trial.host.plain}
        ways = [plain, plain | {"alone": True}]
        _require(
            all(trial.agree(memory, [way, way | {"stepwise": True}]) for way in ways),
            "a whole sequence differs from token by token; address from earlier positions only, "
            "and return a carry for what the next call needs"
            if memory.sites
            else "the bare model's decoding differs from its forward pass; use another model",
        )


def batch(trial: Trial) -> None:
    """Batch size and order do not matter."""
    with trial.randomised() as memory:
        plain: dict[str, Any] = {"path": trial.host.plain}
        reordered = plain | {"batch_size": 3, "flipped": True}
        _require(
            trial.agree(memory, [plain | {"batch_size": 1}, plain, reordered]),
            "a row's logits depend on its batch; treat rows apart, and skip padding by query.mask",
        )


def paths(trial: Trial) -> None:
    """The tuned path gives the plain path's logits."""
    with trial.randomised() as memory:
        if memory.runner.path is trial.host.plain:
            raise NotApplicableError("it runs on the plain path only")
        _require(
            trial.paths_agree(memory) and trial.paths_agree(memory, stepwise=True),
            "the tuned and plain paths disagree; rows with a common prefix must read the same "
            "values along it, so address from each row's own past only",
        )


def seed(trial: Trial) -> None:
    """The same seed gives the same memory."""
    with trial.written() as memory:
        state, logits = _state_digest(memory), trial.logits(memory)
    with trial.written() as memory:
        _require(
            _state_digest(memory) == state and torch.equal(trial.logits(memory), logits),
            "two memories with one seed differ; draw all randomness from attach's seed",
        )


def save_load(trial: Trial) -> None:
    """A saved memory loads as the same memory."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "memory.safetensors")
        with trial.randomised() as memory:
            _skip_without(memory, "restore")
            state, logits = _state_digest(memory), trial.logits(memory)
            memory.save(path)
        with Memory.load(trial.host, path, type(memory.plugin)) as loaded:
            _require(
                _state_digest(loaded) == state and torch.equal(trial.logits(loaded), logits),
                "the loaded memory differs from the saved one; state must return all that reading "
                "depends on, and restore must take all of it back",
            )


def forget(trial: Trial) -> None:
    """Forgetting a record equals never having written it."""
    for record in trial.records:
        with trial.written() as memory:
            _skip_without(memory, "forget")
            memory.forget([record.id], max_epochs=trial.epochs)
            state, logits = _state_digest(memory), trial.logits(memory)
        with trial.written([other for other in trial.records if other is not record]) as memory:
            _require(
                _state_digest(memory) == state and torch.equal(trial.logits(memory), logits),
                f"forgetting {record.id} differs from writing only the others; remove every trace "
                "of it, and bring back any value that it had updated",
            )


def amend(trial: Trial) -> None:
    """Amending a record equals having written the new one in its place."""
    for index, old in enumerate(trial.records):
        new = attrs.evolve(trial.records[index - 1], id=old.id)
        with trial.written() as memory:
            _skip_without(memory, "amend")
            memory.amend(new)
            state, logits = _state_digest(memory), trial.logits(memory)
        with trial.written([new if r is old else r for r in trial.records]) as memory:
            _require(
                _state_digest(memory) == state and torch.equal(trial.logits(memory), logits),
                f"amending {old.id} differs from writing the new record in its place; keep the "
                "order, and remove every trace of the old one",
            )


def footprint(trial: Trial) -> None:
    """A read uses no softmax, matrix product or float that it says it is free of."""
    with trial.randomised() as memory:
        _skip_without(memory, "footprint")
        declared = memory.footprint()
        with observed(memory) as seen:
            trial.logits(memory)
    for kind, operation in seen.items():
        _require(
            getattr(declared, kind),
            f"footprint says that {kind} is False, but a read calls {operation}; correct either",
        )


def _state_digest(memory: Memory) -> str | None:
    return digest(memory.state()) if memory.offers("state") else None


def _skip_without(memory: Memory, hook: str) -> None:
    if not memory.offers(hook):
        raise NotApplicableError(f"it does not offer {hook!r}")


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise CheckError(message)


CHECKS: dict[str, Callable[[Trial], None]] = {
    check.__name__: check
    for check in (
        *(signatures, frozen, connected, gate_zero, detach, base_unchanged, read_only),
        *(unread, causal, batch, paths, seed, save_load, forget, amend, footprint),
    )
}
READING = ("read_only", "connected", "unread", "causal", "batch", "paths", "footprint")
"""The checks that only read a randomised memory, so that they can run within `Trial.sharing`.
`read_only` is first, since it must see the memory before anything has read it."""
ISOLATION = ("signatures", "frozen", "base_unchanged", "gate_zero", "detach", *READING)
"""The checks that a run repeats on its own model before it trains."""
