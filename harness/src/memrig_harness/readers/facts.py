"""The layouts in which users bring their own facts."""

from collections.abc import Iterator

from memrig import InputError, Record, words
from memrig.readers import Fact, Reader, Row

_TRIPLES = (
    ("subject", "relation", "object"),
    ("subject", "predicate", "object"),
    ("head", "relation", "tail"),
)


class Facts(Reader):
    """Each row is a subject, a relation and an object."""

    chains, updates = True, False

    def recognises(self, fields: frozenset[str]) -> bool:
        return any(map(fields.issuperset, _TRIPLES))

    def facts(self, row: Row) -> Iterator[Fact]:
        names = max(_TRIPLES, key=lambda names: len(row.fields.intersection(names)))
        subject, relation, answer = map(row.text, names)
        if not words(answer):
            raise InputError(f"no reply could name {answer[:40]!r}, which has no word")
        plain = Record.of(subject, relation, answer, id="")
        yield Fact(
            statement=row.text("statement", needed=False) or plain.text,
            subject=subject,
            relation=relation,
            answer=answer,
            key=(subject, relation),
            kind=relation,
            question=row.text("question", needed=False) or plain.examples[0].question,
            paraphrases=row.texts("paraphrase"),
        )


class Notes(Reader):
    """Each note is a record, word for word. There is nothing to ask about."""

    def recognises(self, fields: frozenset[str]) -> bool:
        others = {"subject", "object", "head", "question", "role", "prompt"}
        return fields - {"id"} == {"text"} or ("statement" in fields and not fields & others)

    def facts(self, row: Row) -> Iterator[Fact]:
        name = "text" if "text" in row.fields and "statement" not in row.fields else "statement"
        yield Fact(statement=row.text(name))
