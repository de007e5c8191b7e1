"""Deleting records for a user: selecting them, certifying the result, and listing what remains."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import regex
from attrs import astuple

from memrig.engine.bare_replies import BARE_REPLIES
from memrig.errors import CheckError, InputError
from memrig.kit.words import names
from memrig.memory import Memory
from memrig.spec.keys import folded
from memrig.spec.records import Record


def delete(memory: Memory, ids: Iterable[str] = (), subject: str | None = None) -> dict[str, Any]:
    """Forget these records and all that have `subject`, and return the certificate.

    A record may also be named by its whole statement.
    """
    if not memory.offers("forget"):
        raise InputError(f"{memory.name} cannot forget; write it again without that record")
    before = memory.written
    chosen = _resolve_ids(before, ids) | (set() if subject is None else _ids_about(memory, subject))
    deleted = [record for record in before if record.id in chosen]
    rebuildable = memory.knows_its_records
    BARE_REPLIES.clear()  # cached replies are not indexed by content, and any may quote a record
    memory.forget([record.id for record in deleted])
    certificate = memory.certificate()
    if certificate["passed"] is False and rebuildable:
        # A state written on another processor or thread count differs in its low bits from any
        # rebuild made here. So write it again on this machine, then forget and compare.
        with memory.blank() as rebuilt:
            rebuilt.write(before)
            rebuilt.forget([record.id for record in deleted])
            if not (certificate := rebuilt.certificate() | {"rebuilt": True})["passed"]:
                raise CheckError(
                    f"{memory.name} does not forget exactly: {json.dumps(certificate)}"
                )
            memory.exchange(rebuilt)
    survivors = memory.written
    keys, texts = {r.key for r in deleted} - {None}, {folded(r.text) for r in deleted} - {""}
    same = (r for r in survivors if r.key in keys or folded(r.text) in texts)
    return certificate | {
        "forgotten": [record.id for record in deleted],
        "same_key": _listed(same) if rebuildable else None,
        "still_named": _listed(r for r in survivors if subject and _mentions(r, subject)),
    }


def _resolve_ids(records: Sequence[Record], wanted: Iterable[str]) -> set[str]:
    stored, chosen = {record.id for record in records}, set()
    for name in wanted:
        text = name.strip()
        matches = {name} if name in stored else {r.id for r in records if text and r.text == text}
        if not matches:
            raise InputError(f"the memory holds no record {name!r}")
        chosen |= matches
    return chosen


def _ids_about(memory: Memory, subject: str) -> set[str]:
    """A record with a triple must have it as its subject or value. Any other must name it."""
    if not memory.knows_its_records:
        raise InputError("this memory was saved without its records, so it can forget only by id")
    records, name = memory.written, folded(subject)
    facts = [(record, record.triple) for record in records if record.triple]
    # Where Apple and apple were kept apart, they have two keys for one relation.
    keys = {fact.relation: record.key for record, fact in facts if fact.subject == subject}
    ids = {
        record.id
        for record, fact in facts
        if folded(fact.object) == name
        or fact.subject == subject
        or (folded(fact.subject) == name and keys.get(fact.relation, record.key) == record.key)
    }
    ids |= {r.id for r in records if not r.triple and _names_exactly(r, subject)}
    if not ids:
        near = [record.id for record in records if _mentions(record, subject)]
        hint = f"{', '.join(near[:8])} may name it" if near else "it may be forgotten already"
        raise InputError(f"no record has the subject or value {subject!r}; {hint}")
    return ids


def _names_exactly(record: Record, name: str) -> bool:
    """A strict match, since a deletion cannot be undone: O- is not O, and Will is not will."""
    escaped = r"\s+".join(map(regex.escape, name.split()))
    pattern = rf"(?<![\p{{LC}}\d]){escaped}(?![\p{{LC}}\d+#]|-(?!\w))"
    matches = regex.findall(pattern, _text(record), regex.IGNORECASE)
    return _mentions(record, name) and any(name.islower() or not m.islower() for m in matches)


def _text(record: Record) -> str:
    return "\n".join([record.text, *(text for pair in record.examples for text in astuple(pair))])


def _mentions(record: Record, name: str) -> bool:
    return names(_text(record), name)


def _listed(records: Iterable[Record]) -> list[dict[str, str]]:
    return [{"id": record.id, "text": record.text} for record in records]
