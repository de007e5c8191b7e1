"""Where one row's reply stands, token by token.

    idle ──the reply opens a sentence that asks for a fact──────────┐
    waiting (the model leads up to the value) ──a value is due──> spelling ──> closing or idle

A prompt that wants only the value starts at spelling. A reply that leaves the spelling is let go.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from attrs import evolve, frozen

from memrig import ABSTENTION, Chat, Query, Register, View, as_list, as_sentence, names
from memrig_addressed.addressing import Addresser, Key, Plan, Prompt, Style
from memrig_addressed.bounds import Bound

PATIENCE, SENTENCE_TOKENS = 40, 48
_STOPS = (".", "!", "?", "。")
_BREAK = re.compile(r"(?<=[.?!])(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.) |(?<=。)|\n")


@frozen
class Turn:
    keys: tuple[Key, ...] = ()
    """What is being served."""
    fresh: bool = False
    """True at the token where they were formed."""
    waiting: bool = False
    spelling: tuple[int, ...] = ()
    """The next token, and those after it."""
    style: Style | None = None
    """What is to happen at the end of the present sentence: the reply stops, or must go on."""
    goes_on: bool = False
    """True at the token where it may not stop."""
    bound: Bound | None = None


IDLE = Turn()


class _Heard(NamedTuple):
    asked: Prompt
    reply_start: int | None
    lead: tuple[int, ...]
    """What ends a thinking trace that the prompt has opened."""


@frozen
class Speaker:
    chat: Chat
    addresser: Addresser

    def openings(
        self, prompts: Sequence[Sequence[int]], known: Sequence[Plan | None] | None = None
    ) -> list[Turn]:
        """At each prompt's last token. With `known`, the plans are given."""
        heard = [self._heard(prompt) for prompt in prompts]
        plans = known or self.addresser.of_prompts([each.asked for each in heard])
        return [
            self._opening(prompt, own, plan) if plan else IDLE
            for prompt, own, plan in zip(prompts, heard, plans, strict=True)
        ]

    def _heard(self, prompt: Sequence[int]) -> _Heard:
        text, _, start, lead = self.chat.last_turn(prompt)
        if start and not self.chat.templated and "\n" in self._text(prompt[start:]):
            text, start = self._text(prompt[start:]), None  # the text has run on past that reply
        return _Heard(Prompt(text if start else _ending(text), start == len(prompt)), start, lead)

    def _opening(self, prompt: Sequence[int], heard: _Heard, plan: Plan) -> Turn:
        turn, held = Turn(plan.keys, fresh=True), self.read(plan.keys[-1]).assertion
        start, text = heard.reply_start, heard.asked.text
        if start != len(prompt):  # a running text, or a reply that was begun for the model
            if self._has_value(self._text(prompt[start:]) if start else text, plan.keys):
                return IDLE
            if held and self._text(prompt[-1:]).endswith((*_STOPS, "\n")):
                return self._spelt(turn, prompt, self._quoted(plan.keys))
            if start:
                return evolve(turn, waiting=True) if plan.sure else IDLE
            return self._spelt(turn, prompt) if plan.sure and plan.due else IDLE
        in_own_words = plan.sure and plan.style is not Style.BRIEF
        if held and in_own_words and not heard.lead:
            return evolve(turn, waiting=True, style=plan.style)
        said = self._value(plan.keys) if plan.sure and not in_own_words else self._quoted(plan.keys)
        tokens = *heard.lead, *self.chat.reply("", self._one_line(as_sentence(said)))[:-1]
        if held and plan.style is Style.MORE:
            return evolve(turn, spelling=tokens, style=Style.MORE)
        return evolve(turn, spelling=(*tokens, self.chat.end))

    def following(self, turn: Turn, reply: Sequence[int], *, due: bool) -> Turn:
        """After the reply's latest token. `due` is the reader's sense that a value comes next."""
        if len(turn.spelling) > 1 and reply[-1] == turn.spelling[0]:
            return Turn(turn.keys, spelling=turn.spelling[1:], style=turn.style)
        if turn.waiting:
            turn = Turn(turn.keys, style=turn.style)
            if due:
                return self._spelt(turn, reply, self._due(turn.keys, reply))
            if len(reply) >= PATIENCE or self._has_ended(reply, turn.keys):
                return self._spelt(turn, reply, self._quoted(turn.keys))
            return evolve(turn, waiting=True)
        bound = self._bound(turn, reply)
        stopped = bound is Bound.FIGURE and self._text(reply[-1:]).endswith(".")
        if turn.style and (stopped or self._has_ended(reply, ())):
            more = turn.style is Style.MORE
            return Turn(goes_on=True, bound=bound) if more else Turn(spelling=(self.chat.end,))
        idle = Turn(style=turn.style, bound=bound) if turn.style or bound else IDLE
        if due and not (turn.spelling or bound) and self.addresser.settings.in_reply:
            plan = self.addresser.of_opening(self._sentence(reply))
            held = plan and self.read(plan.keys[-1]).assertion
            if plan and held and not self._has_value(self._sentence(reply), plan.keys):
                return self._spelt(evolve(idle, keys=plan.keys, fresh=True), reply)
        return idle

    def read(self, key: Key) -> Register:
        return self.addresser.fact_index.read(key.place, key.view)

    def _bound(self, turn: Turn, reply: Sequence[int]) -> Bound | None:
        spelt = turn.spelling == (reply[-1],) and reply[-1] != self.chat.end
        if not (spelt or turn.bound is Bound.VALUE):
            return None
        if re.search(r"\d[.,:]$", tail := self._text(reply[-4:])):
            return Bound.FIGURE
        return Bound.VALUE if spelt and not tail.endswith(_STOPS) else None

    def _value(self, keys: Sequence[Key]) -> str:
        held = self.read(keys[-1]).assertion
        return as_list(each.value for each in held.all) if held else ABSTENTION

    def _due(self, keys: Sequence[Key], reply: Sequence[int]) -> str:
        """The value, unless the model has led up to another, such as the first hop's."""
        plan = self.addresser.of_opening(self._sentence(reply))
        if plan is None or plan.keys[-1].place == keys[-1].place:
            return self._value(keys)
        return f"{as_sentence(self._value(plan.keys))} {self._quoted(keys[-1:])}"

    def _quoted(self, keys: Sequence[Key]) -> str:
        """The records' own statements, which say what they are about."""
        journal, lines = self.addresser.fact_index.journal, []
        for key in keys:
            if (held := self.read(key).assertion) is None:
                return ABSTENTION
            for each in held.all:
                said = journal[each.record].statement
                lines.append(
                    said if names(said, each.value) else as_sentence(f"{key.label}: {each.value}")
                )
        return "Formerly: " * (keys[-1].view is View.PREVIOUS) + " ".join(lines)

    def _one_line(self, text: str) -> str:
        """Without a chat format, a blank line would end the reply."""
        return text if self.chat.templated else re.sub(r"\s+", " ", text)

    def _spelt(self, turn: Turn, before: Sequence[int], text: str | None = None) -> Turn:
        space = "" if self._text(before[-1:]).endswith(tuple(' \n("“*')) else " "
        text = self._one_line(space + (text or self._value(turn.keys)))
        return evolve(turn, spelling=tuple(self.chat.continuation(text)))

    def _has_value(self, text: str, keys: Sequence[Key]) -> bool:
        """The Paris of Paris Hilton does not count."""
        return names(
            text.replace(self.addresser.fact_index.subject(keys[0].place), ""), self._value(keys)
        )

    def _has_ended(self, reply: Sequence[int], keys: Sequence[Key]) -> bool:
        """A full stop that is part of a subject's name, or may be of a number, ends nothing."""
        last = "".join(self._text(reply[-4:]).split()[-1:])
        subjects = (self.addresser.fact_index.subject(key.place).split() for key in keys)
        inside = re.search(r"\d\.$", last) or any(last in each for each in subjects)
        return last.endswith(_STOPS) and not inside

    def _sentence(self, reply: Sequence[int]) -> str:
        text = self._text(reply[-SENTENCE_TOKENS:])
        return _BREAK.split(text)[-1]

    def _text(self, tokens: Sequence[int]) -> str:
        return str(self.chat.tokenizer.decode(list(tokens), clean_up_tokenization_spaces=False))


def exchanges(query: Query) -> list[tuple[list[int], list[int]]]:
    """Each row's prompt, and its reply so far."""
    width = query.tokens.shape[1]
    starts, stops = (width - query.token_mask.sum(1)).tolist(), (width - query.step[:, -1]).tolist()
    rows = zip(query.tokens.tolist(), starts, stops, strict=True)
    return [(row[start:stop], row[stop:]) for row, start, stop in rows]


def _ending(text: str) -> str:
    """A running text's last sentence. A label such as "Answer:" goes with the one before it."""
    sentences = [each for each in _BREAK.split(text) if each.strip()]
    labelled = bool(sentences) and len(sentences[-1].split()) < 3
    return " ".join(sentences[-1 - labelled :])
