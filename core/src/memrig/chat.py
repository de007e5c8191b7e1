"""Turning questions and replies into tokens, the same way for training and for scoring."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import jinja2
from tokenizers.decoders import DecodeStream

from memrig.errors import InputError, brief

# Stand-ins for the turns' text, so that the template is rendered once and never sees a user's.
_FIRST, _REPLY, _SECOND = "\ue000", "\ue001", "\ue002"


def common_length(first: Sequence[object], second: Sequence[object]) -> int:
    """The length of the prefix that both have."""
    limit = min(len(first), len(second))
    return next((index for index in range(limit) if first[index] != second[index]), limit)


class Chat:
    """A model's chat template, or `Question: … Answer: …` lines where it has none."""

    def __init__(
        self, tokenizer: Any, end_tokens: Iterable[int] = (), *, thinks: bool = False
    ) -> None:
        self.tokenizer, self.thinks = tokenizer, thinks
        self.templated = bool(tokenizer.chat_template)
        if self.templated:
            self._head, _, self._tail = self._render(_FIRST).partition(_FIRST)
            dialogue = self._render(_FIRST, _REPLY, _SECOND)
            self._between = dialogue.partition(_REPLY)[2].partition(_SECOND)[0]
        else:
            self._head, self._tail, self._between = "Question: ", "\nAnswer:", "\nQuestion: "
        self._controls = {
            index: token.content
            for index, token in tokenizer.added_tokens_decoder.items()
            if token.special or (token.content.strip() and token.content in self._template())
        }
        closing = self._plain(self._between.lstrip())[0]
        self.end: int = closing if closing in self._controls else tokenizer.eos_token_id
        """The token that ends a trained reply."""
        if self.end is None:
            raise InputError("the model's tokenizer has no end-of-text token, so no reply can end")
        self._ends = {self.end, tokenizer.eos_token_id, *end_tokens} - {None}
        self.stops = frozenset(self._ends | (set() if self.templated else self._line_ends()))
        """The tokens that end a generated reply."""

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 of the vocabulary and the template."""
        parts = self._template(), sorted(self.tokenizer.get_vocab().items())
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    @cached_property
    def thinking(self) -> "Chat | None":
        """The same format in the model's thinking mode, if its template has one."""
        other = Chat(self.tokenizer, self._ends, thinks=True)
        return other if other._frame != self._frame else None

    def prompt(self, question: str, *, follows: bool = False) -> list[int]:
        """The tokens up to the reply. `follows` continues from an earlier reply's last word."""
        return self._encode(question, None, follows)

    def reply(self, question: str, reply: str, *, follows: bool = False) -> list[int]:
        """The tokens that follow `prompt(question)`, through `end`."""
        prompt = self.prompt(question, follows=follows)
        whole = self._encode(question, reply, follows)
        if whole[: len(prompt)] == prompt:
            return [*whole[len(prompt) :], self.end]
        # A token spans the boundary, which generation can never produce.
        return [*self.literal(reply if self.templated else f" {reply}"), self.end]

    def literal(self, text: str) -> list[int]:
        """Tokens that spell the text, and hold no control token that it happens to name."""
        tokens = self._plain(text)
        if len(text) < 2 or self._controls.keys().isdisjoint(tokens):
            return tokens
        return self.literal(text[: len(text) // 2]) + self.literal(text[len(text) // 2 :])

    def text(self, reply: Sequence[int]) -> str:
        tokens = [token for token in reply if token not in self._ends]
        text: str = self.tokenizer.decode(tokens, clean_up_tokenization_spaces=False)
        return (text if self.templated else text.partition("\n")[0]).strip()

    def question(self, prompt: Sequence[int]) -> tuple[str, list[int]]:
        """The user's text in a prompt, and for each character the index of its last token."""
        start, closing = max(chat._framing(prompt) for chat in (self, self.thinking) if chat)
        stream, backend = DecodeStream(skip_special_tokens=False), self.tokenizer.backend_tokenizer
        # A token that ends inside a character gives no text yet.
        pieces = {
            index: stream.step(backend, prompt[index]) or ""
            for index in range(start, len(prompt) - closing)
        }
        return "".join(pieces.values()), [index for index, piece in pieces.items() for _ in piece]

    def reply_start(self, tokens: Sequence[int]) -> int | None:
        """Where the last reply begins, if the tokens hold the format's opening of one."""
        tail = self._before_reply
        ends = range(len(tokens), len(tail) - 1, -1)
        return next((end for end in ends if list(tokens[end - len(tail) : end]) == tail), None)

    def last_turn(self, prompt: Sequence[int]) -> range:
        """Which tokens the user's last turn is. Text in no known format is all one turn."""
        start, closing = max(chat._framing(prompt) for chat in (self, self.thinking) if chat)
        stop, turn = len(prompt) - closing, self._before_turn
        ends = range(stop, start + len(turn) - 1, -1)
        later = (end for end in ends if list(prompt[end - len(turn) : end]) == turn)
        return range(next(later, start), stop)

    def _framing(self, prompt: Sequence[int]) -> tuple[int, int]:
        """How many of a prompt's first tokens, and of its last, are the template's."""
        start = common_length(self._frame, prompt)
        return start, common_length(self._frame[start:][::-1], prompt[start:][::-1])

    @cached_property
    def _frame(self) -> list[int]:
        return self.prompt("")

    @cached_property
    def _before_reply(self) -> list[int]:
        return self._plain(self._tail)

    @cached_property
    def _before_turn(self) -> list[int]:
        return self._plain(self._between.rstrip(" "))

    def _encode(self, question: str, reply: str | None, follows: bool) -> list[int]:
        head = self._between if follows else self._head
        text = head + question + self._tail
        theirs = [range(len(head), len(head) + len(question))]
        if reply is not None:
            start, text = len(text), text + (reply if self.templated else f" {reply}")
            theirs.append(range(start, len(text)))
        encoded = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        tokens = [] if self.templated or follows else self._opening()
        for token, (start, end) in zip(encoded.input_ids, encoded.offset_mapping, strict=True):
            # The middle, because some control tokens swallow the spaces around them.
            typed = token in self._controls and any((start + end) // 2 in span for span in theirs)
            tokens += self.literal(text[start:end]) if typed else [token]
        return tokens

    def _plain(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def _opening(self) -> list[int]:
        """The beginning-of-text token, if this tokenizer adds one."""
        bos = self.tokenizer.bos_token_id
        return [bos] if self.tokenizer.encode("a")[0] == bos else []

    def _line_ends(self) -> set[int]:
        pieces = self.tokenizer.batch_decode([[index] for index in range(len(self.tokenizer))])
        return {index for index, piece in enumerate(pieces) if "\n" in piece}

    def _template(self) -> str:
        return str(self.tokenizer.chat_template or "")

    def _render(self, *turns: str) -> str:
        messages = [
            {"role": "assistant" if index % 2 else "user", "content": turn}
            for index, turn in enumerate(turns)
        ]
        try:
            text: str = self.tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, enable_thinking=self.thinks
            )
        except jinja2.TemplateError as error:
            raise InputError(f"the model's chat template fails: {brief(error)}") from error
        if any(text.count(turn) != 1 for turn in turns):
            raise InputError("the model's chat template must show each turn exactly once")
        return text
