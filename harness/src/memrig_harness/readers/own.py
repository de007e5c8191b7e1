"""The layouts in which users bring their own facts."""

from collections.abc import Iterator

from memrig import InputError, Record
from memrig.readers import Fact, Reader, Row


class Facts(Reader):
    """Each row is a subject, a relation and an object."""

    chains = True

    def recognises(self, fields: frozenset[str]) -> bool:
        return fields >= {"subject", "relation", "object"}

    def facts(self, row: Row) -> Iterator[Fact]:
        subject, relation, answer = map(row.text, ("subject", "relation", "object"))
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


class Conversation(Reader):
    """Each turn is a record, word for word. There is nothing to ask about."""

    def recognises(self, fields: frozenset[str]) -> bool:
        return fields >= {"role", "content"}

    def facts(self, row: Row) -> Iterator[Fact]:
        row.text("role")
        if "content" not in row.fields and "tool_calls" not in row.fields:
            raise InputError("'content' is missing")
        if text := "\n".join(_parts(row)):
            yield Fact(statement=text)
        else:
            row.note("Turns without text, left out")


def _parts(row: Row) -> Iterator[str]:
    content = row.get("content")
    if not (isinstance(content, list) and any(isinstance(part, dict) for part in content)):
        yield from row.texts("content")
        return
    for part in row.rows("content"):
        if "text" not in part.fields:
            row.note("Parts of turns that are not text, left out")
        yield from part.texts("text")
