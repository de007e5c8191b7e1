"""What the built-in judge and `addressed`'s intent classifier learn from. All is model-written.

Each call draws other wordings of the same facts. A statement is a triple's sentence, a note, or
a question with its answer.
"""

import json
import re
import tomllib
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from random import Random

from memrig_addressed.examples import Fact, facts, filled, name

DATA = Path(__file__).parent / "data"
CHAINS = [
    json.loads(line) for line in (DATA / "judge_chains.jsonl").read_text("utf-8").splitlines()
]
REQUESTS = (
    "So what is {}?", "Who was {}?", "what's {}", "{}", "{}?", "Tell me {}, please.", "I need {}.",
    "Can you give me {}?", "Remind me of {}.", "Do you happen to know {}?", "Have you got {}?",
    "Would you find {} for me?", "Any idea about {}?", "I can't recall {}.", "Quick one: {}?",
    "Could you check {} today?", "Is there a record of {}?", "Sorry, what was {} again?",
)  # fmt: skip
FORMER = "previous", "former", "old", "earlier", "prior", "last but one"
Pair = tuple[str, str, bool]
"""A question, a statement, and whether it holds what the question is about."""


def pairs(rng: Random) -> Iterator[Pair]:
    for _, group in groupby(facts(), lambda fact: fact.kind):
        about = list(group)
        for fact in about:
            siblings = [other for other in about if other.relation != fact.relation]
            for pair in (*_plain(rng, fact, siblings), *_special(rng, fact, siblings)):
                yield _renamed(rng, pair, fact)
    for chain in CHAINS:
        for question in chain["asks"]:
            yield question, _chain(chain["relations"], chain["value"]), True
            yield question, _wrong_chain(rng, chain["relations"], chain["value"]), False


def _plain(rng: Random, fact: Fact, siblings: Sequence[Fact]) -> Iterator[Pair]:
    for question in rng.sample(fact.asks, len(fact.asks) - 1):
        yield question, _statement(rng, fact, unlike=question), True
    for question in fact.near:
        yield question, _statement(rng, fact), False
    for other in (rng.choice(siblings), rng.choice(rng.choice([siblings, facts()]))):
        yield rng.choice(other.asks), _statement(rng, fact), False


def _special(rng: Random, fact: Fact, siblings: Sequence[Fact]) -> Iterator[Pair]:
    """One of the rarer kinds of question."""
    sibling, second = rng.choices(siblings, k=2)
    stranger, question, value = rng.choice(facts()), rng.choice(fact.asks), rng.choice(fact.values)
    match rng.randrange(8):
        case 0 | 1 as kind:
            question = fact.previous if kind else filled(fact.claim, value=value)
            yield question, _statement(rng, fact), True
            yield question, _statement(rng, sibling), False
        case 2 | 3:  # X is the value
            reverse, turned = filled(fact.reverse, value="X"), _statement(rng, fact, turned=True)
            yield reverse, turned, True
            yield rng.choice(
                [
                    (reverse, _statement(rng, fact), False),
                    (question, turned, False),
                    (rng.choice(stranger.asks), turned, False),
                ]
            )
        case 4:
            both = _joined(rng, question, rng.choice(sibling.asks))
            yield both, _statement(rng, fact), True
            yield both, _statement(rng, second), second is sibling
        case 5:  # what is asked for only describes the subject
            yield (
                rng.choice(stranger.asks),
                _named(_statement(rng, fact), f"the {stranger.relation} X"),
                False,
            )
            yield (
                question,
                _named(_statement(rng, fact, question), f"the {stranger.relation} X"),
                True,
            )
        case _:
            yield fact.further, _statement(rng, fact), False
            yield question, _chain(rng.sample([fact.relation, stranger.relation], 2), value), False


def _statement(rng: Random, fact: Fact, unlike: str = "", *, turned: bool = False) -> str:
    asked = rng.choice([question for question in fact.asks if question != unlike])
    forms = f"The {fact.relation} of X is V.", fact.note, f"{asked} V."
    (form,) = rng.choices(forms, (10, 7, 3))
    return filled(form, name(rng), "X") if turned else filled(form, value=rng.choice(fact.values))


def _renamed(rng: Random, pair: Pair, fact: Fact) -> Pair:
    """A name may be left unmasked. On either side it may have an article, or its kind."""
    question, statement, label = pair
    kind = fact.kind.split()[-1]
    forms = rng.choices(("X", "the X", f"the {kind} X", f"X {kind}"), (32, 5, 2, 1), k=2)
    asked, stated = [name(rng)] * 2 if rng.random() < 0.08 else forms
    return _named(question, asked), _named(statement, stated), label


