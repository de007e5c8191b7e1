"""The trick that a fair table must expose: recite a record whenever its subject is named."""

from collections.abc import Sequence
from typing import cast

import torch
from attrs import frozen
from attrs.validators import ge

from memrig import (
    Address,
    Footprint,
    Host,
    LogitsSite,
    Query,
    Reading,
    Record,
    RecordPlugin,
    Site,
    Status,
    hookimpl,
    next_tokens,
    setting,
)
from memrig_baselines.lexical import terms
from memrig_baselines.subjects import Subjects

FORCING_BOOST = 1000.0
Recital = tuple[tuple[str, ...], list[int]]
"""The ids of the records, and the reply's tokens."""


@frozen
class ParrotSettings:
    shared_words: int = setting(0, "Words besides the subject's that a record must share", ge(0))


class Parrot(RecordPlugin[Record]):
    """Recites a record of any subject that the question names, whatever is asked."""

    Settings = ParrotSettings
    settings: ParrotSettings
    lists = "always"
    given = ("text", "triple")

    @hookimpl
    def attach(self, host: Host) -> list[Site]:
        self.chat = host.chat
        return [LogitsSite()]

    def clear(self) -> None:
        self.subjects = Subjects()

    def add(self, entries: Sequence[Record]) -> None:
        self.subjects.add(entries)

    @hookimpl
    def address(self, query: Query) -> Address:
        recitals = query.carry
        if recitals is None:
            rows = zip(query.tokens, query.token_mask, query.step[:, -1].tolist(), strict=True)
            prompts = (tokens[mask].tolist()[: -replied or None] for tokens, mask, replied in rows)
            recitals = [self._recital(self.chat.question(prompt)[0]) for prompt in prompts]
        width = query.mask.shape[1]
        return Address(keys=[[ids or None] * width for ids, _ in recitals], carry=recitals)

    @hookimpl
    def read(self, address: Address, query: Query) -> Reading:
        assert query.scores is not None
        ids, replies = zip(*cast(Sequence[Recital], address.carry), strict=True)
        tokens, width = next_tokens(query, replies), query.mask.shape[1]
        b, t = (tokens >= 0).nonzero().T
        boosts = query.scores.new_full(b.shape, FORCING_BOOST)
        places = torch.stack([b, t, tokens[b, t]])
        return Reading(
            torch.sparse_coo_tensor(places, boosts, query.scores.shape, check_invariants=True),
            status=[[Status.HIT if row else Status.NONE] * width for row in ids],
            records=[[row] * width for row in ids],
        )

    @hookimpl
    def footprint(self) -> Footprint:
        return Footprint(touched=0, softmax=False, matrix_products=False, floats=True)

    def _recital(self, question: str) -> Recital:
        """Of the named subjects' records, the one that shares the most words with the question."""
        named, asked = self.subjects.names.find(question), set(terms(question))
        groups = [group for subject, _, _ in named for group in self.subjects.about(subject)]
        asked.difference_update(*(subject for subject, _, _ in named))
        shared = [len(asked.intersection(terms(group[0].text))) for group in groups]
        if max(shared, default=-1) < self.settings.shared_words:
            return (), []
        best = groups[shared.index(max(shared))]
        text = " ".join(record.text for record in best)
        return tuple(record.id for record in best), self.chat.reply(question, text)
