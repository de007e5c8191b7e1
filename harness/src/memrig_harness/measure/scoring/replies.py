"""Which values a reply gives as its answer."""

import regex
from rapidfuzz.distance import LCSseq

from memrig import ABSTENTION, names, words
from memrig.panels import Probe
from memrig_harness.measure.scoring.reading import Text, inside
from memrig_harness.measure.scoring.rivals import Rivals
from memrig_harness.measure.scoring.terms import keys_of

_THOUGHT = regex.compile(r"\A.*</think>|<think>.*\Z", regex.DOTALL)
_DECIMALS = regex.compile(r"\.\d+")
_GUESSES = "(several guesses)"
MAX_OTHER_ANSWERS = 3
"""A reply that names more of its file's other answers than this is guessing, in whatever form."""


def final_answer(reply: str) -> str:
    """The reply without any <think> trace. Some models write one though their template has none."""
    return str(_THOUGHT.sub("", reply)).strip()


def is_correct(reply: str, probe: Probe) -> bool:
    if probe.answer == ABSTENTION:
        return _abstains(final_answer(reply), probe)
    return parse(reply, probe) == {probe.answer, *probe.also}


def parse(reply: str, probe: Probe) -> frozenset[str]:
    """Which of the probe's answers and rivals the reply asserts."""
    # An answer that itself looks like a thinking trace could never be given outside one.
    text = Text(reply if _THOUGHT.search(probe.answer) else final_answer(reply))
    mentions = _mentions(text, probe)
    quoted = {n for span in (*mentions, *text.shared_with(Text(probe.question))) for n in span}
    given = {span: value for span, value in mentions.items() if not text.denies(span, quoted)}
    right = [span for span, value in given.items() if value in (probe.answer, *probe.also)]
    if not right:
        return frozenset(given.values())
    first = min(right, key=lambda span: span.start)
    asserted = {
        value for span, value in given.items() if span in right or not text.is_aside(span, first)
    }
    guesses = (
        text.lists_others(first, right) or _others_named(text, probe, quoted) > MAX_OTHER_ANSWERS
    )
    return frozenset(asserted | {_GUESSES} if guesses else asserted)


def says(reply: str, value: str, probe: Probe) -> bool:
    """Whether the reply names the value at all, and not only inside another step's answer."""
    text = Text(reply)
    covers = [*_earlier_hop_spans(text, probe), *text.find(probe.answer)]
    return any(not inside(span, covers) for span in text.find(value))


def is_exact(reply: str, text: str) -> bool:
    """Whether the reply is these terms and no others."""
    return keys_of(final_answer(reply)) == keys_of(text)


def overlap(reply: str, answer: str) -> float:
    """The share of the answer's words that the reply gives in order: ROUGE-L recall."""
    return LCSseq.similarity(words(final_answer(reply)), words(answer)) / len(words(answer))


def _mentions(text: Text, probe: Probe) -> dict[range, str]:
    """The spans that name the answer or a rival, except those that only echo the question."""
    question = Text(probe.question)
    rivals = probe.rivals.within(text.keys) if isinstance(probe.rivals, Rivals) else probe.rivals
    # A rival that the question names is an echo, unless the question offers the answer beside it.
    offered = bool(question.find(probe.answer))
    mentions = {span: rival for rival in rivals for span in text.find(rival)}
    covers = [*mentions]
    mentions = {
        span: rival for span, rival in mentions.items() if offered or not question.find(rival)
    }
    mentions |= {span: probe.answer for name in probe.aliases for span in text.find(name)}
    for value in (probe.answer, *probe.also):
        # 3.10 is 3.1, except where both are values.
        spans = text.find(value)
        mentions |= {
            span: value
            for span in spans
            if not _matches_other_decimals(text, span, mentions.get(span), value)
        }
    # "mezzo soprano" hides the "soprano" in it, and "Czech Republic" its "Czech".
    covers += [*mentions, *text.find(probe.question), *_earlier_hop_spans(text, probe)]
    # Repeating a word pair from the question is an echo, unless the question offers a choice.
    return {
        span: value
        for span, value in mentions.items()
        if not inside(span, covers) and ("or" in question.keys or not text.echoes(span, question))
    }


def _matches_other_decimals(text: Text, span: range, other: str | None, value: str) -> bool:
    """Whether the text has the other value's decimals, and not this one's."""
    of_value, of_other = (_DECIMALS.findall(name or "") for name in (value, other))
    in_text = _DECIMALS.findall(" ".join(text.terms[n].typed for n in span))
    return bool(of_value and of_other) and of_value != of_other == in_text


def _others_named(text: Text, probe: Probe, quoted: set[int]) -> int:
    if not isinstance(probe.rivals, Rivals):
        return 0
    spans = {span for name in probe.rivals.file.within(text.keys) for span in text.find(name)}
    hops = _earlier_hop_spans(text, probe)
    others = (s for s in spans if quoted.isdisjoint(s) and s not in hops and not inside(s, spans))
    return len({text.keys[span.start : span.stop] for span in others})


def _earlier_hop_spans(text: Text, probe: Probe) -> list[range]:
    earlier = (probe.bridge or "", *probe.passed_through)
    return [span for answer in earlier for span in text.find(answer)]


def _abstains(reply: str, probe: Probe) -> bool:
    """The first sentence must refuse: "It is Rex. I do not know more." does not abstain."""
    opening = regex.split(r"[.!?\n]", reply, maxsplit=1)[0]
    refuses = any(names(opening, phrase) for phrase in (probe.answer, *probe.aliases))
    return refuses and set(_mentions(Text(reply), probe).values()) <= {probe.answer}
