"""Deleting records for a user: choosing them, certifying it, and saying what still answers."""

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
    chosen = _named(before, ids) | (set() if subject is None else _about(memory, subject))
    gone = [record for record in before if record.id in chosen]
    rebuildable = memory.knows_its_records
    BARE_REPLIES.clear()  # they are not indexed by what they say, and any may echo a record
    memory.forget([record.id for record in gone])
    certificate = memory.certificate()
    if certificate["passed"] is False and rebuildable:
        # A state from another processor or thread count differs in its low bits from any that
        # this one can reach. So it is written again here, where forgetting can be held to it.
        with memory.blank() as rebuilt:
            rebuilt.write(before)
            rebuilt.forget([record.id for record in gone])
            if not (certificate := rebuilt.certificate() | {"rebuilt": True})["passed"]:
                raise CheckError(
                    f"{memory.name} does not forget exactly: {json.dumps(certificate)}"
                )
            memory.exchange(rebuilt)
    survivors = memory.written
    keys, texts = {each.key for each in gone} - {None}, {folded(each.text) for each in gone} - {""}
    same = (each for each in survivors if each.key in keys or folded(each.text) in texts)
    return certificate | {
        "forgotten": [record.id for record in gone],
        "same_key": _listed(same) if rebuildable else None,
        "still_named": _listed(e for e in survivors if subject and _mentions(e, subject)),
    }


def _named(records: Sequence[Record], wanted: Iterable[str]) -> set[str]:
    held, chosen = {record.id for record in records}, set()
    for name in wanted:
        text = name.strip()
        found = {name} if name in held else {r.id for r in records if text and r.text == text}
        if not found:
            raise InputError(f"the memory holds no record {name!r}")
        chosen |= found
    return chosen


def _about(memory: Memory, subject: str) -> set[str]:
    """A record with a triple must have it as its subject or value. Any other must name it."""
    if not memory.knows_its_records:
        raise InputError("this memory was saved without its records, so it can forget only by id")
    records, name = memory.written, folded(subject)
    facts = [(record, record.triple) for record in records if record.triple]
    # Where Apple and apple were kept apart, they have two keys for one relation.
    own = {fact.relation: record.key for record, fact in facts if fact.subject == subject}
    found = {
        record.id
        for record, fact in facts
        if folded(fact.object) == name
        or fact.subject == subject
        or (folded(fact.subject) == name and own.get(fact.relation, record.key) == record.key)
    }
    found |= {each.id for each in records if not each.triple and _plainly_names(each, subject)}
    if not found:
        near = [record.id for record in records if _mentions(record, subject)]
        hint = f"{', '.join(near[:8])} may name it" if near else "it may be forgotten already"
        raise InputError(f"no record has the subject or value {subject!r}; {hint}")
    return found


def _plainly_names(record: Record, name: str) -> bool:
    """A deletion cannot be undone. So O- is not O, and Will is not will."""
    spelt = r"\s+".join(map(regex.escape, name.split()))
    pattern = rf"(?<![\p{{LC}}\d]){spelt}(?![\p{{LC}}\d+#]|-(?!\w))"
    found = regex.findall(pattern, _text(record), regex.IGNORECASE)
    return _mentions(record, name) and any(name.islower() or not e.islower() for e in found)


def _text(record: Record) -> str:
    return "\n".join([record.text, *(text for e in record.examples for text in astuple(e))])


def _mentions(record: Record, name: str) -> bool:
    return names(_text(record), name)


def _listed(records: Iterable[Record]) -> list[dict[str, str]]:
    return [{"id": record.id, "text": record.text} for record in records]
