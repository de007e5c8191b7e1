"""From questions to replies, logits and traces: prompts are built and batched here."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import attrs
import torch
from torch import Tensor

from memrig.engine import batching, decoding
from memrig.engine.chat import Chat, until
from memrig.engine.decoding import Decoded, Reply, Sampler
from memrig.engine.layers import module_at
from memrig.engine.link import Link
from memrig.engine.path import Activation, LowerStates, Path
from memrig.engine.stream import Request, Stream
from memrig.engine.trace import Access, Tracer
from memrig.engine.twin import exclusive, lock_of
from memrig.errors import InputError, MechanismError, TooLongError
from memrig.spec.records import Example
from memrig.spec.sites import (
    LayerSite,
    LogitsSite,
    PromptSite,
    ResidualSite,
    Site,
    StateSite,
    router_of,
)
from memrig.spec.tokens import Tokens

Known = Sequence[tuple[str, ...]]
"""For each question, the ids of the records whose address is substituted for the memory's own."""
STRAGGLERS = 8
"""When one row in this many is left, those go on together with other batches' last rows."""


@attrs.frozen
class Runner:
    chat: Chat
    path: Path
    batch_size: int
    batch_tokens: int
    link: Link | None = None

    @property
    def sites(self) -> tuple[Site, ...]:
        return self.link.sites if self.link else ()

    @property
    def only_in_prompt(self) -> bool:
        """If so, a reply is the bare model's to the prompt that the memory made."""
        return set(self.sites) <= {PromptSite()}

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
        unless: Sequence[str] | None = None,
        earlier: Mapping[str, Reply] | None = None,
    ) -> list[Reply]:
        """Greedy, unless a sampler is given. `stop_texts` replace the chat format's.

        A reply is cut short once it can no longer be its text in `unless`. `earlier` has replies
        that the model gave to whole prompts. They are reused if the memory is in the prompt alone.
        """
        if max_new_tokens < 1:
            raise InputError(f"max_new_tokens must be at least 1, not {max_new_tokens}")
        chat = self.chat
        stops = [stop for stop in (chat.stop_texts if stop_texts is None else stop_texts) if stop]
        markers, cut = [*stops, chat.frame.trace_start or ""], set[int]()

        def ends(index: int, tokens: list[int]) -> bool:
            if tokens[-1] in chat.stops:
                return True
            answer = chat.split(tokens)[1] if stops or unless else ""
            if any(stop in answer for stop in stops):
                return True
            if unless and not unless[index].startswith(_settled(answer, markers)):
                cut.add(index)
            return index in cut

        runner, tracer = self.tracing(trace)
        rows = runner.rows(questions, known=known, room=max_new_tokens)
        decoded: dict[int, Decoded] = {}
        if earlier and self.only_in_prompt:
            for row in rows:
                if reply := earlier.get(chat.tokenizer.decode(list(row.prompt))):
                    decoded[row.index] = Decoded([*reply.tokens], reply.margin, not reply.truncated)
        wanted = [row for row in rows if row.index not in decoded]
        decoded |= runner._decode(wanted, tracer, ends, max_new_tokens, sampler)
        decoded |= {index: decoded[index]._replace(ended=False) for index in cut}
        return [
            self.reply(row, decoded[row.index], stops, tracer.accesses[row.index]) for row in rows
        ]

    def sample(
        self,
        questions: Sequence[str],
        tokens: int,
        top_k: int,
        seed: int,
        known: Known | None = None,
    ) -> list[Reply]:
        """Replies of exactly so many tokens, each drawn from the `top_k` likeliest."""
        sampler = decoding.endless_sampler(self.chat.stops, top_k, seed)
        return self.generate(questions, tokens, known=known, sampler=sampler, stop_texts=())

    def _decode(
        self,
        rows: Sequence[Request],
        tracer: Tracer,
        ends: Callable[[int, list[int]], bool],
        limit: int,
        sampler: Sampler | None,
    ) -> dict[int, Decoded]:
        before = {row.index: len(tracer.accesses[row.index]) for row in rows}
        batches, decoded = list(self._batches(rows, limit)), dict[int, Decoded]()
        for batch in batches:
            # Starting a sample again would favour short replies.
            stragglers = 0 if sampler or len(batches) < 3 else len(batch) // STRAGGLERS
            stream = self.stream(batch)
            decoded |= decoding.generate(self.path, stream, ends, limit, sampler, stragglers)
        if left := [row for row in rows if row.index not in decoded]:
            for row in left:
                del tracer.accesses[row.index][before[row.index] :]
            decoded |= self._decode(left, tracer, ends, limit, sampler)
        return decoded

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
        if not stepwise:
            return self.score(rows)
        logits: dict[int, Tensor] = {}
        replies = {row.index: row.reply for row in rows}
        prompts = [attrs.evolve(row, reply=()) for row in rows]
        for stream in self._streams(prompts, max(map(len, replies.values()), default=0)):
            logits |= decoding.teacher_forced(self.path, stream, replies)
        return [logits[row.index] for row in rows]

    @exclusive
    @torch.no_grad()
    def score(self, rows: Sequence[Request]) -> list[Tensor]:
        """As `logits`, for rows that are already tokens."""
        logits: dict[int, Tensor] = {}
        for stream in self._streams(rows):
            parts = self.path.score(stream).split([len(row.reply) for row in stream.rows])
            logits |= {row.index: part for row, part in zip(stream.rows, parts, strict=True)}
        return [logits[row.index] for row in rows]

    @exclusive
    @torch.no_grad()
    def accesses(
        self, questions: Sequence[str], memo: dict[Hashable, LowerStates | None] | None = None
    ) -> list[tuple[Access, ...]]:
        """The accesses that each prompt causes. Nothing is generated.

        `memo` keeps the layers below the memory, for a caller who will ask these again.
        """
        layers = [site.layer for site in self.sites if isinstance(site, LayerSite)]
        runner, tracer = self.tracing(True)
        rows, lower = runner.rows(questions), None
        if memo is not None and layers and StateSite() not in self.sites:
            if (key := (self.sites, *(row.tokens for row in rows))) not in memo:
                memo[key] = self.path.lower_states(rows, self.sites)
            lower = memo[key]
        for stream in runner._streams(rows):
            if LogitsSite() in self.sites:
                self.path.score(stream, lower)
            elif layers or not self.only_in_prompt:
                self.path.run_until(stream, max(layers, default=0), lower)
        return [tuple(tracer.accesses[index]) for index in range(len(questions))]

    @torch.no_grad()
    def activations(
        self, rows: Sequence[Request], sites: Sequence[LayerSite | str]
    ) -> Iterator[list[Activation]]:
        """For each row in order, those of each site: [T, size] views into their batch."""
        modules = [module_at(self.path.model, site) for site in sites]
        limits = self.batch_size, self.batch_tokens, 0, self.path.shares_states
        for stream in map(self.stream, batching.consecutive(rows, *limits)):
            packed, layout = self.path.capture(stream, modules)
            whole = layout.from_rows(stream.tokens[..., None]).shape[:2]
            for site, activation in zip(sites, packed, strict=True):
                if any(side.shape[:2] != whole for side in activation):
                    raise InputError(f"{site} is not run at every token; choose another module")
            padded = [[layout.to_rows(side) for side in activation] for activation in packed]
            for b, row in enumerate(stream.rows):
                yield [Activation(*(x[b, -len(row.tokens) :] for x in sides)) for sides in padded]

    def rows(
        self,
        questions: Sequence[str],
        replies: Sequence[str] | None = None,
        *,
        known: Known | None = None,
        room: int = 0,
    ) -> list[Request]:
        """Tokenise, and read the sites that are asked once. `room` reserves tokens for a reply."""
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
        return self.routed(rows)

    def requests(self, texts: Sequence[Tokens]) -> list[Request]:
        """Rows for texts that are tokens already. No site is read."""
        rows = [Request(n, "", t.prompt, t.reply, start=t.start) for n, t in enumerate(texts)]
        for row in rows:
            if not 0 <= row.start < len(row.prompt):
                raise MechanismError("a text must have a prompt, and its start must be in it")
            self._check_length(row, 0)
        return rows

    @exclusive
    @torch.no_grad()
    def routed(self, rows: Sequence[Request]) -> list[Request]:
        """With the keys that the memory's router forms, from a first pass over the prompts."""
        if not (router := router_of(self.sites)):
            return list(rows)
        module, device = module_at(self.path.model, router.source), self.path.model.device
        formed: dict[int, dict[str, Any]] = {}
        for stream in self._streams([attrs.evolve(row, reply=()) for row in rows]):
            (packed,), layout = self.path.capture(Stream(stream.rows, None, device), [module])
            given, output = map(layout.to_rows, packed)
            spans = [self.chat.span(row.prompt) for row in stream.rows]
            in_question = [
                [n in span for n in range(len(row.prompt) - stream.new, len(row.prompt))]
                for row, span in zip(stream.rows, spans, strict=True)
            ]
            hidden = output if isinstance(router.source, ResidualSite) else given
            mask = torch.tensor(in_question, device=device)
            stream.read(router, hidden, output=output, question_mask=mask)
            keys = stream.addresses[router].keys or [[None]] * len(spans)
            for row, (key,), span in zip(stream.rows, keys, spans, strict=True):
                start = span.start if router.from_question else 0
                formed[row.index] = {"route": key, "start": start}
        return [attrs.evolve(row, **formed[row.index]) for row in rows]

    @exclusive
    @torch.no_grad()
    def prompted(self, rows: Sequence[Request]) -> list[Request]:
        """With the prompt site's text and key, for rows that came as a caller's tokens."""
        extended = []
        for row, (text, key) in zip(rows, self._read_site(PromptSite(), rows), strict=True):
            prompt = tuple(self.chat.inserted(text, row.prompt)) if text else row.prompt
            extended.append(attrs.evolve(row, prompt=prompt, key=key))
        return extended

    def restated(self, rows: Sequence[Request]) -> list[Request]:
        """With what the state site holds now, which a gradient can reach."""
        prompts = [attrs.evolve(row, reply=(), state=None) for row in rows]
        states = self._read_site(StateSite(), prompts)
        rows = [attrs.evolve(row, state=s) for row, (s, _) in zip(rows, states, strict=True)]
        for row in rows:
            self._check_length(row, 0)
        return rows

    def stream(self, rows: Sequence[Request], progress: float | None = None) -> Stream:
        return Stream(rows, self.link, self.path.model.device, progress)

    def _read_site(self, site: Site, rows: Sequence[Request]) -> list[tuple[Any, Hashable | None]]:
        """Each row's value and key."""
        if site not in self.sites:
            return [(None, None)] * len(rows)
        readings: list[tuple[Any, Hashable | None]] = []
        for start in range(0, len(rows), self.batch_size):
            stream = self.stream(rows[start : start + self.batch_size])
            values = stream.read(site) or [None] * len(stream.rows)
            keys = stream.addresses[site].keys or [[None]] * len(stream.rows)
            readings += zip(values, (row[0] for row in keys), strict=True)
        return readings

    def _streams(self, rows: Sequence[Request], room: int = 0) -> Iterator[Stream]:
        return map(self.stream, self._batches(rows, room))

    def _batches(self, rows: Sequence[Request], room: int) -> Iterator[list[Request]]:
        size, tokens, shared = self.batch_size, self.batch_tokens, self.path.shares_states
        return batching.batches(rows, size=size, tokens=tokens, room=room, shared=shared)

    def _check_length(self, row: Request, room: int) -> None:
        state_length = len(row.state.tokens) if row.state else 0
        needed = len(row.tokens) + room + state_length
        if not self.context or needed <= self.context:
            return
        # A row that came as tokens has no question's text.
        text = row.question or self.chat.tokenizer.decode(row.tokens[row.start :][:40])
        asked = self.chat.prompt(text, follows=bool(state_length)) if row.question else row.prompt
        question = len(asked)
        reply = room + len(row.tokens) - len(row.prompt)
        parts = f"{question} for the question, {reply} for its reply"
        if added := needed - question - reply:
            parts += f", {added} for what the memory puts before it"
        raise TooLongError(
            f"{text[:40]!r} needs {needed} tokens ({parts}), and the model's context "
            f"holds {self.context}",
            needed - self.context,
        )

    def tracing(self, wanted: bool) -> tuple[Runner, Tracer]:
        """A runner that records its accesses if `wanted`, and the tracer that receives them."""
        tracer = Tracer()
        if not wanted or self.link is None:
            return self, tracer
        return attrs.evolve(self, link=attrs.evolve(self.link, tracer=tracer)), tracer


def _settled(answer: str, markers: Sequence[str]) -> str:
    """The opening of an unfinished answer that no later token can change or cut off."""
    undecided = max(map(len, markers))
    return answer[: max(len(answer) - undecided, 0)].rstrip("\N{REPLACEMENT CHARACTER}").strip()
