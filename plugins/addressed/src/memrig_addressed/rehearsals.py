"""The one-off training of the reader, on generated replies alone."""

import random
import re
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from memrig import (
    Example,
    LogitsSite,
    Query,
    ResidualSite,
    Shared,
    common_length,
)
from memrig_addressed import corpus
from memrig_addressed.logistic import logistic
from memrig_addressed.reader import Reader, normalised
from memrig_addressed.turn import exchanges

REMARK_TOKENS = 28


def train_reader(shared: Shared, site: ResidualSite, size: int, seed: int) -> Mapping[str, Tensor]:
    """It is told the right value and when it is due, so no gradient crosses a store."""
    host = shared.host
    reader, rng, chat = Reader(host, seed).to(host.device), random.Random(seed), host.chat
    drawn = {each.prompt: each for each in (corpus.rehearsal(rng) for _ in range(size))}.values()
    examples, longer, scripts = list[Example](), list[Example](), {}
    for asked, lead, value, more in drawn:
        example = Example(asked, f"{lead} {value}.".strip())
        (longer if more else examples).append(example)
        reply = chat.reply(asked, example.reply)
        start = common_length(chat.reply(asked, lead), reply) if lead else 0
        stop = common_length(chat.reply(asked, f"{lead} {value}"), reply) if lead else len(reply)
        scripts[tuple(chat.prompt(asked))] = start, reply[start:stop]
    examples += _continued(shared, longer) or longer
    states: list[Tensor] = []
    due: list[Tensor] = []

    def read(query: Query) -> Tensor:
        assert query.hidden is not None
        live = []
        for b, (prompt, reply) in enumerate(exchanges(query)):
            start, spelt = scripts[tuple(prompt)]
            for step, token in enumerate([-1] * start + spelt):
                live.append((b, step - len(reply) - 1, token, 0 < step <= start, step == start))
        b_, t, tokens, judged, arrived = query.tokens.new_tensor(live).T
        hidden = query.hidden[b_, t]
        states.append(normalised(hidden[judged.bool()].detach()))
        due.append(arrived[judged.bool()])
        added: Tensor = reader(hidden, tokens < 0, tokens)
        return added.new_zeros(query.hidden.shape).index_put((b_, t), added)

    learned = [parameter for parameter in reader.parameters() if parameter is not reader.probe]
    trainer = shared.trainer([site], read, seed=seed)
    trainer.fit(learned, examples, epochs=1, learning_rate=0.01, cooldown=0.5)
    bias, weights = logistic(torch.cat(states), torch.cat(due), 4.0, 0.02)
    reader.probe.detach().copy_(torch.cat([bias[None], weights]))
    return reader.state_dict(prefix="reader.")


def _continued(shared: Shared, examples: Sequence[Example]) -> list[Example]:
    """With one more sentence, which is the bare model's own, where it finishes one in time.

    The reading stays in the cache of the layers above. A reader that saw each reply end after its
    value would leave word there to stop, and one that saw set remarks would leave their style.
    """
    chat = shared.host.chat
    given = {tuple(chat.prompt(e.question)): chat.reply(e.question, e.reply)[:-1] for e in examples}

    def force_given(query: Query) -> Tensor:
        assert query.scores is not None
        boost = torch.zeros_like(query.scores)
        for b, (prompt, reply) in enumerate(exchanges(query)):
            script, step = given[tuple(prompt)], len(reply)
            if step < len(script):
                boost[b, -1, script[step]] = 1e4
            elif step == len(script):
                boost[b, -1, list(chat.stops)] = -1e4
        return boost

    longest = max(map(len, given.values()), default=0)
    replies = shared.runner([LogitsSite()], force_given).generate(
        [example.question for example in examples], longest + REMARK_TOKENS
    )
    remarks = (
        re.match(r"\s+\S.{20,}?[.!?](?=\s|$)", reply.text[len(each.reply) :])
        for each, reply in zip(examples, replies, strict=True)
    )
    return [
        Example(each.question, each.reply + remark[0])
        for each, remark in zip(examples, remarks, strict=True)
        if remark
    ]
