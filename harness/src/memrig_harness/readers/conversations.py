"""Chat logs, and the benchmarks that ask questions about one."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from attrs import evolve

from memrig import InputError
from memrig.readers import Fact, Further, Reader, Row

_FIELDS = {
    "role": ("content", "parts", "text"),
    "from": ("value", "text"),
    "sender": ("content", "text"),
    "speaker": ("content", "text"),
}
"""What a turn calls its speaker, and then its text."""
_ROLES = ("user", "human", "assistant", "gpt", "model", "bot", "system", "tool", "function")
_SESSION = re.compile(r"session_(\d+)")


class Conversation(Reader):
    """Each turn is a record, word for word. There is nothing to ask about."""

    def recognises(self, fields: frozenset[str]) -> bool:
        is_turn = any(who in fields and fields.intersection(own) for who, own in _FIELDS.items())
        others = fields & {"subject", "question"} and not fields >= {"role", "content"}
        return (is_turn and not others) or fields >= {"mapping", "current_node"}

    def facts(self, row: Row) -> Iterator[Fact]:
        for turn in _branch(row) if "mapping" in row.fields else [row]:
            if text := _said(turn):
                yield Fact(statement=text)


class Locomo(Reader):
    """LoCoMo. Each turn is a record, with its speaker and date, and `qa` holds the questions."""

    def recognises(self, fields: frozenset[str]) -> bool:
        return "qa" in fields and any(e == "conversation" or _SESSION.fullmatch(e) for e in fields)

    def facts(self, row: Row) -> Iterator[Fact]:
        talk = row.row("conversation") if "conversation" in row.fields else row
        turns: dict[str, Fact] = {}
        for _, name in sorted((int(m[1]), m[0]) for m in map(_SESSION.fullmatch, talk.fields) if m):
            date = talk.text(f"{name}_date_time", needed=False)
            for turn in talk.rows(name):
                if text := _said(turn):
                    id = turn.text("dia_id", needed=False)
                    turns[id if id and id not in turns else f"#{len(turns)}"] = _turn(text, date)
        if not turns:
            raise InputError("it has no session with a turn")
        order = {id: place for place, id in enumerate(turns)}
        for each in row.rows("qa"):
            if not (answer := each.text("answer", needed=False)):
                row.note("Questions without an answer, left out")
                continue
            ids = [
                id for id in re.split(r"[;,\s]+", " ".join(each.texts("evidence"))) if id in turns
            ]
            last = max(ids or turns, key=order.__getitem__)
            evidence = [turns[id] for id in ids]
            turns[last] = _asking(turns[last], each.text("question"), answer, evidence)
        yield from turns.values()


class LongMemEval(Reader):
    """LongMemEval. The turns of all its histories are the records of one memory."""

    def recognises(self, fields: frozenset[str]) -> bool:
        return fields >= {"haystack_sessions", "question", "answer"}

    def facts(self, row: Row) -> Iterator[Fact]:
        said = [(_said(each), each.get("has_answer")) for each in row.rows("haystack_sessions")]
        if not (turns := [_turn(text) for text, _ in said if text]):
            raise InputError("'haystack_sessions' has no turn")
        evidence = [_turn(text) for text, has_answer in said if text and has_answer]
        yield from turns[:-1]
        yield _asking(turns[-1], row.text("question"), row.text("answer"), evidence)


def _turn(text: str, date: str = "") -> Fact:
    statement = f"({date}) {text}" if date else text
    return Fact(statement=statement, key=(statement,))


def _asking(turn: Fact, question: str, answer: str, evidence: list[Fact]) -> Fact:
    """A question goes with a turn that has all its evidence behind it, so a limit keeps both."""
    hops = tuple(((each.statement,), "") for each in evidence)
    asked = Further(questions=(question,), answer=answer, set="recall", hops=hops)
    return evolve(turn, further=(*turn.further, asked))


def _said(turn: Row) -> str:
    speaker = next((name for name in _FIELDS if name in turn.fields), "role")
    who, fields = turn.text(speaker), [name for name in _FIELDS[speaker] if name in turn.fields]
    if not fields and "tool_calls" not in turn.fields:
        raise InputError(f"{_FIELDS[speaker][0]!r} is missing")
    if not (text := next(filter(None, (_text(turn, name) for name in fields)), "")):
        turn.note("Turns without text, left out")
    # A role says nothing, but without a person's name "I" could be anyone.
    is_name = speaker != "role" and who.casefold() not in _ROLES
    return f"{who}: {text}" if text and is_name else text


def _text(turn: Row, name: str) -> str:
    content = turn.get(name)
    parts, texts = content if isinstance(content, list) else [content], []
    for part in parts:
        if isinstance(part, Mapping):
            part = part.get("text", part.get("value") if part.get("type") == "text" else None)
            if part is None:
                turn.note("Parts of turns that are not text, left out")
        texts.append(part)
    # Bare strings between objects are the runs of one line, some of them styled.
    if {type(each) for each in parts} == {str, dict}:
        texts = ["".join(each for each in texts if isinstance(each, str))]
    return "\n".join(Row({name: texts}).texts(name))


def _branch(row: Row) -> Iterator[Row]:
    """ChatGPT's export is a tree of every edit. The conversation is the way to its last node."""
    nodes, id, messages = row.get("mapping"), row.text("current_node"), list[Any]()
    nodes = dict(nodes) if isinstance(nodes, Mapping) else {}
    while isinstance(node := nodes.pop(id, None), Mapping):
        messages.append(node.get("message"))
        id = str(node.get("parent"))
    for message in Row({"message": messages[::-1]}).rows("message"):
        parts = message.row("content").get("parts")
        yield row.beside({"role": message.row("author").text("role"), "parts": parts})
