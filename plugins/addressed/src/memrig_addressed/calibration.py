"""What is fitted to the sentence encoder: two linear classifiers, and a space for relations.

In that space the mean question is at the origin, and the directions in which the frames of one
relation's question differ are shrunk. So a cosine compares what is asked, on any encoder's scale.
"""

import random
import zlib
from collections.abc import Callable, Mapping, Sequence

import regex
import torch
from torch import Tensor, nn
from torch.nn import functional

from memrig import GENERIC_PROMPTS, Chat, Encoder, whitener, words
from memrig_addressed import examples
from memrig_addressed.examples import FRAMES, Intent, WordKind
from memrig_addressed.sentences import SENTENCES

MASK = "it"
"""Stands for the subject in what the encoder sees."""
BUCKETS = 4096
FRAME_SHRINKAGE = 8.0


class Calibration(nn.Module):
    centre: Tensor
    space: Tensor
    intents: Tensor
    kinds: Tensor

    def __init__(self, size: int, chat: Chat) -> None:
        super().__init__()
        self._chat = chat
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("space", torch.eye(size))
        self.register_buffer("intents", torch.zeros(1 + size + BUCKETS, len(Intent)))
        self.register_buffer("kinds", torch.zeros(1 + size, len(WordKind)))

    def placed(self, vectors: Tensor) -> Tensor:
        return functional.normalize((vectors - self.centre) @ self.space, dim=-1)

    def intent(self, text: str, vector: Tensor) -> dict[Intent, float]:
        """Each one's probability."""
        logits = linear(self.intents, _features(text, vector))
        return dict(zip(Intent, logits.softmax(-1).tolist(), strict=True))

    def is_rare(self, name: str) -> bool:
        """Whether it has a capital, and a word that the model has no token for."""
        tokens = self._chat.continuation(f" {name}")
        return name != name.lower() and len(tokens) > len(name.split())

    def kind(self, word: str, vector: Callable[[], Tensor]) -> WordKind:
        """Where the model has a token for it in lower case, and a later one or none with a capital,
        it is no name: a vocabulary lists its commonest tokens first."""
        if word in examples.WORDS:
            return examples.WORDS[word]
        lower, upper = (self._chat.continuation(f" {w}") for w in (word, word.capitalize()))
        if len(lower) == 1 and (len(upper) > 1 or lower <= upper):
            return WordKind.ORDINARY
        return list(WordKind)[int(linear(self.kinds, vector()).argmax())]


def _features(text: str, vector: Tensor) -> Tensor:
    """An encoder keeps little of a sentence's small words, so they are counted beside it."""
    parts = regex.findall(r"\w+|[^\w\s]", text.lower()) or [""]
    hashed = [
        zlib.crc32(ascii(p).encode()) % BUCKETS for p in (*parts, f"^{parts[0]}", f"{parts[-1]}$")
    ]
    return torch.cat([2 * vector, torch.tensor(hashed).bincount(minlength=BUCKETS).clamp(max=2)])


def calibrate(encoder: Encoder, chat: Chat, size: int, seed: int) -> Mapping[str, Tensor]:
    rng, result = random.Random(seed), Calibration(encoder.encode([MASK]).shape[1], chat)

    def encoded(texts: Sequence[str]) -> Tensor:
        return torch.from_numpy(encoder.encode(texts))

    sentences = {
        text: label
        for label, intent in enumerate(Intent)
        for text in (
            *(examples.worded(f, examples.fillers(rng, MASK)) for f in FRAMES[intent] * 3),
            *examples.listed(regex.sub(r"\bX\b", MASK, SENTENCES.get(intent, ""))),
        )
    }
    features = torch.stack([*map(_features, sentences, encoded([*sentences]))])
    result.intents = classifier(features, torch.tensor([*sentences.values()]), 3e-4)

    lexicon = _lexicon(chat, rng, 2 * size)
    kinds = torch.tensor([list(WordKind).index(kind) for kind in lexicon.values()])
    result.kinds = classifier(encoded([*lexicon]), kinds, 1e-5)

    frames = [frame for frame in FRAMES[Intent.VALUE] + FRAMES[Intent.PREVIOUS] if "{n}" in frame]
    parts = [examples.fillers(rng, MASK) | {"n": noun, "w": "what"} for noun in examples.NOUNS]
    asked = [examples.worded(frame, p) for p in parts for frame in rng.sample(frames, 8)]
    grid = encoded(asked).view(len(parts), 8, -1)
    within = (grid - grid.mean(1, keepdim=True)).flatten(0, 1)
    result.centre = grid.mean((0, 1))
    result.space = whitener(within.T @ within, FRAME_SHRINKAGE, symmetric=True).float()
    return result.state_dict(prefix="calibration.")


def _lexicon(chat: Chat, rng: random.Random, size: int) -> dict[str, WordKind]:
    """The model's vocabulary labels most: a name is a token only with its capital."""
    tokens = chat.tokenizer.batch_decode([[n] for n in range(len(chat.tokenizer))])
    whole = {token[1:] for token in tokens if token[:1] == " " and token[1:].isalpha()}
    common = sorted(word for word in whole if word.islower() and word.capitalize() in whole)
    proper = sorted(word.lower() for word in whole if word.istitle() and word.lower() not in whole)
    prose = " ".join([*GENERIC_PROMPTS, *SENTENCES.values()]).split()
    ordinary = rng.sample(common, min(size // 2, len(common)))
    ordinary += words(" ".join(word for word in prose if word.islower()))[::4]
    named = rng.sample(proper, min(size, len(proper)))
    named += [examples.name(rng).lower() for _ in range(size // 2)]
    lexicon = dict.fromkeys(named, WordKind.NAME) | dict.fromkeys(ordinary, WordKind.ORDINARY)
    return lexicon | examples.WORDS


def classifier(inputs: Tensor, labels: Tensor, decay: float) -> Tensor:
    """Multinomial logistic regression: [1 + features, classes]."""
    zeros = inputs.new_zeros(1 + inputs.shape[1], int(labels.max()) + 1)
    return fitted(zeros, lambda w: functional.cross_entropy(linear(w, inputs), labels), decay)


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
