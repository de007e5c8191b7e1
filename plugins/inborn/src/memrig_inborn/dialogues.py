"""What the model is trained on: plain English, and dialogues whose facts are new every time."""

import random
import re
import string
from collections.abc import Iterator
from typing import Any, NamedTuple

from attrs import Factory, define
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

from memrig import ABSTENTION, plain_text, word_spans
from memrig_inborn import phrasings
from memrig_inborn.heads import Role, Signal, viewpoints

USER, ASSISTANT, END = "<|user|>", "<|assistant|>", "<|end|>"
NOTED = "Noted."
VOCABULARY = 1024
PROSE_SHARE, ABSENT_SHARE, UPDATE_SHARE, ASIDE_SHARE = 0.12, 0.15, 0.15, 0.12
NOISE = 0.06
"""The share of a wording's own words that are swapped for any word, so that new ones do no harm."""
USER_WEIGHT = 0.2
"""Of the loss on a user's tokens, many of which are random."""
# A space opens each turn, so that a value has the same tokens where it is stated and given.
_TEMPLATE = (
    "{% for message in messages %}<|{{ message.role }}|> {{ message.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
_ONSETS = [*"bbcddfghjkkllmmnnprrssttvwyz", *"br ch cl dr fl gr kh ph qu sh st th tr x".split(), ""]  # noqa: SIM905
_VOWELS = [*"aaaaeeeeiiiooouuy", "ai", "au", "ea", "ee", "ia", "ie", "oo", "ou"]
_CODAS = [*[""] * 14, *"dfkllmnnnprrsstxz", "ck", "ld", "ll", "ng", "nd", "rt", "sh", "tt", "w"]


class Turn(NamedTuple):
    text: str
    roles: list[Role]
    """Of each character."""
    reply: str
    signal: Signal = Signal.NONE
    """TOKEN if the reply is a stored value."""


@define
class Row:
    """One sequence. Each token has its weight in the loss, and what the store gives there."""

    tokens: list[int] = Factory(list)
    weights: list[float] = Factory(list)
    signals: list[int] = Factory(list)
    words: list[tuple[int, int, int, int]] = Factory(list)
    """Each word's three viewpoints, and its role."""

    def extend(self, tokens: list[int], weight: float) -> None:
        self.tokens += tokens
        self.weights += [weight] * len(tokens)
        self.signals += [Signal.NONE] * len(tokens)


class Dialogues:
    def __init__(self, seed: object) -> None:
        self.rng = random.Random(f"inborn {seed}")
        self.paragraphs = [text for document in plain_text("train") for text in document]
        self._words = sorted(set(re.findall(r"\b[a-z]{2,}\b", " ".join(self.paragraphs))))

    def turns(self) -> Iterator[Turn]:
        """Up to four facts, which often share a subject or a relation, and then questions."""
        rng = self.rng
        subjects, relations = [self.name(), self.name()], [self.relation() for _ in range(3)]
        keys = [
            (subject, relation) for subject in subjects for relation in dict.fromkeys(relations)
        ]
        absent, *stated = rng.sample(keys, min(rng.randint(2, 5), len(keys)))
        facts = {}
        for key in stated + stated[: rng.random() < UPDATE_SHARE]:
            facts[key] = self.value()
            yield self.worded(phrasings.STATEMENTS, *key, facts[key])
            if rng.random() < ASIDE_SHARE:
                yield self.aside()
        for key in rng.sample(stated, len(stated)):
            value = None if rng.random() < ABSENT_SHARE else facts[key]
            question = self.worded(phrasings.QUESTIONS, *(key if value else absent))
            signal = Signal.TOKEN if value else Signal.UNKNOWN
            yield question._replace(reply=f"{value or ABSTENTION}.", signal=signal)

    def aside(self) -> Turn:
        words = self.rng.choice(self.paragraphs).split()
        start = self.rng.choice([0, self.rng.randrange(len(words))])
        text = " ".join(words[start : start + self.rng.randint(2, 12)])
        return Turn(text, [Role.OTHER] * len(text), NOTED)

    def worded(self, patterns: list[str], subject: str, relation: str, value: str = "") -> Turn:
        rng, text, roles = self.rng, "", list[Role]()
        parts = {
            "S": (subject, Role.SUBJECT),
            "R": (relation, Role.RELATION if value else Role.ASKED),
            "V": (value, Role.VALUE),
        }
        wording = re.sub(
            r"(?<!')\b[A-Za-z][a-z]+\b(?!')",
            lambda word: rng.choice(self._words) if rng.random() < NOISE else word[0],
            phrasings.drawn(patterns, rng),
        )
        for piece in phrasings.PART.split(wording):
            words, role = parts.get(piece, (piece, Role.OTHER))
            text, roles = text + words, roles + [role] * len(words)
        capitalised = roles[0] is not Role.VALUE and rng.random() < 0.9
        return Turn(text[0].upper()[0] + text[1:] if capitalised else text, roles, NOTED)

    def name(self) -> str:
        rng = self.rng
        later = (
            rng.choice([self._word] * 3 + [self._known])() for _ in range(rng.choice((0, 1, 1, 2)))
        )
        return " ".join(word.capitalize() for word in (self._word(), *later))

    def relation(self) -> str:
        return self._phrase()

    def value(self) -> str:
        rng = self.rng
        number = str(rng.randrange(10 ** rng.randint(1, 6)))
        letters = "".join(rng.choices(string.ascii_uppercase, k=rng.randint(1, 3)))
        script = rng.choice((0x3B1, 0x430, 0x5D0, 0x3042, rng.randrange(0x4E00, 0x9F00)))
        figures = [number, f"{number} {self._known()}", f"{number}{rng.choice(':.-')}{number[:2]}"]
        codes = [f"{letters}{rng.choice(['-', '', ' '])}{number}", f"{number}{letters}"]
        foreign = "".join(chr(script + rng.randrange(24)) for _ in range(rng.randint(2, 4)))
        return rng.choice(
            [*[self.name()] * 5, *[self._phrase()] * 3, number, *figures, *codes, foreign]
        )

    def _phrase(self) -> str:
        kinds = [self._known] * 3 + [self._word]
        return " ".join(self.rng.choice(kinds)() for _ in range(self.rng.randint(1, 2)))

    def _known(self) -> str:
        return self.rng.choice(self.rng.choice((self._words, phrasings.NOUNS)))

    def _word(self) -> str:
        rng = self.rng
        syllables = [_ONSETS, _VOWELS, _CODAS] * rng.choice((1, 2, 2, 2, 3))
        word = "".join(map(rng.choice, syllables))
        return word.replace(rng.choice("aeiou"), rng.choice("áäåéèíïóöøúü"), rng.random() < 0.15)


def build_tokenizer() -> Any:
    """Byte-level BPE, fitted to the training text."""
    source, backend = Dialogues("tokenizer"), Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    said = [text for _ in range(500) for turn in source.turns() for text in (turn.text, turn.reply)]
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=[USER, ASSISTANT, END],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator((f" {text}" for text in (*source.paragraphs, *said)), trainer)
    return PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=END, chat_template=_TEMPLATE)


