"""What is added to the residual stream, and its one-off training on generated examples.

    a value      at each step, a projection of its next token's embedding, scaled to the state
    a verdict    the same for "Yes" or "No", by a linear probe of the model's own states half way up

A small model with the record in its prompt marks in those states a word that contradicts it, and
still answers yes to nearly everything.
"""

import random
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from memrig import Host, ResidualSite, Shared, Tokens, facts_before, mean_cross_entropy, whitener
from memrig_addressed import examples
from memrig_addressed.calibration import fitted, linear

VALUE_TOKENS, BATCH, EPOCHS = 10, 8, 2
LEARNING_RATE = 0.02


class Reader(nn.Module):
    def __init__(self, host: Host) -> None:
        super().__init__()
        # Not registered, since it belongs to the base model.
        self._embeddings: Tensor = host.model.get_output_embeddings().weight.detach()
        size, width = host.hidden_size, self._embeddings.shape[1]
        self.projection = nn.Parameter(torch.zeros(width, size))
        self.offset = nn.Parameter(torch.zeros(size))
        self.gain = nn.Parameter(torch.full((size,), 4.0))
        self.verdict = nn.Parameter(torch.zeros(1 + size))

    def forward(self, hidden: Tensor, tokens: Tensor) -> Tensor:
        """[N, D] from [N, D] states, and the token that each should predict."""
        projected = self._embeddings[tokens].float() @ self.projection + self.offset
        length: Tensor = hidden.float().norm(dim=-1, keepdim=True)
        return functional.normalize(projected, dim=-1) * self.gain * length

    def objection(self, hidden: Tensor) -> float:
        """From a question's [T, D] states: the log-odds that some token contradicts the records."""
        return float(linear(self.verdict.detach(), _normalised(hidden.detach())).logsumexp(0))


def train_reader(
    shared: Shared, site: ResidualSite, probed: ResidualSite, size: int, seed: int
) -> Mapping[str, Tensor]:
    reader, rng = Reader(shared.host).to(shared.host.device), random.Random(seed)
    with torch.no_grad():
        reader.verdict.copy_(_verdict_probe(shared.host, probed, size, rng))
        sample = reader._embeddings[:: len(reader._embeddings) // 50_000 + 1].float()
        white = whitener(sample.T.cov(), 0.01, symmetric=True).float()
        reader.projection.copy_(white @ torch.eye(*reader.projection.shape, device=white.device))
        reader.offset.copy_(-sample.mean(0) @ reader.projection)
    _rehearse(reader, shared, site, size // 2, rng)
    return reader.state_dict(prefix="reader.")


def _verdict_probe(host: Host, site: ResidualSite, size: int, rng: random.Random) -> Tensor:
    """Only whole claims are labelled. A soft maximum over tokens finds the false word."""
    chat, drawn = host.chat, [_claim(rng, true=not number % 2) for number in range(size)]
    prompts = [chat.prompt(facts_before([fact], raw=chat.raw) + claim) for fact, claim in drawn]
    activations = host.activations([Tokens(tuple(prompt)) for prompt in prompts], [site])
    claims = [
        _normalised(states.output[chat.span(prompt, claim).start :])
        for (states,), prompt, (_, claim) in zip(activations, prompts, drawn, strict=True)
    ]
    spread, mean = torch.std_mean(torch.cat(claims), dim=0)
    inputs = pad_sequence([(claim - mean) / (spread + 1e-6) for claim in claims], batch_first=True)
    padding = pad_sequence(
        [c.new_zeros(len(c)) for c in claims], batch_first=True, padding_value=-1e4
    )
    false = (torch.arange(size, device=inputs.device) % 2).float()

    def error(weights: Tensor) -> Tensor:
        odds = (linear(weights, inputs) + padding).logsumexp(1)
        return functional.binary_cross_entropy_with_logits(odds, false)

    weights = fitted(inputs.new_zeros(1 + len(mean)), error, 0.03)
    slopes = weights[1:] / (spread + 1e-6)
    return torch.cat([(weights[0] - mean @ slopes)[None], slopes])


def _claim(rng: random.Random, *, true: bool) -> tuple[str, str]:
    """A fact, and a yes-or-no question about it."""
    fact, subject = rng.choice(examples.facts()), examples.name(rng)
    value, other = rng.sample(fact.values, 2)
    statement = rng.choice([fact.note, f"The {fact.relation} of X is V."])
    claim = fact.claim + rng.choice(["", "", "", " Yes or no?", " Just say yes or no."])
    claim = examples.filled(claim, subject, value if true else other)
    return examples.filled(statement, subject, value), claim


@torch.enable_grad()
def _rehearse(
    reader: Reader, shared: Shared, site: ResidualSite, size: int, rng: random.Random
) -> None:
    """On replies of random tokens, which no model could guess. Common tokens are drawn more."""
    chat, texts = shared.host.chat, []
    vocabulary = min(len(chat.tokenizer), len(reader._embeddings))
    for _ in range(size):
        question = rng.choice(rng.choice(examples.facts()).asks)
        prompt = chat.prompt(examples.filled(question, examples.name(rng)))
        drawn = (int(vocabulary * rng.random() ** 4) for _ in range(VALUE_TOKENS))
        reply = (*(token for token in drawn if token not in chat.stops), *chat.reply("", "A.")[-2:])
        texts.append(Tokens(tuple(prompt), reply, start=len(prompt) - 1))
    trainer = shared.trainer([site], lambda query: None)
    batches = [texts[start : start + BATCH] for start in range(0, size, BATCH)]
    held = [(trainer.above(site, batch), batch) for batch in batches]
    step = (
        LEARNING_RATE * float(reader.projection.detach().norm()) / reader.projection.numel() ** 0.5
    )
    groups = [{"params": [reader.projection], "lr": step}, {"params": [reader.offset, reader.gain]}]
    optimizer = torch.optim.Adam(groups, LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, EPOCHS * len(held))
    for rerun, batch in held * EPOCHS:
        places = torch.cat(rerun.places)
        tokens = places.new_tensor([token for text in batch for token in text.reply])
        added = reader(rerun.outputs[places], tokens)
        change = added.new_zeros(rerun.outputs.shape).index_copy(0, places, added)
        optimizer.zero_grad()
        mean_cross_entropy(rerun.scores(change)).backward()
        optimizer.step()
        schedule.step()


def _normalised(hidden: Tensor) -> Tensor:
    return functional.rms_norm(hidden.float(), hidden.shape[-1:])
