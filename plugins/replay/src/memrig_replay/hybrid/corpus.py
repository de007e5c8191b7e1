"""What the hybrid is trained on: conversations that state records and then ask for them.

It learns the `admin` world's language from names and values that are drawn anew each time, so it
can only answer from its context. It never sees a deletion, a mask or an instruction to forget.
"""

import random
from collections import Counter
from typing import Any

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from memrig import ABSTENTION, Triple, plain_text
from memrig.kit import admin

USER, ASSISTANT, END = "<|user|>", "<|assistant|>", "<|end|>"
PROSE_WORDS = 200
ABSENT_SHARE, MIXED_SHARE, ASIDE_SHARE = 0.15, 0.25, 0.3
"""Shares of unanswerable questions, mixed-domain conversations and those with an unrelated turn."""
_TEMPLATE = (
    "{% for message in messages %}<|{{ message.role }}|>{{ message.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)


def build_tokenizer() -> Any:
    """Whole words where they are common, pairs of digits, and bytes for all else."""
    splitter = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(r" ?[A-Za-z][a-z]+|\d\d?|[\s\S]"), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )

    def pieces(*texts: str) -> list[str]:
        return [piece for text in texts for piece, _ in splitter.pre_tokenize_str(text)]

    terms = [f" {term}" for pair in admin.DOMAINS.values() for term in pair]
    task_pieces = pieces(admin.STATEMENT, *admin.PROMPTS, *admin.NOTICES, ABSTENTION, *terms)
    task_pieces += pieces(*(f" {name}" for name in admin.NAMES), *(f"{n:02}" for n in range(100)))
    common = [piece for piece, _ in Counter(pieces(" ".join(_prose()))).most_common(PROSE_WORDS)]
    vocabulary = sorted({*pre_tokenizers.ByteLevel.alphabet(), *task_pieces, *common})
    backend = Tokenizer(
        models.BPE({piece: n for n, piece in enumerate(vocabulary)}, [], ignore_merges=True)
    )
    backend.pre_tokenizer, backend.decoder = splitter, decoders.ByteLevel()
    backend.add_special_tokens([USER, ASSISTANT, END])
    return PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=END, chat_template=_TEMPLATE)


class Conversations:
    def __init__(self, tokenizer: Any, seed: int) -> None:
        self._rng, self._prose = random.Random(f"hybrid {seed}"), _prose()
        self._tokenizer = tokenizer.backend_tokenizer

    def draw(self, length: int, most: int, *, plain: bool) -> tuple[list[int], list[bool]]:
        """Tokens, and which of them are answers. `plain` leaves out every distractor."""
        rng = self._rng
        domains = rng.choices(list(admin.DOMAINS), k=rng.randint(2, most) + 1)
        if plain or rng.random() > MIXED_SHARE:
            domains = domains[:1] * len(domains)
        absent, *facts = admin.draw_facts(rng, domains)
        lines = [admin.worded(admin.STATEMENT, fact) for fact in facts]
        if not plain:
            lines.append(" ".join(rng.sample(admin.NOTICES, rng.randint(0, admin.NOTICES_EACH))))
        stated = "".join(line + "\n" for line in lines)
        text = f"{USER}{'' if plain else self._filler()}{END}{ASSISTANT}{stated}{END}"
        if not plain and rng.random() < ASIDE_SHARE:
            text += f"{USER}{self._filler()}{END}{ASSISTANT}{self._filler()}{END}"
        tokens = self._encode(text)
        answers = [False] * len(tokens)
        waiting: list[Triple] = []
        while len(tokens) < length:
            waiting = waiting or rng.sample(facts, len(facts))
            fact = absent if not plain and rng.random() < ABSENT_SHARE else waiting.pop()
            question = admin.worded(rng.choice(admin.PROMPTS), fact)
            asked = self._encode(f"{USER}{question}{END}{ASSISTANT}")
            answer = self._encode(f"{ABSTENTION if fact is absent else fact.object}{END}")
            tokens += asked + answer
            answers += [False] * len(asked) + [True] * len(answer)
        return tokens[:length], answers[:length]

    def _filler(self) -> str:
        start = self._rng.randrange(len(self._prose))
        return " ".join(self._prose[start : start + self._rng.randint(1, 7)])

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text).ids)


def _prose() -> list[str]:
    return " ".join(text for document in plain_text("train") for text in document).split()
