"""Chat logs, and the benchmarks that ask questions about one."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from attrs import evolve

from memrig import InputError
from memrig.readers import Fact, Further, Reader, Row

_TEXT_FIELDS = {
    "role": ("content", "parts", "text"),
    "from": ("value", "text"),
    "sender": ("content", "text"),
    "speaker": ("content", "text"),
}
"""For each name of a turn's speaker field, the fields that may hold its text."""
_ROLES = ("user", "human", "assistant", "gpt", "model", "bot", "system", "tool", "function")
_SESSION = re.compile(r"session_(\d+)")


class Conversation(Reader):
    """Each turn is a record, word for word. There is nothing to ask about."""

    def recognises(self, fields: frozenset[str]) -> bool:
        is_turn = any(
            who in fields and fields.intersection(texts) for who, texts in _TEXT_FIELDS.items()
        )
        others = fields & {"subject", "question"} and not fields >= {"role", "content"}
        return (is_turn and not others) or fields >= {"mapping", "current_node"}

    def facts(self, row: Row) -> Iterator[Fact]:
        for turn in _current_branch(row) if "mapping" in row.fields else [row]:
            if text := _turn_text(turn):
                yield Fact(statement=text)


class Locomo(Reader):
    """LoCoMo. Each turn is a record, with its speaker and date, and `qa` holds the questions."""

    def recognises(self, fields: frozenset[str]) -> bool:
        return "qa" in fields and any(f == "conversation" or _SESSION.fullmatch(f) for f in fields)

    def facts(self, row: Row) -> Iterator[Fact]:
        chat = row.row("conversation") if "conversation" in row.fields else row
        turns: dict[str, Fact] = {}
        for _, name in sorted((int(m[1]), m[0]) for m in map(_SESSION.fullmatch, chat.fields) if m):
            date = chat.text(f"{name}_date_time", needed=False)
            for turn in chat.rows(name):
                if text := _turn_text(turn):
                    id = turn.text("dia_id", needed=False)
                    turns[id if id and id not in turns else f"#{len(turns)}"] = _as_fact(text, date)
        if not turns:
            raise InputError("it has no session with a turn")
        order = {id: place for place, id in enumerate(turns)}
        for qa in row.rows("qa"):
            if not (answer := qa.text("answer", needed=False)):
                row.note("Questions without an answer, left out")
                continue
            ids = [id for id in re.split(r"[;,\s]+", " ".join(qa.texts("evidence"))) if id in turns]
            last = max(ids or turns, key=order.__getitem__)
            evidence = [turns[id] for id in ids]
            turns[last] = _with_question(turns[last], qa.text("question"), answer, evidence)
        yield from turns.values()


class LongMemEval(Reader):
    """LongMemEval. The turns of all its histories are the records of one memory."""

    def recognises(self, fields: frozenset[str]) -> bool:
        return fields >= {"haystack_sessions", "question", "answer"}

    def facts(self, row: Row) -> Iterator[Fact]:
        history = [(_turn_text(t), t.get("has_answer")) for t in row.rows("haystack_sessions")]
        if not (turns := [_as_fact(text) for text, _ in history if text]):
            raise InputError("'haystack_sessions' has no turn")
        evidence = [_as_fact(text) for text, has_answer in history if text and has_answer]
        yield from turns[:-1]
        yield _with_question(turns[-1], row.text("question"), row.text("answer"), evidence)


def _as_fact(text: str, date: str = "") -> Fact:
    statement = f"({date}) {text}" if date else text
    return Fact(statement=statement, key=(statement,))


def _with_question(turn: Fact, question: str, answer: str, evidence: list[Fact]) -> Fact:
    """Attach a question to `turn`. No evidence comes later, so a limit never separates them."""
    hops = tuple(((fact.statement,), "") for fact in evidence)
    asked = Further(questions=(question,), answer=answer, set="recall", hops=hops)
    return evolve(turn, further=(*turn.further, asked))


def _turn_text(turn: Row) -> str:
    speaker = next((name for name in _TEXT_FIELDS if name in turn.fields), "role")
    who = turn.text(speaker)
    fields = [name for name in _TEXT_FIELDS[speaker] if name in turn.fields]
    if not fields and "tool_calls" not in turn.fields:
        raise InputError(f"{_TEXT_FIELDS[speaker][0]!r} is missing")
    if not (text := next(filter(None, (_field_text(turn, name) for name in fields)), "")):
        turn.note("Turns without text, left out")
    # Prefix a person's name, since "I" is ambiguous without it. A role is not worth keeping.
    is_name = speaker != "role" and who.casefold() not in _ROLES
    return f"{who}: {text}" if text and is_name else text


def _field_text(turn: Row, name: str) -> str:
    content = turn.get(name)
    parts, texts = content if isinstance(content, list) else [content], []
    for part in parts:
        if isinstance(part, Mapping):
            part = part.get("text", part.get("value") if part.get("type") == "text" else None)
            if part is None:
                turn.note("Parts of turns that are not text, left out")
        texts.append(part)
    # A mix of strings and objects is one line of text, split where its styling changes.
    if {type(part) for part in parts} == {str, dict}:
        texts = ["".join(text for text in texts if isinstance(text, str))]
    return "\n".join(Row({name: texts}).texts(name))


def _current_branch(row: Row) -> Iterator[Row]:
    """ChatGPT's export is a tree of every edit. The conversation is the path to `current_node`."""
    nodes, id, messages = row.get("mapping"), row.text("current_node"), list[Any]()
    nodes = dict(nodes) if isinstance(nodes, Mapping) else {}
    while isinstance(node := nodes.pop(id, None), Mapping):
        messages.append(node.get("message"))
        id = str(node.get("parent"))
    for message in Row({"message": messages[::-1]}).rows("message"):
        parts = message.row("content").get("parts")
        yield row.beside({"role": message.row("author").text("role"), "parts": parts})
