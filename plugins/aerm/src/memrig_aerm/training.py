"""The one-off training of the heads and the reader, on generated texts alone."""

import math
import random
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torch.optim.lr_scheduler import LambdaLR

from memrig import (
    ABSTENTION,
    Example,
    Host,
    LogitsSite,
    Query,
    ResidualSite,
    Shared,
    Status,
)
from memrig_aerm import corpus, lexicon
from memrig_aerm.heads import CLIP, Heads, Words, network, padded
from memrig_aerm.parse import JOINS, Parse, Tag, Trigger
from memrig_aerm.reader import ForcedTokens, Reader, Registers, forced_tokens, prompts

PROSE_SHARE, WARM_STEPS = 0.08, 50
BATCH, LEARNING_RATE, DROPOUT, WORD_DROPOUT = 64, 3e-3, 0.2, 0.25
_MASKED = -100

HeadExample = tuple[Tensor, Tensor, int]
"""One text's word states, their tags, and its trigger."""


def head_examples(host: Host, layer: int, size: int, prose: str, seed: int) -> list[HeadExample]:
    """The heads' training set. Prose has no other loss, so masking it means leaving it out."""
    rng = random.Random(seed)
    parses = list(islice(corpus.dialogue(rng), size))
    if prose != "masked":
        parses += islice(corpus.prose(rng), math.ceil(PROSE_SHARE * size))
    parses.sort(key=lambda parse: parse.text)  # so that the texts of a batch share prefixes
    states = host.states([parse.text for parse in parses], layer)
    return [
        _head_example(parse, Words.of(host, *encoded))
        for parse, encoded in zip(parses, states, strict=True)
    ]


def train_heads(
    heads: Heads, examples: Sequence[HeadExample], epochs: int, seed: int
) -> Mapping[str, Tensor]:
    generator = torch.Generator().manual_seed(seed)
    sample = torch.cat([states for states, _, _ in examples[:: len(examples) // 2000 + 1]]).float()
    heads.centre.copy_(sample.mean(0))
    heads.spread.copy_(sample.std(0) + 1e-3)
    optimizer = torch.optim.AdamW(heads.parameters(), LEARNING_RATE, weight_decay=0.1, fused=True)
    steps = epochs * math.ceil(len(examples) / BATCH)
    scheduler = LambdaLR(optimizer, lambda step: min((step + 1) / WARM_STEPS, 1 - step / steps))
    batches = (
        batch
        for _ in range(epochs)
        for batch in torch.randperm(len(examples), generator=generator).split(BATCH)
    )
    for batch in batches:
        states, tags, triggers = zip(*(examples[index] for index in batch.tolist()), strict=True)
        x, mask = padded(states)
        x = heads.standardised(x.float())
        # Word dropout makes the heads use a word's neighbours as well.
        for shape, share in (((len(x), 1, x.shape[2]), DROPOUT), (mask.shape, WORD_DROPOUT)):
            x *= (torch.rand(shape, generator=generator) >= share).to(x.device)
        labels = pad_sequence(list(tags), batch_first=True, padding_value=_MASKED).to(x.device)
        with torch.enable_grad():
            tag_scores, trigger_scores = network(list(heads.layers), x / (1 - DROPOUT), mask, CLIP)
            loss = functional.cross_entropy(trigger_scores, labels.new_tensor(triggers))
            torch.autograd.backward(loss + _tag_loss(tag_scores[:, :-1], labels))
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
    return heads.state_dict()


def train_reader(shared: Shared, layer: int, size: int, seed: int) -> Mapping[str, Tensor]:
    """The registers are filled with the gold values, so no gradient passes through a store."""
    host = shared.host
    reader, rng = Reader(host), random.Random(seed)
    questions = (parse for parse in corpus.dialogue(rng) if parse.trigger >= Trigger.READ_CURRENT)
    cases = {parse.text: _reader_example(host, parse, rng) for parse in islice(questions, size)}
    by_prompt = {tuple(host.chat.prompt(text)): registers for text, (_, registers) in cases.items()}

    def read(query: Query) -> Any:
        return reader(query, [by_prompt[tuple(prompt)] for prompt, _ in prompts(query)])

    reader.to(host.device)
    examples = [Example(text, reply) for text, (reply, _) in cases.items()]
    trainer = shared.trainer([ResidualSite(layer), LogitsSite()], read, seed=seed)
    trainer.fit(reader.parameters(), examples, epochs=1, learning_rate=0.01, cooldown=0.5)
    return reader.state_dict()


def _tag_loss(scores: Tensor, tags: Tensor) -> Tensor:
    real = tags != _MASKED
    joins = (tags == functional.pad(tags, (1, -1))) & (tags != Tag.OTHER)
    scores, tags, joins = scores[real], tags[real], joins[real].float()
    roles = functional.cross_entropy(scores[:, :JOINS], tags, label_smoothing=0.05)
    return roles + functional.binary_cross_entropy_with_logits(scores[:, JOINS], joins)


def _head_example(parse: Parse, words: Words) -> HeadExample:
    # The chat template can put a space before the text, which shifts the offsets.
    shift = len(words.text) - len(words.text.lstrip())
    tags = [
        next((role for role, (a, b) in parse.spans.items() if a <= start - shift < b), Tag.OTHER)
        for start, _ in words.spans
    ]
    return words.states.half(), torch.tensor(tags), parse.trigger


def _reader_example(host: Host, question: Parse, rng: random.Random) -> tuple[str, Registers]:
    """The gold reply, and the registers as one of the two `read` settings would fill them."""
    now, before = rng.choices([(True, True), (True, False), (False, False)], [6, 3, 1])[0]
    missing = Status.ABSENT if now else rng.choice((Status.ABSENT, Status.EVICTED))
    values = [lexicon.value(rng) if present else None for present in (now, before)]
    registers = [forced_tokens(host, Status.HIT if value else missing, value) for value in values]
    asked = int(question.trigger is Trigger.READ_PREVIOUS)
    if rng.random() < 0.3:
        registers[1 - asked] = ForcedTokens()
    return values[asked] or ABSTENTION, (registers[0], registers[1])
