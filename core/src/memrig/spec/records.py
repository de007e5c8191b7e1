"""What is written to a memory."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from attrs import field, frozen

from memrig.errors import InputError


@frozen
class Example:
    """A training example.

    Args:
        question: The user's turn.
        reply: The reply that should follow it.

    Example:
        >>> Record.of("Ada", "city", "Oslo", id="r1").examples
        (Example(question='What is the city of Ada?', reply='Oslo.'),)
    """

    question: str
    reply: str


@frozen
class Triple:
    """A fact in structured form.

    Args:
        subject: What the fact is about.
        relation: Empty where the data does not name it.
        object: The relation's value.

    Example:
        >>> Record("r1", "Ada lives in Oslo.", triple=Triple("Ada", "city", "Oslo")).key
        ('Ada', 'city')
    """

    subject: str
    relation: str
    object: str


@frozen
class Record:
    """One thing to remember: a statement, with training phrasings where the data has them.

    Args:
        id: Unique within a memory.
        text: The statement.
        examples: Questions and replies to train on.
        triple: The same fact as subject, relation and object.
        key: What it is about, by default subject and relation. A later record with the same key
            is an update.
        adds: True if it adds a value to its key instead of updating it, such as a second child.

    Example:
        >>> Record.of("Ada", "city", "Oslo", id="r1").text
        'The city of Ada is Oslo.'
    """

    id: str
    text: str
    examples: tuple[Example, ...] = ()
    triple: Triple | None = None
    key: tuple[str, ...] | None = field()
    adds: bool = field(default=False, kw_only=True)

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
    """End a text with a full stop, unless it already ends a sentence.

    Args:
        text: A statement or a reply.

    Example:
        >>> as_sentence("Oslo"), as_sentence("Oslo!")
        ('Oslo.', 'Oslo!')
    """
    return text if text.endswith((".", "!", "?", "。")) else f"{text}."


def next_number(ids: Iterable[str]) -> int:
    """The number after the highest among the ids record-1, record-2, …"""
    numbers = (id.removeprefix("record-") for id in ids)
    return 1 + max((int(number) for number in numbers if number.isdecimal()), default=0)


def standing(records: Iterable[Record]) -> list[list[Record]]:
    """Group by key the records that no later one updates.

    Args:
        records: In the order of writing.

    Returns:
        One list for each key. It has several records where they add values to the key.

    Example:
        >>> first = Record("r1", "Ada has a son.", key=("Ada", "child"))
        >>> second = Record("r2", "Ada has a daughter.", key=("Ada", "child"), adds=True)
        >>> standing([first, second]) == [[first, second]]
        True
    """
    groups: dict[tuple[str, ...] | str, list[Record]] = {}
    for record in records:
        if record.adds:
            groups.setdefault(record.key or record.id, []).append(record)
        else:
            groups[record.key or record.id] = [record]
    return list(groups.values())


def current(records: Iterable[Record]) -> list[Record]:
    """Return the records that no later one updates.

    Args:
        records: In the order of writing.

    Example:
        >>> moves = [Record.of("Ada", "city", city, id=city) for city in ("Oslo", "Rome")]
        >>> [record.text for record in current(moves)]
        ['The city of Ada is Rome.']
    """
    return [record for group in standing(records) for record in group]


def as_list(values: Iterable[str]) -> str:
    """Join values with commas, as a reply lists them.

    Args:
        values: In order. Repeats are dropped.

    Example:
        >>> as_list(["nuts", "eggs", "nuts"])
        'nuts, eggs'
    """
    return ", ".join(dict.fromkeys(values))


def facts_before(statements: Iterable[str], *, raw: bool = False) -> str:
    """The text that puts records before a question, as the built-in mechanisms word it.

    Args:
        statements: The records' texts.
        raw: The prompt is a text to go on with, and may be no question: `host.chat.raw`.

    Example:
        >>> facts_before(["Ada lives in Oslo."]).splitlines()[1:]
        ['Facts: Ada lives in Oslo.', 'Question: ']
    """
    facts = " ".join(statements)
    if raw:
        return f"{facts}\n"
    return f"Answer the question using only these facts.\nFacts: {facts}\nQuestion: "


def training_examples(records: Iterable[Record]) -> list[Example]:
    """Collect the current records' examples, and earlier ones whose replies still hold.

    A question that a key's records answer with several values gets one reply that lists them.

    Args:
        records: In the order of writing. Each current one must have examples.

    Example:
        >>> moves = [Record.of("Ada", "city", city, id=city) for city in ("Oslo", "Rome")]
        >>> training_examples(moves)
        [Example(question='What is the city of Ada?', reply='Rome.')]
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
        and any(example.reply == newer.reply for newer in latest.examples)
    }
    return [*(example for group in groups.values() for example in _merged(group)), *repeats]


def _merged(group: Sequence[Record]) -> Sequence[Example]:
    if len(group) == 1:
        return group[0].examples
    replies = defaultdict(list)
    for example in (example for record in group for example in record.examples):
        replies[example.question].append(example.reply.removesuffix("."))
    return [Example(question, as_sentence(as_list(values))) for question, values in replies.items()]
