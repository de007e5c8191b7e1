"""A memory on a transformers model that the caller already holds."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any, Self

from memrig.errors import InputError
from memrig.host import Host
from memrig.memory import Memory
from memrig.native import Native, frozen_twin
from memrig.plugin import Plugin
from memrig.records import Record, as_sentence, next_number

Writable = Record | str | Sequence[str]
"""A record, a statement, or a (subject, relation, object) triple."""


def attach(
    model: Any, tokenizer: Any, mechanism: str | type[Plugin], *, seed: int = 0, **settings: Any
) -> "Attached":
    """An empty memory on this model. Keywords are the mechanism's settings."""
    return Attached(model, tokenizer, lambda host: Memory(host, mechanism, settings, seed=seed))


def load(
    model: Any, tokenizer: Any, path: str | Path, mechanism: type[Plugin] | None = None
) -> "Attached":
    """A saved memory on this model. Pass `mechanism` for a class that is not installed."""
    return Attached(model, tokenizer, lambda host: Memory.load(host, path, mechanism))


class Attached:
    """Until it is detached, the model's own `generate` and forward pass read the memory too.

    The model's weights must not change meanwhile. As a context manager, it detaches.
    """

    def __init__(self, model: Any, tokenizer: Any, build: Callable[[Host], Memory]) -> None:
        Native.check(model)
        self.memory = build(Host(frozen_twin(model), tokenizer))
        """For traces, certificates and the rest of what a `Memory` offers."""
        self._native = Native(model, self.memory)
        # A saved memory keeps no trace of a forgotten record, not even of its number.
        self._numbers = count(next_number(self.memory.records))

    @property
    def gate(self) -> float:
        """From 0, the bare model, to 1."""
        return self.memory.gate

    @gate.setter
    def gate(self, gate: float) -> None:
        self.memory.gate = gate

    def write(self, facts: Iterable[Writable]) -> list[str]:
        """Returns their ids. A later triple for one subject and relation is an update."""
        if isinstance(facts, str | Record | Mapping) or _is_triple(facts := list(facts)):
            raise InputError("give a list of facts, not one fact")
        taken = {*self.memory.records, *(each.id for each in facts if isinstance(each, Record))}
        unused = (id for number in self._numbers if (id := f"record-{number}") not in taken)
        records = [
            each if isinstance(each, Record) else _record(each, next(unused)) for each in facts
        ]
        self.memory.write(records)
        return [record.id for record in records]

    def ask(self, question: str, *, max_new_tokens: int = 48) -> str:
        """The greedy reply, in the model's chat format."""
        return self.memory.generate([question], max_new_tokens=max_new_tokens)[0].text

    def forget(self, ids: str | Iterable[str]) -> None:
        self.memory.forget([ids] if isinstance(ids, str) else ids)

    def save(self, path: str | Path) -> None:
        self.memory.save(path)

    def detach(self) -> None:
        self._native.remove()
        self.memory.detach()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.detach()


def _is_triple(facts: Sequence[object]) -> bool:
    """A lone one would otherwise be written as three statements."""
    if not (len(facts) == 3 and _all_text(facts)):
        return False
    relation = str(facts[1]).strip()
    return len(relation.split()) <= 2 and as_sentence(relation) != relation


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
