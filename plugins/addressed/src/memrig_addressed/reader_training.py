"""The one-off training of the reader, on generated replies only."""

import random
import re
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from memrig import Example, LogitsSite, Query, ResidualSite, Shared, common_length
from memrig_addressed import corpus
from memrig_addressed.logistic import logistic
from memrig_addressed.reader import Reader, normalised
from memrig_addressed.reply import exchanges

REMARK_TOKENS = 28


def train_reader(shared: Shared, site: ResidualSite, size: int, seed: int) -> Mapping[str, Tensor]:
    """The reader is given the right value and when it is due, so no gradient crosses a store."""
    host = shared.host
    reader, rng, chat = Reader(host, seed).to(host.device), random.Random(seed), host.chat
    drawn = {r.prompt: r for r in (corpus.rehearsal(rng) for _ in range(size))}.values()
    examples, longer, scripts = list[Example](), list[Example](), {}
    for question, lead, value, more in drawn:
        example = Example(question, f"{lead} {value}.".strip())
        (longer if more else examples).append(example)
        reply = chat.reply(question, example.reply)
        start = common_length(chat.reply(question, lead), reply) if lead else 0
        stop = common_length(chat.reply(question, f"{lead} {value}"), reply) if lead else len(reply)
        scripts[tuple(chat.prompt(question))] = start, reply[start:stop]
    examples += _continued(shared, longer) or longer
    states: list[Tensor] = []
    due: list[Tensor] = []

    def read(query: Query) -> Tensor:
        assert query.hidden is not None
        active = []
        for b, (prompt, reply) in enumerate(exchanges(query)):
            start, forced = scripts[tuple(prompt)]
            for step, token in enumerate([-1] * start + forced):
                active.append((b, step - len(reply) - 1, token, 0 < step <= start, step == start))
        b_, t, tokens, probed, is_due = query.tokens.new_tensor(active).T
        hidden = query.hidden[b_, t]
        states.append(normalised(hidden[probed.bool()].detach()))
        due.append(is_due[probed.bool()])
        added: Tensor = reader(hidden, tokens < 0, tokens)
        return added.new_zeros(query.hidden.shape).index_put((b_, t), added)

    learned = [parameter for parameter in reader.parameters() if parameter is not reader.probe]
    trainer = shared.trainer([site], read, seed=seed)
    trainer.fit(learned, examples, epochs=1, learning_rate=0.01, cooldown=0.5)
    bias, weights = logistic(torch.cat(states), torch.cat(due), 4.0, 0.02)
    reader.probe.detach().copy_(torch.cat([bias[None], weights]))
    return reader.state_dict(prefix="reader.")


def _continued(shared: Shared, examples: Sequence[Example]) -> list[Example]:
    """The examples plus one sentence from the bare model, where it finishes one in time.

    The reading stays in the KV cache of the layers above. Trained on replies that end after the
    value, the reader would learn to signal "stop" there. Fixed remarks would teach it their style.
    """
    chat = shared.host.chat
    given = {
        tuple(chat.prompt(ex.question)): chat.reply(ex.question, ex.reply)[:-1] for ex in examples
    }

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
        re.match(r"\s+\S.{20,}?[.!?](?=\s|$)", reply.text[len(example.reply) :])
        for example, reply in zip(examples, replies, strict=True)
    )
    return [
        Example(example.question, example.reply + remark[0])
        for example, remark in zip(examples, remarks, strict=True)
        if remark
    ]
