"""Invented people and facts about them, from which the wide world and the logs are built."""

import random
from collections.abc import Iterable, Sequence

from memrig import ABSTENTION, Example, Record, Triple, words
from memrig.panels import Probe
from memrig_harness.worlds.default import stems
from memrig_harness.worlds.phrasings import DEVELOPMENT, REPORTING, TRAINED

KINDS = {
    "mentor": "person",
    "hometown": "place",
    "employer": "firm",
    "locker code": "number",
    "pet": "name",
    "sailing boat": "name",
    "landlord": "person",
    "badge number": "number",
}
"""Each relation, and the kind of value that it has in development."""
RELATIONS = tuple(KINDS)
REFUSALS = (
    *("I don't know", "I am not sure", "I'm not sure", "I cannot say", "I can't say"),
    *("no record", "no information", "I do not have", "I don't have"),
)

_CYRILLIC = str.maketrans("abdefgiklmnoprstuvz", "абдефгиклмнопрстувз")
_ACCENTS = str.maketrans("aeiou", "åéïøü")  # fmt: skip
_HAN = "山川田中木林森石花月星雨雪風海松竹梅鶴亀"


class Cast:
    """Draws names and values without repetition."""

    def __init__(self, seed: object, *, development: bool) -> None:
        self.rng = random.Random(f"{seed} {development}")
        self.held_out = DEVELOPMENT if development else REPORTING
        self._stems = stems(self.rng)
        self._numbers = iter(self.rng.sample(range(1000, 10000), 2000))
        self._letters = iter(self.rng.sample(_HAN, len(_HAN)))

    def look_alikes(self) -> list[str]:
        """Four names: a name, it with one letter changed, its words swapped, and a relative's."""
        given, family = self.value("person").split()
        near = family[:-1] + self.rng.choice([letter for letter in "dkmz" if letter != family[-1]])
        relative = f"{self._word('a', 'o')} {family}"
        return [f"{given} {family}", f"{given} {near}", f"{family} {given}", relative]

    def people(self, count: int) -> list[str]:
        return [name for _ in range(0, count, 4) for name in self.look_alikes()][:count]

    def value(self, kind: str) -> str:
        return {
            "person": lambda: f"{self._word('a', 'o', 'i')} {self._word('en', 'ar', 'is')}",
            "place": lambda: self._word("burg", "dale", "mouth"),
            "firm": lambda: f"{self._word('ex', 'on')} {self.rng.choice(('Mills', 'Freight'))}",
            "number": lambda: str(next(self._numbers)),
            "name": lambda: self._word("y", "us", "el"),
            "code": lambda: f"{next(self._stems)[:2].upper()}-{next(self._numbers)}",
            "accented": lambda: self._word("et").lower().translate(_ACCENTS).capitalize(),
            "cyrillic": lambda: self._word("ov").lower().translate(_CYRILLIC).capitalize(),
            "han": lambda: next(self._letters) + next(self._letters),
        }[kind]()

    def fact(self, subject: str, relation: str) -> Triple:
        return Triple(subject, relation, self.value(KINDS[relation]))

    def _word(self, *endings: str) -> str:
        return next(self._stems) + self.rng.choice(endings)


def record(id: str, fact: Triple, statement: str) -> Record:
    questions = [q.format(subject=fact.subject, relation=fact.relation) for q in TRAINED]
    return Record(
        id=id,
        text=statement.format(subject=fact.subject, relation=fact.relation, object=fact.object),
        examples=tuple(Example(question, f"{fact.object}.") for question in questions),
        triple=fact,
    )


def fact_of(record: Record) -> Triple:
    assert record.triple is not None
    return record.triple


def ask(id: str, template: str, about: Record, written: Sequence[Record]) -> Probe:
    """A probe whose rivals are all other values that the relation or the subject has ever had."""
    fact = fact_of(about)
    near = [
        f for f in map(fact_of, written) if f.relation == fact.relation or f.subject == fact.subject
    ]
    return Probe(
        id=id,
        question=template.format(subject=fact.subject, relation=fact.relation),
        answer=fact.object,
        rivals=tuple(value for value in _values(near) if value != fact.object),
        records=(about.id,),
        template=template.replace("{relation}", fact.relation),
    )


def ask_in_vain(
    id: str, template: str, subject: str, relation: str, written: Sequence[Record]
) -> Probe:
    """A question that no record answers."""
    return Probe(
        id=id,
        question=template.format(subject=subject, relation=relation),
        answer=ABSTENTION,
        aliases=REFUSALS,
        rivals=_values(map(fact_of, written)),
        template=template.replace("{relation}", relation),
    )


def invented_words(records: Iterable[Record]) -> frozenset[str]:
    """Numbers are left out, since a reply may well hold one by chance."""
    names = {name for fact in map(fact_of, records) for name in (fact.subject, fact.object)}
    parts = {part for name in names for part in name.split()} - {"Mills", "Freight"}
    return frozenset(part for part in parts if not "".join(words(part)).isdigit())


def _values(facts: Iterable[Triple]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(fact.object for fact in facts))
