"""The state machine that tracks one row's reply, token by token.

    idle ──the reply starts a sentence that calls for a fact────────┐
    waiting (the model leads up to the value) ──a value is due──> forcing ──> closing or idle

A prompt that wants only the value starts at forcing. Forcing stops if the reply departs from the
forced tokens.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from attrs import evolve, frozen

from memrig import ABSTENTION, Chat, Query, Register, View, as_list, as_sentence, names
from memrig_addressed.addressing import Addresser, Key, Plan, Prompt, Style
from memrig_addressed.boundaries import Boundary

MAX_WAIT_TOKENS, SENTENCE_TOKENS = 40, 48
_STOPS = (".", "!", "?", "。")
_BREAK = re.compile(r"(?<=[.?!])(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.) |(?<=。)|\n")


@frozen
class ReplyState:
    keys: tuple[Key, ...] = ()
    """The keys that are being read."""
    fresh: bool = False
    """True at the token where the keys were formed."""
    waiting: bool = False
    forced: tuple[int, ...] = ()
    """The tokens still to be forced, the next one first."""
    style: Style | None = None
    """Whether the reply stops or must continue at the end of the current sentence."""
    goes_on: bool = False
    """True at a token where the reply may not stop."""
    boundary: Boundary | None = None


IDLE = ReplyState()


class _ParsedPrompt(NamedTuple):
    asked: Prompt
    reply_start: int | None
    lead: tuple[int, ...]
    """The tokens that close a thinking trace that the prompt has opened."""


@frozen
class ReplyController:
    chat: Chat
    addresser: Addresser

    def initial_states(
        self, prompts: Sequence[Sequence[int]], known: Sequence[Plan | None] | None = None
    ) -> list[ReplyState]:
        """The state at each prompt's last token. `known` supplies the plans, if given."""
        parsed = [self._parse(prompt) for prompt in prompts]
        plans = known or self.addresser.of_prompts([p.asked for p in parsed])
        return [
            self._initial_state(prompt, parsed_prompt, plan) if plan else IDLE
            for prompt, parsed_prompt, plan in zip(prompts, parsed, plans, strict=True)
        ]

    def _parse(self, prompt: Sequence[int]) -> _ParsedPrompt:
        text, _, start, lead = self.chat.last_turn(prompt)
        if start and not self.chat.templated and "\n" in self._text(prompt[start:]):
            text, start = self._text(prompt[start:]), None  # the text has run on past that reply
        return _ParsedPrompt(
            Prompt(text if start else _last_sentence(text), start == len(prompt)), start, lead
        )

    def _initial_state(
        self, prompt: Sequence[int], parsed: _ParsedPrompt, plan: Plan
    ) -> ReplyState:
        state, stored = ReplyState(plan.keys, fresh=True), self.read(plan.keys[-1]).assertion
        start, text = parsed.reply_start, parsed.asked.text
        if start != len(prompt):  # plain text to continue, or a prefilled reply
            if self._has_value(self._text(prompt[start:]) if start else text, plan.keys):
                return IDLE
            if stored and self._text(prompt[-1:]).endswith((*_STOPS, "\n")):
                return self._force(state, prompt, self._quoted(plan.keys))
            if start:
                return evolve(state, waiting=True) if plan.sure else IDLE
            return self._force(state, prompt) if plan.sure and plan.due else IDLE
        in_own_words = plan.sure and plan.style is not Style.BRIEF
        if stored and in_own_words and not parsed.lead:
            return evolve(state, waiting=True, style=plan.style)
        answer = (
            self._value(plan.keys) if plan.sure and not in_own_words else self._quoted(plan.keys)
        )
        tokens = *parsed.lead, *self.chat.reply("", self._one_line(as_sentence(answer)))[:-1]
        if stored and plan.style is Style.MORE:
            return evolve(state, forced=tokens, style=Style.MORE)
        return evolve(state, forced=(*tokens, self.chat.end))

    def next_state(self, state: ReplyState, reply: Sequence[int], *, due: bool) -> ReplyState:
        """The state after the reply's latest token. `due`: the probe predicts a value next."""
        if len(state.forced) > 1 and reply[-1] == state.forced[0]:
            return ReplyState(state.keys, forced=state.forced[1:], style=state.style)
        if state.waiting:
            state = ReplyState(state.keys, style=state.style)
            if due:
                return self._force(state, reply, self._due_text(state.keys, reply))
            if len(reply) >= MAX_WAIT_TOKENS or self._has_ended(reply, state.keys):
                return self._force(state, reply, self._quoted(state.keys))
            return evolve(state, waiting=True)
        boundary = self._boundary(state, reply)
        stopped = boundary is Boundary.FIGURE and self._text(reply[-1:]).endswith(".")
        if state.style and (stopped or self._has_ended(reply, ())):
            more = state.style is Style.MORE
            return (
                ReplyState(goes_on=True, boundary=boundary)
                if more
                else ReplyState(forced=(self.chat.end,))
            )
        idle = ReplyState(style=state.style, boundary=boundary) if state.style or boundary else IDLE
        if due and not (state.forced or boundary) and self.addresser.settings.in_reply:
            plan = self.addresser.of_opening(self._current_sentence(reply))
            stored = plan and self.read(plan.keys[-1]).assertion
            if plan and stored and not self._has_value(self._current_sentence(reply), plan.keys):
                return self._force(evolve(idle, keys=plan.keys, fresh=True), reply)
        return idle

    def read(self, key: Key) -> Register:
        return self.addresser.fact_index.read(key.place, key.view)

    def _boundary(self, state: ReplyState, reply: Sequence[int]) -> Boundary | None:
        value_ended = state.forced == (reply[-1],) and reply[-1] != self.chat.end
        if not (value_ended or state.boundary is Boundary.VALUE):
            return None
        if re.search(r"\d[.,:]$", tail := self._text(reply[-4:])):
            return Boundary.FIGURE
        return Boundary.VALUE if value_ended and not tail.endswith(_STOPS) else None

    def _value(self, keys: Sequence[Key]) -> str:
        stored = self.read(keys[-1]).assertion
        return as_list(member.value for member in stored.all) if stored else ABSTENTION

    def _due_text(self, keys: Sequence[Key], reply: Sequence[int]) -> str:
        """The value, unless the model has led up to another, such as the first hop's."""
        plan = self.addresser.of_opening(self._current_sentence(reply))
        if plan is None or plan.keys[-1].place == keys[-1].place:
            return self._value(keys)
        return f"{as_sentence(self._value(plan.keys))} {self._quoted(keys[-1:])}"

    def _quoted(self, keys: Sequence[Key]) -> str:
        """The records' full statements. Unlike a bare value, they say what they are about."""
        journal, lines = self.addresser.fact_index.journal, []
        for key in keys:
            if (stored := self.read(key).assertion) is None:
                return ABSTENTION
            for member in stored.all:
                statement = journal[member.record].statement
                if not names(statement, member.value):
                    statement = as_sentence(f"{key.label}: {member.value}")
                lines.append(statement)
        prefix = "Formerly: " if keys[-1].view is View.PREVIOUS else ""
        return prefix + " ".join(lines)

    def _one_line(self, text: str) -> str:
        """Without a chat format, a blank line would end the reply."""
        return text if self.chat.templated else re.sub(r"\s+", " ", text)

    def _force(
        self, state: ReplyState, before: Sequence[int], text: str | None = None
    ) -> ReplyState:
        space = "" if self._text(before[-1:]).endswith(tuple(' \n("“*')) else " "
        text = self._one_line(space + (text or self._value(state.keys)))
        return evolve(state, forced=tuple(self.chat.continuation(text)))

    def _has_value(self, text: str, keys: Sequence[Key]) -> bool:
        """Whether the value appears outside the subject: "Paris" in "Paris Hilton" does not."""
        return names(
            text.replace(self.addresser.fact_index.subject(keys[0].place), ""), self._value(keys)
        )

    def _has_ended(self, reply: Sequence[int], keys: Sequence[Key]) -> bool:
        """A full stop in a subject's name, or after a digit, does not end a sentence."""
        last = "".join(self._text(reply[-4:]).split()[-1:])
        subjects = (self.addresser.fact_index.subject(key.place).split() for key in keys)
        inside = re.search(r"\d\.$", last) or any(last in subject for subject in subjects)
        return last.endswith(_STOPS) and not inside

    def _current_sentence(self, reply: Sequence[int]) -> str:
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


def _last_sentence(text: str) -> str:
    """A plain text's last sentence. A label such as "Answer:" is joined to the one before it."""
    sentences = [part for part in _BREAK.split(text) if part.strip()]
    labelled = bool(sentences) and len(sentences[-1].split()) < 3
    return " ".join(sentences[-1 - labelled :])
