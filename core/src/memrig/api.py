"""Attaching a memory to a transformers model that the caller has already loaded."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Self, cast

from attrs import frozen

from memrig.deletion import delete
from memrig.engine.host import Host
from memrig.engine.twin import lock_of, twin_of
from memrig.errors import InputError
from memrig.memory import Memory
from memrig.patching import Patch, causal_model
from memrig.plugin import Plugin
from memrig.spec.keys import Keys, Repeats
from memrig.spec.records import Record, next_number

Writable = Record | str | Sequence[str]
"""A record, a statement, or a (subject, relation, object) triple."""


def attach(
    model: Any,
    tokenizer: Any,
    mechanism: str | type[Plugin],
    *,
    seed: int = 0,
    format: str = "chat",
    **settings: Any,
) -> "Attached":
    """Attach an empty memory to a model.

    Args:
        model: A causal language model from transformers, or a PeftModel around one.
        tokenizer: The model's tokenizer.
        mechanism: The name of an installed mechanism, or a `Plugin` class.
        seed: Seeds the mechanism's initialisation and training.
        format: "chat" puts a question in the model's template. "raw" continues it as plain text.
        **settings: The mechanism's settings.

    Example:
        >>> with attach(model, tokenizer, "bm25") as memory:
        ...     memory.write(["Ada lives in Oslo."])
        ['record-1']
    """
    build = partial(Memory, mechanism=mechanism, settings=settings, seed=seed)
    return Attached(model, tokenizer, build, format)


def load(
    model: Any,
    tokenizer: Any,
    path: str | Path,
    mechanism: type[Plugin] | None = None,
    *,
    format: str = "chat",
) -> "Attached":
    """Attach a saved memory to the model that it was written on.

    Args:
        model: That model, in the same dtype.
        tokenizer: The model's tokenizer.
        path: A file from `save`, or a run's memory.safetensors.
        mechanism: The memory's `Plugin` class, if it is not installed.
        format: The one that it was written in.

    Example:
        >>> with attach(model, tokenizer, "bm25") as memory:
        ...     ids = memory.write(["Ada lives in Oslo."])
        ...     memory.save("ada.safetensors")
        >>> load(model, tokenizer, "ada.safetensors").records[0].text
        'Ada lives in Oslo.'
    """
    return Attached(model, tokenizer, lambda host: Memory.load(host, path, mechanism), format)


class Written(list[str]):
    """The ids of the records that one call wrote."""

    superseded: dict[str, list[Record]]
    """By the id of each correction among them, the records whose values it replaced."""
    apart: list[Record]
    """Records whose subject differs from another only in case, and was kept separate."""


@frozen
class Lookup:
    """What a memory does with a question, as `Attached.lookup` returns it.

    Args:
        used: False if the reply starts as the bare model's, since nothing was read.
        records: The records that were read, in order, if the mechanism names them.

    Example:
        >>> with attach(model, tokenizer, "bm25") as memory:
        ...     ids = memory.write(["Ada lives in Oslo."])
        ...     memory.lookup("Where is Ada?").records[0].text, memory.lookup("Why?").used
        ('Ada lives in Oslo.', False)
    """

    used: bool
    records: list[Record]


class Attached:
    """A memory on the caller's model, as `attach` and `load` return it.

    Until it is detached, the model's own `generate` and forward pass read the memory too, and the
    model's weights must not change. Calls from several threads are serialised. As a context
    manager, it detaches on exit.

    Args:
        model: A causal language model from transformers.
        tokenizer: The model's tokenizer.
        build: Makes the `Memory`, given a `Host` for the model.
        format: As for `Host`.

    Example:
        >>> with attach(model, tokenizer, "bm25") as memory:
        ...     ids = memory.write([("Ada", "city", "Oslo")])
        ...     reply = memory.ask("What is the city of Ada?", max_new_tokens=4)
        ...     memory.forget(subject="Ada")["passed"]
        True
    """

    def __init__(
        self, model: Any, tokenizer: Any, build: Callable[[Host], Memory], format: str = "chat"
    ) -> None:
        model = causal_model(model)
        self._lock = lock_of(model)
        with self._lock:
            Patch.check(model)
            # A tokenizer keeps the padding of its last call, so two threads cannot share one.
            self.memory = build(Host(twin_of(model), copy.deepcopy(tokenizer), format=format))
            """For traces and the rest of what a `Memory` offers."""
            self._patch = Patch(model, self.memory)
        # A saved memory keeps no trace of a forgotten record, not even of its number.
        self._numbers = count(next_number(self.memory.records))
        self._keys: tuple[int, Keys] | None = None
        """The memory's keys, cached with the revision that they belong to."""

    @property
    def gate(self) -> float:
        """The strength of the memory, from 0 (the bare model) to 1."""
        return self.memory.gate

    @gate.setter
    def gate(self, gate: float) -> None:
        self.memory.gate = gate

    @property
    def records(self) -> list[Record]:
        """The stored records in the order of writing, including those since corrected."""
        return list(self.memory.written)

    def write(self, facts: Iterable[Writable], *, repeats: Repeats | None = None) -> Written:
        """Store facts. A triple whose subject and relation are already stored is a correction.

        Args:
            facts: Statements, (subject, relation, object) triples or `Record`s.
            repeats: Needed if this call gives a subject and relation two values: "update" if the
                later corrects the earlier, or "keep" if both hold. "keep" also adds to the values
                of earlier calls.

        Returns:
            The ids of the new records.
        """
        lone_triple = isinstance(facts, tuple) and len(facts) == 3 and _all_text(facts)
        if lone_triple or isinstance(facts, str | Mapping) or not isinstance(facts, Iterable):
            raise InputError("give a list of facts, not one fact")
        facts = list(facts)
        explicit = {fact.id: fact for fact in facts if isinstance(fact, Record)}
        with self._lock:
            if repeats == "keep" and not self.memory.knows_its_records:
                raise InputError("this memory was saved without its records, so none can be kept")
            taken = {*self.memory.records, *explicit}
            unused = (id for number in self._numbers if (id := f"record-{number}") not in taken)
            records = [f if isinstance(f, Record) else _record(f, next(unused)) for f in facts]
            cached, self._keys = self._keys, None  # an error would leave them half updated
            is_current = cached and cached[0] == self.memory.revision
            keys = cached[1] if cached and is_current else Keys(self.memory.written)
            assigned = keys.assign(
                records,
                repeats,
                updates=explicit,
                verbatim=explicit,
                place=lambda record: f"facts[{[r.id for r in records].index(record.id)}]",
            )
            self.memory.write(assigned.records)
            self._keys = self.memory.revision, keys
        written = Written(record.id for record in records)
        written.superseded, written.apart = assigned.superseded, assigned.apart
        return written

    def ask(self, question: str, *, max_new_tokens: int = 48) -> str:
        """Return the greedy reply to a question.

        Args:
            question: Plain text, which is put in the model's chat format.
            max_new_tokens: The longest reply, in tokens.
        """
        return self.memory.generate([_one_text(question)], max_new_tokens=max_new_tokens)[0].text

    def lookup(self, question: str) -> Lookup:
        """Say whether the memory is used for a question, and which records. Nothing is generated.

        Args:
            question: As for `ask`, or the user's turn that was given to the model's `generate`.
        """
        with self._lock:
            (accesses,) = self.memory.runner.accesses([_one_text(question)])
            ids = dict.fromkeys(id for access in accesses for id in access.records)
            return Lookup(any(a.applied for a in accesses), [*map(self.memory.record, ids)])

    def forget(
        self,
        ids: str | Record | Iterable[str | Record] | None = None,
        *,
        subject: str | None = None,
    ) -> dict[str, Any]:
        """Delete records, and check the result against a memory that never had them.

        Args:
            ids: One or more records, each as an id, a `Record` or its whole statement.
            subject: Also delete every record with this subject or value.

        Returns:
            The certificate. Its `same_key` lists the records that still answer for a deleted one.
        """
        if ids is None and subject is None:
            raise InputError("give the ids of the records to forget, or a subject")
        if not isinstance(subject, str | None):
            raise InputError(f"a subject is one text, not {subject!r}")
        several = isinstance(ids, Iterable) and not isinstance(ids, str)
        named: list[Any] = [] if ids is None else [*cast(Any, ids)] if several else [ids]
        with self._lock:
            self._keys = None
            return delete(self.memory, [str(getattr(item, "id", item)) for item in named], subject)

    def certificate(self) -> dict[str, Any]:
        """Compare this memory with one that was only ever given its present records."""
        return self.memory.certificate()

    def save(self, path: str | Path) -> None:
        """Save the memory and its records, for `load`.

        Args:
            path: The safetensors file to write or replace.
        """
        self.memory.save(path)

    def detach(self) -> None:
        with self._lock:
            self._patch.remove()
            self.memory.detach()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.detach()


def _one_text(question: object) -> str:
    if not isinstance(question, str):
        raise InputError(f"a question is one text, not {repr(question)[:80]}")
    return question


def _all_text(parts: Sequence[object]) -> bool:
    return all(isinstance(part, str) and part.strip() for part in parts)


def _record(fact: object, id: str) -> Record:
    if isinstance(fact, str) and fact.strip():
        return Record(id, fact)
    if isinstance(fact, list | tuple) and len(fact) == 3 and _all_text(fact):
        return Record.of(*fact, id=id)
    raise InputError(
        "a fact is a statement, a (subject, relation, object) of three texts or a Record, "
        f"not {repr(fact)[:80]}"
    )
