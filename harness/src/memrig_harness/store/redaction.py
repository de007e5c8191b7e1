"""Taking a forgotten record's text out of a run's results. In doubt, it takes more."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs

from memrig import Record, Status, names, words
from memrig.panels import Item
from memrig_harness.readers.parsing import QUOTED_TEXT
from memrig_harness.store.results import Results

REMOVED = "[forgotten]"


class Redactor:
    def __init__(self, gone: Sequence[Record], survivors: Sequence[Record]) -> None:
        self._ids = {record.id for record in gone}
        self._own = _vocabulary(gone) - _vocabulary(survivors)
        """The words that only the forgotten records had."""
        values = [record.triple.object for record in gone if record.triple]
        values += [example.reply for record in gone for example in record.examples]
        self._phrases = {*values, *(record.text for record in gone)}
        surviving = {record.triple.subject for record in survivors if record.triple}
        if subjects := {record.triple.subject for record in gone if record.triple} - surviving:
            spelt_otherwise = set(map(words, surviving))
            self._phrases.update(name for name in subjects if words(name) not in spelt_otherwise)

    def items(self, items: Iterable[Item]) -> list[Item]:
        """Each keeps its place and its mark, so that the figures can still be recounted."""
        blank: dict[str, Any] = {"prompt": REMOVED, "expected": REMOVED, "output": REMOVED}
        return [
            attrs.evolve(item, **blank, details=_kept(item.details)) if self._taints(item) else item
            for item in items
        ]

    def results(self, results: Results) -> Results:
        """The mechanism's diagnostics go, as do any tables and details that quote the record."""
        findings = {
            name: attrs.evolve(finding, text=self._finding(name, finding.text))
            for name, finding in results.outcome.findings.items()
        }
        verdict = results.outcome.verdict
        verdict = attrs.evolve(verdict, text=self._by_sentence(verdict.text))
        panels = {
            name: details
            for name, details in results.details.panels.items()
            if not any(map(self._quotes, _strings(details, keys=True)))
        }
        tables = {
            title: table
            for title, table in results.tables.items()
            # A count, such as a row of the retention curve, may be some record's value by chance.
            if not any(self._quotes(e) for e in _strings(table, keys=True) if not e.isdecimal())
        }
        return attrs.evolve(
            results,
            tables=tables,
            outcome=attrs.evolve(results.outcome, findings=findings, verdict=verdict),
            questions={},  # a digest of a few questions could confirm a guess at one
            details=attrs.evolve(results.details, mechanism={}, panels=panels),
        )

    def _finding(self, name: str, text: str) -> str:
        if name == "world":
            return self._by_sentence(QUOTED_TEXT.sub(REMOVED, text))
        return REMOVED if self._quotes(text) else text

    def _by_sentence(self, text: str) -> str:
        """A value such as "no" or "3" may stand in a sentence by chance, so the others are kept."""
        parts = re.split(r"(?<=[.!?])(\s+)", text)
        text = "".join(REMOVED if self._quotes(part) else part for part in parts)
        return REMOVED if self._quotes(text) else text  # a value may hold a full stop

    def _taints(self, item: Item) -> bool:
        accesses = item.details.get("accesses", ())
        read = [id for access in accesses for id in access.get("records", ())]
        about = [item.id.partition("/")[0], *item.details.get("records", ())]
        # A reading that does not name its records may have been of any of them.
        blind = any(
            access["status"] == Status.HIT and "records" not in access for access in accesses
        )
        texts = [item.prompt, item.expected, item.output, *_strings(item.details)]
        return (
            blind
            or not self._ids.isdisjoint((*read, *about))
            or any(self._quotes(text) or not self._own.isdisjoint(words(text)) for text in texts)
        )

    def _quotes(self, text: str) -> bool:
        return any(names(text, phrase) for phrase in self._phrases)


def _kept(details: Mapping[str, Any]) -> dict[str, Any]:
    return {name: details[name] for name in ("gate", "case") if name in details} | {
        "forgotten": True
    }


def _vocabulary(records: Iterable[Record]) -> set[str]:
    """No word spans a space, so each distinct run of characters is looked at once."""
    runs = set(" ".join(text for record in records for text in _texts(record)).split())
    return set(words(" ".join(runs)))


def _texts(record: Record) -> Iterator[str]:
    yield from (record.text, *map(str, record.key or ()))
    for example in record.examples:
        yield from (example.question, example.reply)
    if fact := record.triple:
        yield from (fact.subject, fact.relation, fact.object)


def _strings(value: Any, *, keys: bool = False) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        yield from _strings([*value.values(), *(value if keys else ())], keys=keys)
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _strings(part, keys=keys)
