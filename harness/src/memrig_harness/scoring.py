"""Reading a reply: which answers it names, and which of the world's words it holds."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator

import regex
from rapidfuzz.distance import LCSseq

from memrig import ABSTENTION
from memrig.atoms import Words, names, words
from memrig.panels import Probe

_THOUGHT = regex.compile(r"\A.*</think>|<think>.*\Z", regex.DOTALL)


class Pool:
    """Values that many probes have as rivals, indexed so that scoring does not walk them all."""

    def __init__(self, values: Iterable[str]) -> None:
        self.values = {words(value): value for value in values}
        self._lengths = {len(name) for name in self.values} - {0}

    def named_in(self, said: Words) -> list[str]:
        runs = (said[start : start + n] for start in range(len(said)) for n in self._lengths)
        return [self.values[run] for run in runs if run in self.values]


class Rivals(Collection[str]):
    """A pool without the answer, and some others."""

    def __init__(self, pool: Pool, answer: str, others: Iterable[str] = ()) -> None:
        self.pool, self._answer = pool, words(answer)
        self.others = [each for each in others if words(each) not in pool.values]

    def __len__(self) -> int:
        return len(self.pool.values) - (self._answer in self.pool.values) + len(self.others)

    def __iter__(self) -> Iterator[str]:
        yield from self.others
        yield from (value for name, value in self.pool.values.items() if name != self._answer)

    def __contains__(self, value: object) -> bool:
        return any(value == each for each in self)


def final_answer(reply: str) -> str:
    """The reply without its thinking trace. A trace that never closes leaves nothing after it."""
    return str(_THOUGHT.sub("", reply)).strip()


def parse(reply: str, probe: Probe) -> frozenset[str]:
    """Which of the probe's answer and rivals the reply gives."""
    # An answer that itself looks like a thinking trace could never be given outside one.
    said = words(reply if _THOUGHT.search(probe.answer) else final_answer(reply))
    question, rivals = words(probe.question), probe.rivals
    if isinstance(rivals, Rivals):
        rivals = [*rivals.pool.named_in(said), *rivals.others]
    candidates = {words(rival): rival for rival in rivals}
    candidates |= {words(name): probe.answer for name in (probe.answer, *probe.aliases)}
    mentions = [
        (span, value, name) for name, value in candidates.items() for span in _spans(said, name)
    ]
    # "mezzo soprano" hides the "soprano" in it, and a repeat of the question hides all in it.
    covers = [span for span, _, _ in mentions] + _spans(said, question)
    # A rival that the question names is an echo, unless the question offers the answer beside it.
    offered = names(probe.question, probe.answer)
    return frozenset(
        value
        for span, value, name in mentions
        if not any(_inside(span, cover) for cover in covers)
        and (value == probe.answer or offered or not _spans(question, name))
    )


def is_correct(reply: str, probe: Probe) -> bool:
    if probe.answer == ABSTENTION:  # "It is Rex. I do not know more." is no abstention
        opening = re.split(r"[.!?\n]", final_answer(reply), maxsplit=1)[0]
        if not any(names(opening, each) for each in (probe.answer, *probe.aliases)):
            return False
    return parse(reply, probe) == {probe.answer}


def is_exact(reply: str, text: str) -> bool:
    """Whether the reply is these words and no others."""
    return words(final_answer(reply)) == words(text)


def overlap(reply: str, answer: str) -> float:
    """The share of the answer's words that the reply gives in order: ROUGE-L recall."""
    return LCSseq.similarity(words(final_answer(reply)), words(answer)) / len(words(answer))


def leaks(reply: str, world: Iterable[str]) -> bool:
    """Whether a run of ASCII letters and digits in the reply is a word of the world."""
    found = {word.lower() for word in re.findall(r"[A-Za-z0-9]+", reply)}
    return any(word.lower() in found for word in world)


def leaks_unicode(reply: str, world: Iterable[str]) -> bool:
    """As `leaks`, in any script, and through accents, widths and invisible characters."""
    said = words(_unmarked(reply))
    return any(_spans(said, words(_unmarked(word))) for word in world)


def _unmarked(text: str) -> str:
    return str(regex.sub(r"[\p{Mn}\p{Cf}]", "", unicodedata.normalize("NFKD", text)))


def _spans(said: Words, name: Words) -> list[range]:
    starts = (start for start, word in enumerate(said) if name and word == name[0])
    return [range(s, s + len(name)) for s in starts if said[s : s + len(name)] == name]


def _inside(span: range, cover: range) -> bool:
    return len(span) < len(cover) and cover.start <= span.start and span.stop <= cover.stop
