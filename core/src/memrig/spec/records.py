"""What is written to a memory."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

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
    adds: bool = field(default=False, kw_only=True)
    """True if it is no update, but one more value for its key: a second child, or allergy."""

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


def standing(records: Iterable[Record]) -> list[list[Record]]:
    """For each key, the records that no later one updates. There are several if it has a list."""
    found: dict[tuple[str, ...] | str, list[Record]] = {}
    for record in records:
        if record.adds:
            found.setdefault(record.key or record.id, []).append(record)
        else:
            found[record.key or record.id] = [record]
    return list(found.values())


def current(records: Iterable[Record]) -> list[Record]:
    """The records that no later one updates."""
    return [record for group in standing(records) for record in group]


def as_list(values: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(values))


def training_examples(records: Iterable[Record]) -> list[Example]:
    """Those of the current records, and any others that earlier records gave the same replies.

    A question that a key's records answer with several values gets one reply that lists them.
    """
    records = list(records)
    if bare := [record.id for record in current(records) if not record.examples]:
        raise InputError(f"this mechanism learns from examples, and record {bare[0]!r} has none")
    groups = {group[0].key or group[0].id: group for group in standing(records)}
    repeats = {
        example: None
        for record in records
        for latest, *others in [groups[record.key or record.id]]
        for example in record.examples
        if not others
        and example not in latest.examples
        and any(example.reply == each.reply for each in latest.examples)
    }
    return [*(example for group in groups.values() for example in _merged(group)), *repeats]


def _merged(group: Sequence[Record]) -> Sequence[Example]:
    if len(group) == 1:
        return group[0].examples
    replies = defaultdict(list)
    for example in (each for record in group for each in record.examples):
        replies[example.question].append(example.reply.removesuffix("."))
    return [Example(question, as_sentence(as_list(own))) for question, own in replies.items()]
