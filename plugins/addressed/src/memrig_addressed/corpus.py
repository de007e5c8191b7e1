"""Generated facts and questions about them, from which the channel and the reader learn.

facts      Whooc's barber is Plethain.      Which tea did Plethain sip? Skoul.
question   Remind me, what drink does the hairdresser of Whooc drink?
path       (0, 1)
"""

import random
import re
from functools import cache
from typing import NamedTuple

from attrs import evolve, frozen

from memrig import plain_text
from memrig_addressed import lexicon, templates
from memrig_addressed.index import Entry
from memrig_addressed.lexicon import PORTIONS, RELATIONS, SORTS, Relation
from memrig_addressed.vectors import CUES


@frozen(kw_only=True)
class Drill:
    """A question that trains the channel, with its facts and labels."""

    facts: tuple[Entry, ...]
    question: str
    path: tuple[int, ...] = ()
    """Which facts it asks for. Empty if it asks for none."""
    unwritten: bool = False
    """True if it asks plainly for one fact, which is not there."""
    previous: bool = False
    sentence: bool = False
    more: bool = False
    open: bool = False


class Rehearsal(NamedTuple):
    """A prompt and reply that train the reader."""

    prompt: str
    lead: str
    """The words of the reply that lead up to the value."""
    value: str
    more: bool = False
    """Whether more than a sentence is asked for."""


def drill(rng: random.Random) -> Drill:
    """A chain of up to three facts among others, and one prompt about its first subject."""
    chain, hops = rng.sample(RELATIONS, 3), rng.choices((1, 2, 3), (55, 38, 7))[0]
    if rng.random() < 0.15:
        chain[1] = chain[0]
    edges = _fact_graph(rng, chain[: max(hops, rng.choice((1, 1, 2, 3)))])
    names = [lexicon.name(rng), *(lexicon.figure(rng, r) or lexicon.name(rng) for _, r in edges)]
    sorts = [rng.choice(SORTS), *(rng.choice(relation.sorts) for _, relation in edges)]
    rich = rng.random() < 0.55
    facts = tuple(
        _entry(rng, str(n), relation, names[about], sorts[about], names[n + 1], rich=rich)
        for n, (about, relation) in enumerate(edges)
    )
    if hops == 1 and rng.random() < 0.1:
        choices = rng.choices((templates.ABOUT, templates.ASIDES, templates.UNWRITTEN), (3, 2, 1))[
            0
        ]
        prompt = _noisy(rng, rng.choice(choices).format(s=names[0]))
        return Drill(
            facts=facts,
            question=prompt,
            open=choices is templates.ABOUT,
            unwritten=choices is templates.UNWRITTEN,
        )
    subject, answerable = names[0], rng.random() > (0.25 if hops == 1 else 0.35)
    if not answerable:
        link = rng.randrange(hops)
        chain[link] = _unlike(rng, [relation for about, relation in edges if about == link])
    if other := rng.random() < 0.04:  # a different name that contains this one
        subject = " ".join(rng.sample([subject, lexicon.name(rng)], 2))
    elif rng.random() < 0.12:
        sort, portion = sorts[0], rng.choice(PORTIONS)
        subject = (
            rng.choice((f"the {sort} ", f"the {sort} of ", f"a {portion} of ", "the ")) + subject
        )
    lead = ""
    if not other and (draw := rng.random()) < 0.1:
        pronoun = hops > 1 and draw < 0.04
        lead = worded(
            rng,
            rng.choice(templates.INTRODUCTIONS if pronoun else templates.LEADS),
            chain[0],
            subject,
        )
        subject = "it"
    for number, relation in enumerate(chain[: hops - 1]):
        choices = (
            templates.BRIDGES if rng.random() < 0.65 else templates.VERB_BRIDGES[relation.voice]
        )
        if not (lead and pronoun and number == 0):
            subject = worded(rng, rng.choice(choices), relation, subject)
    asked = _asked(rng, Drill(facts=facts, question=""), chain[hops - 1], subject, lead)
    if other or not answerable:
        return evolve(asked, unwritten=hops == 1 and not other)
    if rng.random() < 0.03:  # the question is already answered, and another follows
        later = question(rng, rng.choice(RELATIONS), lexicon.name(rng))
        return Drill(facts=facts, question=f"{asked.question} {lexicon.name(rng)}. {later}")
    return evolve(asked, path=tuple(range(hops)))


