"""What is fitted to the sentence encoder: a space for relations, and a classifier of words.

In that space the mean question is at the origin, and the directions in which the wordings of one
relation's question differ are shrunk. So a cosine compares what is asked, on any encoder's scale.
"""

import random
from collections import Counter
from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from memrig import Chat, Encoder, whitener, words
from memrig_addressed import examples
from memrig_addressed.examples import WordKind

MASK = "it"
"""Stands for the subject in what the encoder sees."""
WORDINGS = 4
SHRINKAGE = 8.0


class Calibration(nn.Module):
    centre: Tensor
    space: Tensor
    kinds: Tensor

    def __init__(self, size: int, chat: Chat) -> None:
        super().__init__()
        self._chat = chat
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("space", torch.eye(size))
        self.register_buffer("kinds", torch.zeros(1 + size, len(WordKind)))

    def placed(self, vectors: Tensor) -> Tensor:
        return functional.normalize((vectors - self.centre) @ self.space, dim=-1)

    def kind(self, word: str, vector: Callable[[], Tensor]) -> WordKind:
        """Where the model has a token for it in lower case, and a later one or none with a capital,
        it is no name: a vocabulary lists its commonest tokens first."""
        if word in examples.WORDS:
            return examples.WORDS[word]
        lower, upper = (self._chat.continuation(f" {w}") for w in (word, word.capitalize()))
        if len(lower) == 1 and (len(upper) > 1 or lower <= upper):
            return WordKind.ORDINARY
        return list(WordKind)[int(linear(self.kinds, vector()).argmax())]


def calibrate(encoder: Encoder, chat: Chat, size: int, seed: int) -> Mapping[str, Tensor]:
    rng, result = random.Random(seed), Calibration(encoder.encode([MASK]).shape[1], chat)
    facts = rng.choices(examples.facts(), k=size)
    asked = [examples.filled(q, MASK) for fact in facts for q in rng.sample(fact.asks, WORDINGS)]
    grid = torch.from_numpy(encoder.encode(asked)).view(size, WORDINGS, -1)
    within = (grid - grid.mean(1, keepdim=True)).flatten(0, 1)
    result.centre = grid.mean((0, 1))
    result.space = whitener(within.T @ within, SHRINKAGE, symmetric=True).float()

    lexicon = _lexicon(chat, rng, 2 * size)
    vectors = torch.from_numpy(encoder.encode([*lexicon]))
    kinds = torch.tensor([list(WordKind).index(kind) for kind in lexicon.values()])
    result.kinds = fitted(
        result.kinds, lambda w: functional.cross_entropy(linear(w, vectors), kinds), 1e-5
    )
    return result.state_dict(prefix="calibration.")


def _lexicon(chat: Chat, rng: random.Random, size: int) -> dict[str, WordKind]:
    """The model's vocabulary labels most: a name is a token only with its capital."""
    tokens = chat.tokenizer.batch_decode([[n] for n in range(len(chat.tokenizer))])
    whole = {token[1:] for token in tokens if token[:1] == " " and token[1:].isalpha()}
    common = sorted(word for word in whole if word.islower() and word.capitalize() in whole)
    proper = sorted(word.lower() for word in whole if word.istitle() and word.lower() not in whole)
    ordinary = rng.sample(common, min(size // 2, len(common)))
    prose = Counter(words(" ".join(" ".join(fact.asks) for fact in examples.facts())))
    ordinary += [word for word, _ in prose.most_common(400 + size)]
    named = rng.sample(proper, min(size, len(proper)))
    named += [examples.name(rng).split()[0].lower() for _ in range(size // 2)]
    lexicon = dict.fromkeys(named, WordKind.NAME) | dict.fromkeys(ordinary, WordKind.ORDINARY)
    return lexicon | examples.WORDS


@torch.enable_grad()
def fitted(weights: Tensor, error: Callable[[Tensor], Tensor], decay: float) -> Tensor:
    """The weights of `linear` that minimise the error. The biases, which come first, are free."""
    optimizer = torch.optim.LBFGS(
        [weights.requires_grad_()], max_iter=100, history_size=10, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimizer.zero_grad()
        total = error(weights) + decay * weights[1:].square().sum()
        total.backward()
        return total

    optimizer.step(loss)
    return weights.detach()


def linear(weights: Tensor, inputs: Tensor) -> Tensor:
    return weights[0] + inputs @ weights[1:]
