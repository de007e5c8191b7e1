"""From questions to replies, logits and traces: prompts are built and batched here."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import attrs
import torch
from torch import Tensor

from memrig.chat import Chat
from memrig.engine import decoding
from memrig.engine.decoding import Reply
from memrig.engine.link import Link
from memrig.engine.path import Path
from memrig.engine.stream import Row, Stream
from memrig.errors import InputError
from memrig.records import Example
from memrig.sites import LogitsSite, MlpSite, ModelState, PromptSite, ResidualSite, Site, StateSite
from memrig.trace import Access, Tracer

Known = Sequence[tuple[str, ...]]
"""For each question, the ids of the records whose address is substituted for the memory's own."""
COPIED_TOKENS = 2**14
"""The most that a batch holds of a state, where each row needs a copy of it."""


@attrs.frozen
class Runner:
    chat: Chat
    path: Path
    batch_size: int
    link: Link | None = None

    @property
    def sites(self) -> tuple[Site, ...]:
        return self.link.sites if self.link else ()

    @torch.no_grad()
    def generate(
        self,
        questions: Sequence[str],
        max_new_tokens: int,
        *,
        known: Known | None = None,
        trace: bool = False,
        sampler: torch.Generator | None = None,
    ) -> list[Reply]:
        """Greedy, unless a CPU generator is given to sample with, at temperature 1."""
        if max_new_tokens < 1:
            raise InputError(f"max_new_tokens must be at least 1, not {max_new_tokens}")
        with self.tracing(trace) as (runner, tracer):
            rows = runner.rows(questions, known=known, room=max_new_tokens)
            decoded: dict[int, tuple[list[int], float]] = {}
            for stream in runner._streams(rows):
                decoded |= decoding.free(
                    self.path, stream, self.chat.stops, max_new_tokens, sampler
                )
        return [
            Reply(
                text=self.chat.text(tokens),
                tokens=tuple(tokens),
                truncated=tokens[-1] not in self.chat.stops,
                margin=margin,
                prompt=self.chat.tokenizer.decode(list(row.prompt)),
                accesses=tuple(tracer.accesses[row.index]),
            )
            for row in rows
            for tokens, margin in [decoded[row.index]]
        ]

    @torch.no_grad()
    def logits(
        self, examples: Sequence[Example], known: Known | None = None, *, stepwise: bool = False
    ) -> list[Tensor]:
        """Each reply's teacher-forced logits, [R, V], from one pass or token by token."""
        rows = self.rows([e.question for e in examples], [e.reply for e in examples], known=known)
        found: dict[int, Tensor] = {}
        if stepwise:
            replies = {row.index: row.reply for row in rows}
            for stream in self._streams([attrs.evolve(row, reply=()) for row in rows]):
                found |= decoding.forced(self.path, stream, replies)
        else:
            for stream in self._streams(rows):
                parts = self.path.score(stream).split([len(row.reply) for row in stream.rows])
                found |= {row.index: part for row, part in zip(stream.rows, parts, strict=True)}
        return [found[row.index] for row in rows]

    @torch.no_grad()
    def accesses(self, questions: Sequence[str]) -> list[tuple[Access, ...]]:
        """The accesses that each prompt causes. Nothing is generated."""
        layers = [site.layer for site in self.sites if isinstance(site, ResidualSite | MlpSite)]
        with self.tracing(True) as (runner, tracer):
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
            for row, own in zip(stream.rows, layout.to_rows(states), strict=True):
                yield row.prompt, own[-len(row.prompt) :]

    def rows(
        self,
        questions: Sequence[str],
        replies: Sequence[str] | None = None,
        *,
        known: Known | None = None,
        room: int = 0,
    ) -> list[Row]:
        """Tokenise, after asking the sites that come before the model runs."""
        if isinstance(questions, str):
            raise InputError("give a list of questions, not one string")
        ids = [None] * len(questions) if known is None else known
        rows = [
            Row(index, question, tuple(self.chat.prompt(question)), known=own)
            for index, (question, own) in enumerate(zip(questions, ids, strict=True))
        ]
        texts, states = (self._ask(site, rows) for site in (PromptSite(), StateSite()))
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

    def stream(self, rows: Sequence[Row], progress: float | None = None) -> Stream:
        return Stream(rows, self.link, self.path.model.device, progress)

    def _ask(self, site: Site, rows: Sequence[Row]) -> list[tuple[Any, Hashable | None]]:
        """Each row's value and key."""
        if site not in self.sites:
            return [(None, None)] * len(rows)
        found: list[tuple[Any, Hashable | None]] = []
        for stream in self._streams(rows):
            values = stream.read(site) or [None] * len(stream.rows)
            keys = stream.addresses[site].keys or [[None]] * len(stream.rows)
            found += zip(values, (row[0] for row in keys), strict=True)
        return found

    def _streams(self, rows: Sequence[Row]) -> Iterator[Stream]:
        groups: dict[tuple[ModelState | None, int], list[Row]] = {}
        for row in rows:
            # Padding after a state would pass through recurrent layers, so those rows go by length.
            length = len(row.tokens) if row.state and not self.path.shares_states else 0
            groups.setdefault((row.state, length), []).append(row)
        for (state, length), group in groups.items():
            size = self.batch_size
            if state and length:
                size = min(size, max(1, COPIED_TOKENS // len(state.tokens)))
            for start in range(0, len(group), size):
                yield self.stream(group[start : start + size])

    def _check_length(self, row: Row, room: int) -> None:
        limit = getattr(self.path.model.config.get_text_config(), "max_position_embeddings", None)
        needed = len(row.tokens) + room + (len(row.state.tokens) if row.state else 0)
        if limit and needed > limit:
            raise InputError(
                f"{row.question[:40]!r} needs {needed} tokens with its reply, "
                f"and the model's context holds {limit}"
            )

    @contextmanager
    def tracing(self, wanted: bool) -> Iterator[tuple[Runner, Tracer]]:
        tracer = Tracer()
        if not wanted or self.link is None:
            yield self, tracer
            return
        self.link.manager.register(tracer)
        try:
            yield attrs.evolve(self, link=attrs.evolve(self.link, tracer=tracer)), tracer
        finally:
            self.link.manager.unregister(tracer)
