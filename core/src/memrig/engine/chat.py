"""Turning questions and replies into tokens, the same way for training and for scoring."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from attrs import evolve
from tokenizers.decoders import DecodeStream

from memrig.engine.template import DATE, RAW, common_length, common_start, frames
from memrig.errors import InputError
from memrig.spec.records import Example
from memrig.spec.tokens import Tokens

_PLAIN_STOPS = ("\n\n", "\nQuestion:", "\nAnswer:")
# When a prompt is searched as text, each control token becomes one private-use character, so that
# a user's text is never mistaken for the template.
_CONTROL, _START = re.compile("[\U00100000-\U0010fffd]"), "\U00100000"


class UserTurn(NamedTuple):
    text: str
    tokens: list[int]
    """For each character, the index of its last token."""
    reply_start: int | None
    """The index of the reply's first token. None if the template's reply prefix is missing."""
    lead: tuple[int, ...]
    """The tokens that a reply must begin with to skip the thinking trace and answer directly."""


class Chat:
    """A model's chat template, or `Question: … Answer: …` lines where it has none.

    Args:
        tokenizer: The model's fast tokenizer.
        end_tokens: More token ids that end a reply, besides the template's and end-of-text.
        thinks: Use the template's thinking mode, if it has one.
        raw: Continue each prompt as plain text, with no template and no labels.

    Example:
        >>> chat = Chat(tokenizer)  # a mechanism uses `host.chat`
        >>> chat.question(chat.prompt("Why?"))[0]
        'Why?'
        >>> chat.text(chat.reply("Why?", "Because."))
        'Because.'
    """

    def __init__(
        self,
        tokenizer: Any,
        end_tokens: Iterable[int] = (),
        *,
        thinks: bool = False,
        raw: bool = False,
    ) -> None:
        self.tokenizer, self.thinks, self.raw = tokenizer, thinks, raw
        self.templated = bool(tokenizer.chat_template) and not raw
        direct, self._thinking = (RAW, None) if raw else frames(tokenizer)
        self.frame = frame = (thinks and self._thinking) or direct
        self.date = DATE.date().isoformat() if frame.dated else None
        """The date that the template prints, if any."""
        self._controls = {
            index: chr(ord(_START) + 1 + index % 0xFFF0)
            for index, token in tokenizer.added_tokens_decoder.items()
            if token.special or (token.content.strip() and token.content in self._template())
        }
        openers = (self._tokenise(text.lstrip())[:1] for text in (frame.closing, frame.between))
        closers = [token for first in openers for token in first if token in self._controls]
        self.end: int = closers[0] if closers else tokenizer.eos_token_id
        """The token that ends a trained reply."""
        if self.end is None:
            raise InputError("the model's tokenizer has no end-of-text token, so no reply can end")
        self._ends = {*closers, tokenizer.eos_token_id, *end_tokens} - {None}
        self.stops = frozenset(self._ends - set(self._tokenise(frame.trace_span) if thinks else ()))
        """The tokens that end a generated reply, except any that only ends the thinking trace."""
        self.stop_texts = () if self.templated else _PLAIN_STOPS
        """The texts that end a generated reply."""

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 of the vocabulary and the template."""
        parts = None if self.raw else self._template(), sorted(self.tokenizer.get_vocab().items())
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    @cached_property
    def thinking(self) -> "Chat | None":
        """The same format in the model's thinking mode, if its template has one."""
        if self.thinks or self._thinking is None:
            return None
        return Chat(self.tokenizer, self._ends, thinks=True)

    def reframed(self, **parts: Any) -> "Chat":
        """A copy with these frame parts replaced and no stop texts, for preformatted text."""
        other = Chat(self.tokenizer, self._ends, raw=self.raw)
        other.frame, other.stop_texts = evolve(self.frame, **parts), ()
        return other

    def prompt(self, question: str, *, follows: bool = False) -> list[int]:
        """The tokens up to the reply. With `follows`, as a turn after an earlier reply."""
        # An empty raw prompt would leave no token to predict the first from.
        return self._encode(question, None, follows) or [self.end]

    def reply(self, question: str, reply: str, *, follows: bool = False) -> list[int]:
        """The tokens that follow `prompt(question)`, through `end`."""
        if self.stop_texts:  # a blank line would end it
            reply = re.sub(r"\n\s*\n", "\n", reply)
        prompt = self.prompt(question, follows=follows)
        whole = self._encode(question, reply, follows)
        if whole[: len(prompt)] == prompt:
            return [*whole[len(prompt) :], self.end]
        # A token spans the boundary, which generation can never produce.
        space = "" if self.frame.in_trace else self.frame.lead
        return [*self._lead, *self.continuation(space + reply), self.end]

    def tokens(self, text: Example | str | Tokens) -> Tokens:
        """An example, which starts at its question. A string is plain text, outside any format."""
        if isinstance(text, Tokens):
            return text
        if isinstance(text, str):
            first, *rest = [*self._bos(), *self.literal(text)] or [self.end]
            return Tokens((first,), (*rest, self.end))
        prompt, reply = self.prompt(text.question), self.reply(text.question, text.reply)
        return Tokens(tuple(prompt), tuple(reply), self.span(prompt).start)

    def span(self, prompt: Sequence[int], phrase: str | None = None) -> range:
        """The positions of the user's last turn, or of the last place where it has this phrase.

        A phrase is matched in any case, as whole words if possible. Without a match the range is
        empty. An empty turn gives the prompt's last token.
        """
        text, token_at = self.question(prompt)
        if phrase is None:
            ends = token_at or [len(prompt) - 1]
            return range(ends[0], ends[-1] + 1)
        pattern = r"\s+".join(map(re.escape, phrase.split()))
        for wanted in (rf"(?<!\w){pattern}(?!\w)", pattern):
            if pattern and (matches := [*re.finditer(wanted, text, re.IGNORECASE)]):
                return range(token_at[matches[-1].start()], token_at[matches[-1].end() - 1] + 1)
        return range(0)

    def inserted(self, text: str, prompt: Sequence[int]) -> list[int]:
        """Any conversation's tokens, with a text directly before the user's last turn."""
        question, first = self.question(prompt)[0], self.span(prompt).start
        while first < len(prompt) and prompt[first] == self.tokenizer.bos_token_id:
            first += 1  # plain text has no turn, and is all question
        old, new = self.prompt(question), self.prompt(text + question)
        opening = self.span(old).start
        start = min(opening, common_length(old, new))
        same = common_length(old[start:][::-1], new[start:][::-1])
        place, replaced = first - opening + start, old[start : len(old) - same]
        # A token may span the turn's start, so that the two texts must be tokenised together.
        if place >= 0 and list(prompt[place : place + len(replaced)]) == replaced:
            return [
                *prompt[:place],
                *new[start : len(new) - same],
                *prompt[place + len(replaced) :],
            ]
        return [*prompt[:first], *self.literal(text), *prompt[first:]]

    def literal(self, text: str) -> list[int]:
        """Tokenise as plain text, even where the text contains a control token's name."""
        tokens = self._tokenise(text)
        if len(text) < 2 or self._controls.keys().isdisjoint(tokens):
            return tokens
        return self.literal(text[: len(text) // 2]) + self.continuation(text[len(text) // 2 :])

    def continuation(self, text: str) -> list[int]:
        """As `literal`, without the space that some vocabularies put before a text's start."""
        for before in ("a", "\n"):
            lead, tokens = self._tokenise(before), self._tokenise(before + text)
            if tokens[: len(lead)] == lead and self._controls.keys().isdisjoint(tokens):
                return tokens[len(lead) :]
        return self.literal(text)

    def decode(self, reply: Sequence[int]) -> str:
        """A reply's full text, including any thinking trace."""
        tokens = [token for token in reply if token not in self.stops]
        # Decode after the prompt's last token, since a decoder may strip a leading space.
        last = self._sample_prompt[-1]
        before, text = (
            str(self.tokenizer.decode([last, *ids], clean_up_tokenization_spaces=False))
            for ids in ([], tokens)
        )
        return text.removeprefix(before)

    def split(self, reply: Sequence[int]) -> tuple[str, str]:
        """A reply's thinking trace and its answer. A trace that never ends leaves no answer."""
        text, frame = self.decode(reply), self.frame
        if frame.in_trace or (frame.trace_start and text.lstrip().startswith(frame.trace_start)):
            thought, _, answer = text.partition(frame.trace_end)
            return thought.strip().removeprefix(frame.trace_start).strip(), answer.lstrip()
        return "", text

    def text(self, reply: Sequence[int]) -> str:
        """A reply's answer, without the thinking trace and cut at the first stop text."""
        return until(self.split(reply)[1], self.stop_texts).strip()

    def question(self, prompt: Sequence[int]) -> tuple[str, list[int]]:
        """The user's last turn, and for each of its characters the index of its last token."""
        return self.last_turn(prompt)[:2]

    def last_turn(self, tokens: Sequence[int]) -> UserTurn:
        """The user's last turn in any conversation. Text in no known format is all one turn."""
        has_preamble = list(tokens[: self._preamble]) == self._sample_prompt[: self._preamble]
        skipped = self._preamble if has_preamble else 0
        text, token_at = self._as_text(tokens, skipped)
        tails = ((text.rfind(tail), tail) for tail in self._tails)
        matches = [(place + len(tail), len(tail), tail) for place, tail in tails if place >= 0]
        end, width, tail = max(matches, default=(len(text), 0, ""))
        places = ((text.rfind(head, 0, end - width), len(head)) for head in self._openings)
        start = max((place + length for place, length in places if place >= 0), default=1)
        question = _CONTROL.sub(" ", text[start : end - width])
        reply_start = token_at[end - 1] + 1 if matches else None
        return UserTurn(
            question, token_at[start : end - width], reply_start, self._tails.get(tail, ())
        )

    def _as_text(self, tokens: Sequence[int], skipped: int = 0) -> tuple[str, list[int]]:
        """The text and each character's token index. Tokens can span a template part's edge."""
        stream, backend = DecodeStream(skip_special_tokens=False), self.tokenizer.backend_tokenizer
        pieces, token_at = [_START], [skipped]
        for index in range(skipped, len(tokens)):
            piece = stream.step(backend, tokens[index]) or ""  # None inside a multi-byte character
            pieces.append(self._controls.get(tokens[index], piece))
            token_at += [index] * len(pieces[-1])
        return "".join(pieces), token_at

    @cached_property
    def _sample_prompt(self) -> list[int]:
        return self.prompt("a")

    @cached_property
    def _preamble(self) -> int:
        """How many tokens come before the control token that opens the first turn."""
        head = self._sample_prompt[: common_length(self._sample_prompt, self.prompt("b"))]
        return max((n for n, token in enumerate(head) if token in self._controls), default=0)

    @cached_property
    def _tails(self) -> dict[str, tuple[int, ...]]:
        """Each possible ending of a prompt, with the tokens that its reply must begin with."""
        endings: list[tuple[str, tuple[int, ...]]]
        endings = [(self.frame.usual_tail, ())] if self.templated else []
        endings += [(chat.frame.tail, chat._lead) for chat in (self, self.thinking) if chat]
        return {
            _common_end(*(self._as_text(self._tokenise(c + tail))[0] for c in "ab")): lead
            for tail, lead in endings
        }

    @cached_property
    def _openings(self) -> list[str]:
        """The text before a first user turn and before a later one, from the last control token."""
        before = (
            common_start(*(self._as_text(self.prompt(c, follows=follows))[0] for c in "ab"))
            for follows in (False, True)
        )
        first, later = (text[[*_CONTROL.finditer(text)][-1].start() :] for text in before)
        # After a caller's own system prompt, only the common suffix of the two appears.
        shared = [_common_end(first, later)] if self.templated else []
        return [text for text in (first, later.removeprefix(_START), *shared) if text.strip()]

    @cached_property
    def _lead(self) -> tuple[int, ...]:
        return tuple(self._tokenise(self.frame.lead)) if self.frame.in_trace else ()

    def _encode(self, question: str, reply: str | None, follows: bool) -> list[int]:
        frame = self.frame
        head = frame.between if follows else frame.head
        question = question.strip() if frame.trims else question
        text = head + question + frame.tail
        user_spans = [range(len(head), len(head) + len(question))]
        if reply is not None:
            text += frame.lead + reply
            user_spans.append(range(len(text) - len(reply), len(text)))
        encoded = self.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        tokens = [] if self.templated or follows else self._bos()
        for token, (start, end) in zip(encoded.input_ids, encoded.offset_mapping, strict=True):
            # Test the midpoint, because some control tokens swallow the spaces around them.
            typed = token in self._controls and any((start + end) // 2 in s for s in user_spans)
            tokens += self.literal(text[start:end]) if typed else [token]
        return tokens

    def _tokenise(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def _bos(self) -> list[int]:
        """The beginning-of-text token, if this tokenizer adds one."""
        bos = self.tokenizer.bos_token_id
        return [bos] if self.tokenizer.encode("a")[0] == bos else []

    def _template(self) -> str:
        return str(self.tokenizer.chat_template or "")


def _common_end(first: str, second: str) -> str:
    return common_start(first[::-1], second[::-1])[::-1]


def until(text: str, stops: Iterable[str]) -> str:
    """The text before the first stop string."""
    places = (text.find(stop) for stop in stops if stop)
    return text[: min((place for place in places if place >= 0), default=len(text))]
