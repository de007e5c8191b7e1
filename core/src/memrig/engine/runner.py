"""From questions to replies, logits and traces: prompts are built and batched here."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import attrs
import torch
from torch import Tensor

from memrig.engine import decoding
from memrig.engine.chat import Chat, until
from memrig.engine.decoding import Decoded, Reply, Sampler
from memrig.engine.link import Link
from memrig.engine.path import Path
from memrig.engine.stream import Request, Stream
from memrig.engine.trace import Access, Tracer
from memrig.engine.twin import exclusive, lock_of
from memrig.errors import InputError, TooLongError
from memrig.spec.records import Example
from memrig.spec.sites import (
    LogitsSite,
    MlpSite,
    ModelState,
    PromptSite,
    ResidualSite,
    Site,
    StateSite,
)

Known = Sequence[tuple[str, ...]]
"""For each question, the ids of the records whose address is substituted for the memory's own."""
COPIED_TOKENS = 2**14
"""The most state tokens in one batch, when each row needs its own copy of the state."""


@attrs.frozen
class Runner:
    chat: Chat
    path: Path
    batch_size: int
    link: Link | None = None

    @property
    def sites(self) -> tuple[Site, ...]:
        return self.link.sites if self.link else ()

    @property
    def lock(self) -> threading.RLock:
        return lock_of(self.path.model)

    @property
    def context(self) -> int | None:
        """The model's context length, in tokens."""
        return getattr(self.path.model.config.get_text_config(), "max_position_embeddings", None)

    @exclusive
    @torch.no_grad()
    def generate(
        self,
        questions: Sequence[str],
        max_new_tokens: int,
        *,
        known: Known | None = None,
        trace: bool = False,
        sampler: Sampler | None = None,
        stop_texts: Sequence[str] | None = None,
    ) -> list[Reply]:
        """Greedy, unless a sampler is given. `stop_texts` replace the chat format's."""
        if max_new_tokens < 1:
            raise InputError(f"max_new_tokens must be at least 1, not {max_new_tokens}")
        chat = self.chat
        stops = [stop for stop in (chat.stop_texts if stop_texts is None else stop_texts) if stop]

        def ends(tokens: list[int]) -> bool:
            if tokens[-1] in chat.stops:
                return True
            answer = chat.split(tokens)[1] if stops else ""
            return any(stop in answer for stop in stops)

        runner, tracer = self.tracing(trace)
        rows = runner.rows(questions, known=known, room=max_new_tokens)
        decoded: dict[int, Decoded] = {}
        for stream in runner._streams(rows):
            decoded |= decoding.generate(self.path, stream, ends, max_new_tokens, sampler)
        return [
            self.reply(row, decoded[row.index], stops, tracer.accesses[row.index]) for row in rows
        ]

    def reply(
        self, row: Request, decoded: Decoded, stops: Sequence[str], accesses: Sequence[Access] = ()
    ) -> Reply:
        thought, answer = self.chat.split(decoded.tokens)
        return Reply(
            text=until(answer, stops).strip(),
            tokens=tuple(decoded.tokens),
            truncated=not decoded.ended,
            margin=decoded.margin,
            prompt=self.chat.tokenizer.decode(list(row.prompt)),
            accesses=tuple(accesses),
            thought=thought,
        )

    @exclusive
    @torch.no_grad()
    def logits(
        self, examples: Sequence[Example], known: Known | None = None, *, stepwise: bool = False
    ) -> list[Tensor]:
        """Each reply's teacher-forced logits, [R, V], from one pass or token by token."""
        rows = self.rows([x.question for x in examples], [x.reply for x in examples], known=known)
        logits: dict[int, Tensor] = {}
        if stepwise:
            replies = {row.index: row.reply for row in rows}
            for stream in self._streams([attrs.evolve(row, reply=()) for row in rows]):
                logits |= decoding.teacher_forced(self.path, stream, replies)
        else:
            for stream in self._streams(rows):
                parts = self.path.score(stream).split([len(row.reply) for row in stream.rows])
                logits |= {row.index: part for row, part in zip(stream.rows, parts, strict=True)}
        return [logits[row.index] for row in rows]

    @exclusive
    @torch.no_grad()
    def accesses(self, questions: Sequence[str]) -> list[tuple[Access, ...]]:
        """The accesses that each prompt causes. Nothing is generated."""
        layers = [site.layer for site in self.sites if isinstance(site, ResidualSite | MlpSite)]
        runner, tracer = self.tracing(True)
        for stream in runner._streams(runner.rows(questions)):
            if LogitsSite() in self.sites:
                self.path.score(stream)
            else:
                self.path.run_until(stream, max(layers, default=0))
        return [tuple(tracer.accesses[index]) for index in range(len(questions))]

    @torch.no_grad()
    def states(
        self, questions: Sequence[str], layer: int
    ) -> Iterator[tuple[tuple[int, ...], Tensor]]:
        """Each prompt's tokens, and their states after `layer`: a [T, D] view into its batch."""
        for stream in self._streams(self.rows(questions)):
            states, layout = self.path.run_until(stream, layer)
            for row, row_states in zip(stream.rows, layout.to_rows(states), strict=True):
                yield row.prompt, row_states[-len(row.prompt) :]

    def rows(
        self,
        questions: Sequence[str],
        replies: Sequence[str] | None = None,
        *,
        known: Known | None = None,
        room: int = 0,
    ) -> list[Request]:
        """Read the prompt and state sites, then tokenise. `room` reserves tokens for a reply."""
        if isinstance(questions, str):
            raise InputError("give a list of questions, not one string")
        ids = [None] * len(questions) if known is None else known
        rows = [
            Request(index, question, tuple(self.chat.prompt(question)), known=row_ids)
            for index, (question, row_ids) in enumerate(zip(questions, ids, strict=True))
        ]
        texts, states = (self._read_site(site, rows) for site in (PromptSite(), StateSite()))
        for index, (row, (text, key), (state, _)) in enumerate(
            zip(rows, texts, states, strict=True)
        ):
            question, follows = (text or "") + row.question, state is not None
            if text or follows:
                prompt = tuple(self.chat.prompt(question, follows=follows))
                row = attrs.evolve(row, prompt=prompt, state=state)
            if replies is not None:
                reply = self.chat.reply(question, replies[index], follows=follows)
                row = attrs.evolve(row, reply=tuple(reply))
            self._check_length(row, room)
            rows[index] = attrs.evolve(row, key=key)
        return rows

    def stream(self, rows: Sequence[Request], progress: float | None = None) -> Stream:
        return Stream(rows, self.link, self.path.model.device, progress)

    def _read_site(self, site: Site, rows: Sequence[Request]) -> list[tuple[Any, Hashable | None]]:
        """Each row's value and key."""
        if site not in self.sites:
            return [(None, None)] * len(rows)
        readings: list[tuple[Any, Hashable | None]] = []
        for stream in self._streams(rows):
            values = stream.read(site) or [None] * len(stream.rows)
            keys = stream.addresses[site].keys or [[None]] * len(stream.rows)
            readings += zip(values, (row[0] for row in keys), strict=True)
        return readings

    def _streams(self, rows: Sequence[Request]) -> Iterator[Stream]:
        groups: dict[tuple[ModelState | None, int], list[Request]] = {}
        for row in rows:
            # Padding after a state would enter recurrent layers, so batch those rows by length.
            length = len(row.tokens) if row.state and not self.path.shares_states else 0
            groups.setdefault((row.state, length), []).append(row)
        for (state, length), group in groups.items():
            size = self.batch_size
            if state and length:
                size = min(size, max(1, COPIED_TOKENS // len(state.tokens)))
            for start in range(0, len(group), size):
                yield self.stream(group[start : start + size])

    def _check_length(self, row: Request, room: int) -> None:
        state_length = len(row.state.tokens) if row.state else 0
        needed = len(row.tokens) + room + state_length
        if not self.context or needed <= self.context:
            return
        question = len(self.chat.prompt(row.question, follows=bool(state_length)))
        reply = room + len(row.tokens) - len(row.prompt)
        parts = f"{question} for the question, {reply} for its reply"
        if added := needed - question - reply:
            parts += f", {added} for what the memory puts before it"
        raise TooLongError(
            f"{row.question[:40]!r} needs {needed} tokens ({parts}), and the model's context "
            f"holds {self.context}",
            needed - self.context,
        )

    def tracing(self, wanted: bool) -> tuple[Runner, Tracer]:
        """A runner that records its accesses if `wanted`, and the tracer that receives them."""
        tracer = Tracer()
        if not wanted or self.link is None:
            return self, tracer
        return attrs.evolve(self, link=attrs.evolve(self.link, tracer=tracer)), tracer
