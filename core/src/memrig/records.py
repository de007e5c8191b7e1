"""What is written to a memory."""

from collections.abc import Iterable

from attrs import field, frozen

from memrig.errors import InputError


@frozen
class Example:
    """A question and the reply that should follow it."""

    question: str
    reply: str


@frozen
class Triple:
    subject: str
    relation: str
    """Empty where the data does not name it."""
    object: str


@frozen
class Record:
    """One thing to remember: a statement, with training phrasings where the data has them."""

    id: str
    text: str
    examples: tuple[Example, ...] = ()
    triple: Triple | None = None
    key: tuple[str, ...] | None = field()
    """What it is about, by default subject and relation. A later record for it is an update."""

    @key.default
    def _from_triple(self) -> tuple[str, ...] | None:
        fact = self.triple
        return (fact.subject, fact.relation) if fact and fact.relation else None

    @classmethod
    def of(cls, subject: str, relation: str, object: str, *, id: str) -> "Record":
        """A triple, with a plain statement and one example."""
        return cls(
            id,
            as_sentence(f"The {relation} of {subject} is {object}"),
            (Example(f"What is the {relation} of {subject}?", as_sentence(object)),),
            Triple(subject, relation, object),
        )


def as_sentence(text: str) -> str:
    return text if text.endswith((".", "!", "?", "。")) else f"{text}."


def next_number(ids: Iterable[str]) -> int:
    """The one after the last of record-1, record-2, …"""
    numbers = (id.removeprefix("record-") for id in ids)
    return 1 + max((int(each) for each in numbers if each.isdecimal()), default=0)


def current(records: Iterable[Record]) -> list[Record]:
    """The records that no later one updates."""
    return list({record.key or record.id: record for record in records}.values())


def training_examples(records: Iterable[Record]) -> list[Example]:
    """Those of the current records, and any others that earlier records gave the same replies.

    A current record without examples could not be learned.
    """
    records = list(records)
    latest = {record.key or record.id: record for record in records}
    if bare := [record.id for record in latest.values() if not record.examples]:
        raise InputError(f"this mechanism learns from examples, and record {bare[0]!r} has none")
    repeats = {
        example: None
        for record in records
        for own in [latest[record.key or record.id].examples]
        for example in record.examples
        if example not in own and any(example.reply == each.reply for each in own)
    }
    return [*(example for record in latest.values() for example in record.examples), *repeats]
