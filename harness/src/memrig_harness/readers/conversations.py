"""Chat logs, and the benchmarks that ask questions about one."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from attrs import evolve

from memrig import InputError
from memrig.readers import Fact, Further, Reader, Row

_TURNS = ("messages", "conversations", "conversation", "chat_messages", "contents", "turns")
_SPEAKERS, _TEXTS = ("role", "from", "sender", "speaker"), ("content", "value", "parts", "text")
_SESSION = re.compile(r"session_(\d+)")


class Conversation(Reader):
    """Each turn is a record, word for word. There is nothing to ask about."""

    def recognises(self, fields: frozenset[str]) -> bool:
        if fields >= {"role", "content"}:
            return True
        is_turn = fields.intersection(_SPEAKERS) and fields.intersection(_TEXTS)
        is_chat = fields.intersection(_TURNS) or fields >= {"mapping", "current_node"}
        return bool(is_turn or is_chat) and not fields & {"subject", "question", "qa"}

    def facts(self, row: Row) -> Iterator[Fact]:
        if "mapping" in row.fields:
            turns = list(_branch(row))
        else:
            turns = next((row.rows(name) for name in _TURNS if _holds_objects(row, name)), [row])
        for turn in turns:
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
    if not (speaker := next((name for name in _SPEAKERS if name in turn.fields), None)):
        raise InputError("'role' is missing")
    fields = [name for name in _TEXTS if name in turn.fields]
    if not fields and "tool_calls" not in turn.fields:
        raise InputError("'content' is missing")
    who = turn.text(speaker)
    if not (text := next(filter(None, ("\n".join(_parts(turn, name)) for name in fields)), "")):
        turn.note("Turns without text, left out")
    # A role says nothing, but without a speaker's name "I" could be anyone.
    return f"{who}: {text}" if text and speaker == "speaker" else text


def _parts(turn: Row, name: str) -> Iterator[str]:
    content = turn.get(name)
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, Mapping):
            is_text = part.get("type", "text") in ("text", "input_text", "output_text")
            part = next((part[each] for each in _TEXTS if each in part and is_text), None)
            if part is None:
                turn.note("Parts of turns that are not text, left out")
        yield from Row({name: part}).texts(name)


def _holds_objects(row: Row, name: str) -> bool:
    value = row.get(name)
    return isinstance(value, list) and all(isinstance(each, Mapping) for each in value)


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
