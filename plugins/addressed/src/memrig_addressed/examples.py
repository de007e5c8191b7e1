"""The model-written examples in data/, which calibrate the encoder and train the reader.

They name no relation of memrig's worlds or of MQuAKE. In them X is a subject, and V a value.
"""

import json
import random
import re
import tomllib
import zlib
from enum import StrEnum
from functools import cache
from importlib.resources import files
from typing import NamedTuple


class WordKind(StrEnum):
    ORDINARY = "ordinary"
    NAME = "name"
    TITLE = "title"
    PARTICLE = "particle"  # joins the parts of a name


class Fact(NamedTuple):
    kind: str
    """Of its subject, as "a ferry". The facts of one subject stand together."""
    relation: str
    values: list[str]
    note: str
    asks: list[str]
    near: list[str]
    """Questions that no fact of the subject answers."""
    claim: str
    previous: str
    reverse: str
    further: str


def _read(name: str) -> str:
    return (files(__package__) / "data" / name).read_text(encoding="utf-8")


_WORDS = tomllib.loads(_read("words.toml"))
ALIASES: list[str] = _WORDS["aliases"]
WORDS = {word: WordKind(kind) for kind, group in _WORDS["kinds"].items() for word in group}


def digest() -> int:
    return zlib.crc32((_read("words.toml") + _read("facts.jsonl")).encode())


@cache
def facts() -> list[Fact]:
    return [Fact(**json.loads(line)) for line in _read("facts.jsonl").splitlines()]


def name(rng: random.Random) -> str:
    syllables = "ar bel cor dra el fen gil har is jor kel lun mor ny os pra quin rho sel tor ul wyn"
    parts = ("".join(rng.choices(syllables.split(), k=rng.randint(2, 3))) for _ in range(2))
    return " ".join([*parts][: rng.randint(1, 2)]).title()


def filled(text: str, subject: str = "X", value: str = "V") -> str:
    return re.sub(r"\b[XV]\b", lambda mark: subject if mark[0] == "X" else value, text)