def _fact_graph(rng: random.Random, chain: list[Relation]) -> list[tuple[int, Relation]]:
    """Each fact's subject and relation. Subject 0 comes first, and n + 1 is the value of fact n."""
    edges = list(enumerate(chain))
    if len(chain) > 1 and chain[0] != chain[1] and rng.random() < 0.6:
        edges += [(0, chain[1]), (len(edges) + 1, chain[0])]  # the same hops, in the other order
    for about in range(len(chain) + 1):
        others = [*chain, *rng.sample(RELATIONS, 2), *(_unlike(rng, chain) for _ in range(2))]
        for relation in rng.choices(others, k=rng.choice((0, 0, 1, 3))):
            if (about, relation) not in edges:
                edges.append((about, relation))
    return edges


def question(rng: random.Random, relation: Relation, subject: str, adjective: str = "") -> str:
    choices = (
        templates.BY_NOUN if adjective or rng.random() < 0.55 else templates.BY_VERB[relation.voice]
    )
    return _capitalised(worded(rng, rng.choice(choices), relation, subject, adjective))


def worded(
    rng: random.Random, template: str, relation: Relation, subject: str, adjective: str = ""
) -> str:
    """Fills in a template. A relation's first wording is the likeliest, like its usual name."""

    def usual(options: list[str] | list[list[str]]) -> int:
        return 0 if rng.random() < 0.6 else rng.randrange(len(options))

    base, past = relation.verbs[usual(relation.verbs)]
    verb, space, rest = base.partition(" ")
    if subject.startswith(("the ", "a ", "whoever ")):
        template = template.replace("the {s} {n}", "the {n} of {s}")
        # "The kettle of X's colour" would be read the other way round.
        template = template.replace("{s}'s {n}'s name", "the name of the {n} of {s}")
        template = re.sub(r"{s}'s ({[nt]})", r"the \1 of {s}", template)
    return template.format(
        s=subject,
        n=f"{adjective} {relation.nouns[usual(relation.nouns)]}".strip(),
        t=relation.sorts[usual(relation.sorts)],
        w=relation.asks if rng.random() < 0.8 else "what",
        v=base,
        vs=f"{verb}s{space}{rest}",
        ved=past,
    )


def rehearsal(rng: random.Random) -> Rehearsal:
    relation, subject = rng.choice(RELATIONS), lexicon.name(rng)
    # One wording of each part, so that the reply repeats the question's.
    relation = relation._replace(
        nouns=[rng.choice(relation.nouns)],
        sorts=[rng.choice(relation.sorts)],
        verbs=[rng.choice(relation.verbs)],
    )
    if rng.random() < 0.25:
        subject = worded(rng, rng.choice(templates.BRIDGES), rng.choice(RELATIONS), subject)
    template = rng.choice(
        templates.BY_NOUN if rng.random() < 0.6 else templates.BY_VERB[relation.voice]
    )
    asked = _capitalised(worded(rng, template, relation, subject))
    if rng.random() < 0.25:
        return Rehearsal(asked, "", lexicon.value(rng))
    if "{n}" in template:
        lead = "{s}'s {n} is" if "{s}'s" in template else "The {n} of {s} is"
    elif relation.voice == "@":
        lead = "{s} was {ved} at"
    elif relation.voice:
        lead = "The {t} that {ved} {s} is" if "{t}" in template else "{s} was {ved} by"
    else:
        lead = rng.choice(("{s} {vs}", "{s} {ved}", "The {t} that {s} {vs} is"))
    lead = _capitalised(worded(rng, lead, relation, subject))
    request = rng.choice(templates.SENTENCE + templates.MORE)
    return Rehearsal(
        _with_request(rng, asked, request), lead, lexicon.value(rng), request in templates.MORE
    )


