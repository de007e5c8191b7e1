"""From the roles that the model gives a turn's words, to an exact address."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from memrig import RelationStore, words
from memrig_inborn.heads import Role

Key = tuple[str, str]
"""A subject and a relation, each as its folded words."""


class Emitted(NamedTuple):
    subject: str
    relation: str
    value: str
    asked: str

    @classmethod
    def of(cls, text: str, spans: Sequence[tuple[int, int]], roles: Sequence[int]) -> "Emitted":
        """A subject or a value is one run of words, the longest. A relation may be in pieces."""
        runs: dict[int, list[str]] = defaultdict(list)
        for role, group in groupby(zip(roles, spans, strict=True), lambda pair: pair[0]):
            run = [span for _, span in group]
            start, stop = run[0][0], run[-1][1]
            start -= text[start - 1 : start] == "@"  # these two signs are no words
            runs[role].append(text[start : stop + text.startswith("%", stop)])
        subject, value = (max(runs[r], key=len, default="") for r in (Role.SUBJECT, Role.VALUE))
        relation, asked = (" ".join(runs[role]) for role in (Role.RELATION, Role.ASKED))
        return cls(folded(subject), folded(relation), value, folded(asked))


def folded(text: str) -> str:
    return " ".join(words(text))


class Store:
    def __init__(self, capacity: int | None) -> None:
        self.exact = RelationStore(capacity)
        self._relations: dict[str, dict[str, None]] = defaultdict(dict)

    def write(self, key: Key, value: str, record: str) -> None:
        self.exact.write(key, value, record)
        subject, relation = key
        self._relations[subject].pop(relation, None)
        self._relations[subject][relation] = None

    def select(self, subject: str, asked: str) -> Key:
        """A hard select among the subject's keys, evicted ones too.

        One of the two relations must have all the other's words, so that a word too many does no
        harm, and "shoe size" is not "hat size". The nearest in length wins, and then the latest.
        """
        wanted = set(asked.split())
        nested = [
            relation
            for relation in reversed(self._relations.get(subject, {}))
            if (own := set(relation.split())) <= wanted or wanted <= own
        ]
        return subject, min(nested, key=lambda r: len(wanted ^ set(r.split())), default=asked)
