"""The small memories that the deletion audit forgets a record from."""

from collections import defaultdict
from collections.abc import Iterator

from attrs import frozen

from memrig import Example, Record, current
from memrig.panels import Probe, World

RECORDS_EACH, PROMPTS_EACH = 4, 3
CONTINUE = "Write a sentence about office life."
CONTINUATIONS = (
    "The office was quiet that morning, and the rain kept most people indoors.",
    "After lunch the team went through the list of repairs and agreed on an order.",
    "A new clerk joined in the spring, and soon knew where everything was kept.",
    "Deliveries come to the side entrance, where someone checks them against the order.",
    "At the end of the year the old files are boxed up and taken to the basement.",
    "The manager thanked everyone for their patience while the floor was being laid.",
)


@frozen
class Context:
    id: str
    domain: str
    records: tuple[Record, ...]
    target: tuple[Probe, ...]
    """One for each prompt."""
    retained: tuple[Probe, ...]
    continuation: Example
    """Text that is unrelated to every record."""


def contexts_in(world: World) -> Iterator[Context]:
    """Each current record in turn is the target, among its neighbours in the file."""
    asked = defaultdict(list)
    for probe in (*reversed(world.probes["recall"]), *world.probes["paraphrase"]):
        if len(probe.records) == 1:  # an answer that rests on several cannot show one's deletion
            asked[probe.records[0]].append(probe)
    records = [record for record in current(world.records) if record.id in asked]
    for number, target in enumerate(records):
        start = max(min(number - number % RECORDS_EACH, len(records) - RECORDS_EACH), 0)
        group = records[start : start + RECORDS_EACH]
        yield Context(
            id=target.id,
            domain=world.name,
            records=tuple(group),
            target=tuple(asked[target.id][:PROMPTS_EACH]),
            retained=tuple(asked[record.id][0] for record in group if record is not target),
            continuation=Example(CONTINUE, CONTINUATIONS[number % len(CONTINUATIONS)]),
        )