def _asked(rng: random.Random, empty: Drill, relation: Relation, subject: str, lead: str) -> Drill:
    previous, adjective, adverb = rng.random() < 0.17, "", ""
    if previous or rng.random() < 0.2:
        if rng.random() < 0.5:
            adjective = rng.choice(
                templates.EARLIER_ADJECTIVES if previous else templates.NOW_ADJECTIVES
            )
        else:
            adverb = rng.choice(templates.EARLIER if previous else templates.NOW)
    if (draw := rng.random()) < 0.25 and not lead:
        by_verb = draw < 0.1 and not adjective
        template = rng.choice(
            templates.VERB_OPENINGS[relation.voice] if by_verb else templates.NOUN_OPENINGS
        )
        opening = f"{adverb}, {worded(rng, template, relation, subject, adjective)}".lstrip(", ")
        opening = _noisy(rng, _capitalised(opening), unfinished=True)
        return evolve(empty, question=opening, previous=previous)
    text = question(rng, relation, subject, adjective)
    if draw > 0.94 and not adjective:
        text = _capitalised(worded(rng, rng.choice(templates.BY_SORT), relation, subject))
    if adverb and rng.random() < (0.35 if previous else 0.1):
        text = _capitalised(
            worded(
                rng, rng.choice(templates.ONCE if previous else templates.SINCE), relation, subject
            )
        )
    elif adverb and rng.random() < 0.25:
        text = _capitalised(f"{adverb}, {text[0].lower()}{text[1:]}")
    elif adverb:
        text = f"{text[:-1]} {adverb}{text[-1]}"
    if lead:
        text = _capitalised(f"{lead} {text}").replace("it's", "its").replace("It's", "Its")
    sentence, more = (style := rng.random()) < 0.16, style < 0.08
    if sentence:
        text = _with_request(rng, text, rng.choice(templates.MORE if more else templates.SENTENCE))
    return evolve(
        empty, question=_noisy(rng, text), previous=previous, sentence=sentence, more=more
    )


def _with_request(rng: random.Random, asked: str, request: str) -> str:
    if request.endswith(":") or (rng.random() < 0.25 and not request.startswith(("And", "Then"))):
        return f"{request[:-1]}{rng.choice(':.')} {asked}"
    if rng.random() < 0.2:
        return f"{asked[:-1]}, {request[0].lower()}{request[1:]}"
    return f"{asked} {request}"


def _noisy(rng: random.Random, text: str, *, unfinished: bool = False) -> str:
    if rng.random() < 0.15 and text.endswith(("?", ".")):
        tail = rng.choice(("at the", "in the", "for the", "in your", "from the", "on this", "by"))
        text = f"{text[:-1]} {tail} {rng.choice(_fillers())}{text[-1]}"
    if rng.random() < 0.25:  # insert a filler word anywhere, except next to a name
        parts = text.split(" ")
        free = [n for n in range(1, len(parts)) if parts[n - 1].islower() and parts[n].islower()]
        if free:
            parts.insert(rng.choice(free), rng.choice(_fillers()))
        text = " ".join(parts)
    if (draw := rng.random()) < 0.15:
        text = f"{rng.choice(_prose())} {text}"
    elif draw < 0.27 and not unfinished:
        text = f"{rng.choice(templates.BEFORE)} {text}"
    elif draw < 0.33 and not unfinished:
        text = f"{text} {rng.choice(templates.AFTER)}"
    elif draw < 0.38 and not unfinished:
        text = text.lower().rstrip("?.")
    return text


def _entry(
    rng: random.Random, id: str, relation: Relation, name: str, sort: str, value: str, *, rich: bool
) -> Entry:
    """A rich entry has a named relation and several questions. Others have a single prompt."""

    def subject() -> str:
        return rng.choice((f"the {sort} {name}", f"the {sort} of {name}", *[name] * 6))

    choices = rng.choice((templates.STATEMENTS, templates.VERB_OPENINGS[relation.voice]))
    opening = worded(rng, rng.choice(choices), relation, subject())
    questions = [
        question(rng, relation, subject()) for _ in range(rng.randint(1, 3) if rich else 1)
    ]
    if not rich:
        questions = [opening := questions[0] if rng.random() < 0.7 else opening]
    label = worded(rng, rng.choice(("{n}", "{n}", "{vs}")), relation, name) if rich else ""
    return Entry(id, (id,), name, label, value, f"{opening} {value}.", questions)


def _unlike(rng: random.Random, taken: list[Relation]) -> Relation:
    """A relation not in `taken`. Often a neighbour in the list, which is a hard negative."""
    while True:
        near = RELATIONS.index(rng.choice(taken)) + rng.choice((-1, 1))
        relation = RELATIONS[near % len(RELATIONS)] if rng.random() < 0.4 else rng.choice(RELATIONS)
        if relation not in taken:
            return relation


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


@cache
def _fillers() -> list[str]:
    lowercase = (
        word
        for sentence in _prose()
        for word in sentence.split()
        if word.isalpha() and word.islower()
    )
    return [word for word in lowercase if word not in " ".join(CUES).split()]


@cache
def _prose() -> list[str]:
    text = " ".join(paragraph for document in plain_text("train") for paragraph in document)
    return [sentence + "." for sentence in text.split(". ") if 15 < len(sentence) < 80]