def rows(tokenizer: Any, seed: int, length: int) -> Iterator[Row]:
    """Without end. Each has at least `length` tokens, and is to be cut there."""
    source, backend = Dialogues(seed), tokenizer.backend_tokenizer
    user, assistant, end = map(backend.token_to_id, (USER, ASSISTANT, END))
    prose = [token for text in source.paragraphs for token in backend.encode(f" {text}").ids]
    while True:
        row = Row()
        if source.rng.random() < PROSE_SHARE:
            start = source.rng.randrange(len(prose) - length)
            row.extend(prose[start : start + length], 1.0)
        while len(row.tokens) < length:
            for turn in source.turns():
                said, first = backend.encode(f" {turn.text}"), len(row.tokens) + 1
                row.extend([user, *said.ids, end, assistant], USER_WEIGHT)
                if (last := len(row.tokens) - 1) >= length - 1:
                    break
                token_at = {
                    c: first + n for n, span in enumerate(said.offsets) for c in range(*span)
                }
                spans = word_spans(turn.text)
                views = viewpoints([token_at[stop] for _, stop in spans], last)
                row.words += [(*v, turn.roles[s]) for v, (s, _) in zip(views, spans, strict=True)]
                reply = backend.encode(f" {turn.reply[:-1]}").ids
                row.extend([*reply, *backend.encode(".").ids, end], 1.0)
                signals = signals_of(turn.signal, len(reply))
                row.signals[last : last + len(signals)] = signals
        yield row


def signals_of(signal: Signal, tokens: int) -> list[Signal]:
    """From the last prompt token on, for a value of so many tokens."""
    return [signal] * tokens + [Signal.END] if signal is Signal.TOKEN else [signal]