def _named(text: str, subject: str) -> str:
    return re.sub("(?i)the the", "the", filled(text, subject))


def _chain(relations: Sequence[str], value: str) -> str:
    return f"The {' of the '.join(reversed(relations))} of X is {value}."


def _wrong_chain(rng: Random, relations: list[str], value: str) -> str:
    """With a hop left out, changed or added, or the wrong way round."""
    hop, stranger = rng.randrange(len(relations)), rng.choice(facts())
    before, after = relations[:hop], relations[hop + 1 :]
    return rng.choice(
        [
            _chain([*before, *after], value if after else name(rng)),
            _chain([*before, stranger.relation, *after], value if after else stranger.values[0]),
            _chain([*relations, stranger.relation], stranger.values[0]),
            _chain(relations[::-1], name(rng)),
        ]
    )


def _joined(rng: Random, *questions: str) -> str:
    first, second = rng.sample(questions, 2)
    second = filled(second, rng.choice(["X", "X", "it", name(rng)]))
    return f"{first.rstrip('?.')}{rng.choice([' and', ', and'])} {second}"


def _request(rng: Random, fact: Fact) -> tuple[str, str]:
    """One frame serves each intent, so that only the phrase in it tells them apart."""
    intent = rng.choice(["value", "value", "previous", "further"])
    adjective = rng.choice(FORMER if intent == "previous" else ("", "", "", "current", "new"))
    phrase = "X"
    for relation in (fact.relation, rng.choice(facts()).relation)[: 1 + (intent == "further")]:
        noun = f"{adjective} {relation}".strip()
        phrase = rng.choice(
            [f"{phrase}'s {noun}", f"the {noun} {rng.choice(['of', 'for'])} {phrase}"]
        )
    return rng.choice(REQUESTS).format(phrase), intent


def sentences(rng: Random) -> Iterator[tuple[str, str]]:
    """Each with its intent."""
    written = tomllib.loads((DATA / "intent_sentences.toml").read_text("utf-8"))
    drawn = [(text, intent) for intent, group in written.items() for text in group] * 2
    drawn += [(rng.choice(chain["asks"]), "further") for chain in CHAINS * 2]
    for fact in facts():
        value, asked = rng.choice(fact.values), rng.sample(fact.asks, 3)
        drawn += [(question, "value") for question in asked[:2]]
        drawn += [_request(rng, fact)] * (rng.random() < 0.5)
        drawn += rng.sample(
            [
                (filled(fact.claim, value=value), "verdict"),
                (fact.previous, "previous"),
                (fact.further, "further"),
                (filled(fact.reverse, value=rng.choice([value, value, "X"])), "reverse"),
                rng.choice(
                    [
                        (filled(fact.note, value=value), "remark"),
                        (_joined(rng, asked[2], rng.choice(rng.choice(facts()).asks)), "several"),
                    ]
                ),
            ],
            2,
        )
    for text, intent in drawn:
        text = re.sub(r"\bY\b", name(rng), text.rstrip("?.") if rng.random() < 0.1 else text)
        yield _named(text, rng.choices(("X", "the X", name(rng)), (14, 3, 3))[0]), intent


def notes(rng: Random) -> Iterator[tuple[str, str, tuple[int, int]]]:
    """A question, a note, and where in it the answer starts and ends: nowhere, if it has none."""
    for fact in facts():
        kinds = [(question, "V") for question in rng.sample(fact.asks, 3)]
        for question, mark in (*kinds, rng.choice([(fact.reverse, "X"), (fact.near[0], "")])):
            value = rng.choice(fact.values)
            subject = rng.choice(["", "", "", "", "Dr. ", "the "]) + name(rng)
            before, after = (
                filled(other.note, rng.choice([subject, name(rng)]), other.values[0])
                * (rng.random() < 0.15)
                for other in rng.sample(facts(), 2)
            )
            opening = f"{before} " + filled(re.split(rf"\b{mark}\b", fact.note)[0], subject, value)
            end = len(opening) + len(filled(mark, subject, value))
            note = f"{before} {filled(fact.note, subject, value)} {after}"
            asked = filled(question, rng.choice([subject, subject, subject.split()[-1]]), value)
            yield asked, note, (len(opening), end) if mark else (0, 0)
