"""Generated facts and questions about them, from which the channel and the reader learn.

    facts      Whooc's barber is Plethain.      Which tea did Plethain sip? Skoul.
    question   Remind me, what drink does the hairdresser of Whooc drink?
    path       (0, 1)

A frame's fields are s (the subject), n (a noun for the relation), t (a kind of value), w (the
question word), and a verb as v, vs and ved.
"""

import random
import re
from functools import cache
from typing import NamedTuple

from attrs import evolve, frozen

from memrig import plain_text
from memrig_addressed import lexicon
from memrig_addressed.lexicon import PORTIONS, RELATIONS, SORTS, Relation
from memrig_addressed.shelf import Entry
from memrig_addressed.vectors import CUES


def _frames(text: str) -> list[str]:
    return [frame.strip() for frame in re.split(r"\n| \| ", text.strip())]


BY_NOUN = _frames("""
    {w}'s the {n} of {s}? | {w} would be {s}'s {n}? | {w} might the {n} of {s} be?
    What's {s}'s {n} called? | What name has the {n} of {s}? | Which {t} was the {n} of {s}?
    {s}'s {n} would be {w}? | The {n} for {s} was {w}? | {w} counts as the {n} for {s}?
    Give the {n} of {s}. | State {s}'s {n}. | Identify the {n} attached to {s}.
    {s} had which {n}? | What {n} has {s} got? | Regarding {s}, {w} was the {n}?
    I wonder what {s}'s {n} was. | Nobody told me the {n} that {s} ended up with.
    Take {s}. {w} was its {n}? | {s}: {n}? | We need the {n} associated with {s}.
    Which {n} was assigned to {s}? | On the subject of {s}, the {n} was what, exactly?
    Has anyone got a note of the {n} for {s}? | Let me hear which {n} {s} chose.
    Who is the one who was the {n} of {s}? | The {t} that was {s}'s {n}, {w} was that?
    {w} was listed as the {n} of {s}? | What sort of {n} was given for {s} on the form?
    What was the name of the {t} that became {s}'s {n}? | {w} was the {n} used by {s}?
    The {n} of {s} was {w}, and is that {n} any good? | Which {n} can be used for {s}?
    For {s}, {w} turned out to be the {n}? | What was {s} {n}? | {w} got to be {n} to {s}?
    Would you know {s}'s {n}? | Do they mention the {n} of {s}? | Did anyone find out {s}'s {n}?
    The one who's {s}'s {n}, {w}'s that? | In what way did the {n} of {s} get decided?
    What would {s}'s {n}'s name be? | What was {s}'s {n} name? | What name has {s}'s {n} got?
    Which {t} gets named as {s}'s {n}? | {w}'s the {n} at {s} these days? | {w} is {n} over at {s}?
    Which {t} does {s} count as its {n}? | What {n} would {s} be filed under?
    Does {s} have a {n}, and if so {w}? | What {n} shows up on the papers of {s}?
    {w} lies behind {s} as {n}?
    Pull up the {n} on file for {s}. | How good a {n} has {s} got? | {s} goes by which {n}?
""")
BY_VERB = {
    "": _frames("""
        {w} did {s} {v}? | {w} would {s} {v}? | What {t} does {s} {v}? | Which {t} did {s} {v}?
        {s} {ved} which {t}? | {s} {vs} {w}? | Give the {t} that {s} {vs}.
        What was the {t} that {s} {ved}? | Which kind of {t} has {s} {ved}?
        What {t} is {s} known to {v}? | People around {s} say it {vs} which {t}?
        What sort of {t} was used by {s} to {v}? | In the end, {w} did {s} decide to {v}?
        {w} does {s} usually {v}? | {w} did {s} last {v}? | Tell me {w} {s} {vs}.
    """),
    "<": _frames("""
        {w} {ved} {s}? | {w} {vs} {s}? | Which {t} {ved} {s}? | What {t} came to {v} {s}?
        {s} was {ved} by {w}? | By which {t} was {s} {ved}? | Give the {t} that {vs} {s}.
        What was the {t} that {ved} {s}? | Which {t} was asked to {v} {s}?
        Who is the one who {ved} {s}? | What {t} was used to {v} {s}? | {w} has been {ved} {s}?
        Find out {w} {vs} {s}. | Tell me {w} {ved} {s}. | {w} last {ved} {s}? | {w} {vs} for {s}?
    """),
    "@": _frames("""
        {w} was {s} {ved}? | {w} did they {v} {s}? | At which {t} was {s} {ved}?
        {s} got {ved} {w}? | Give the {t} at which {s} was {ved}. | {w} was {s} last {ved}?
        Tell me {w} {s} gets {ved}. | What {t} did people {v} {s} at? | {w} do you {v} {s}?
    """),
}
BY_SORT = _frames("""
    Which {t} suits {s}? | {s} gets linked with what {t}? | What {t} matters to {s}?
    Visitors to {s} come across which {t}? | What was {s}'s {t}? | How {t} is {s}?
""")
NOUN_OPENINGS = _frames("""
    The {n} of {s} was | The {n} for {s} would be | {s}'s {n} was | The usual {n} of {s} was
    {s} {n} | {s}, {n} | {n} of {s} | {s} - {n} | The name of the {n} of {s} was
""")
VERB_OPENINGS = {
    "": _frames("""
        {s} {vs} | {s} {ved} | {s} often {vs} | {s} was known to {v} | {s}, who {ved}
        {s} {vs} the {t} of | {w} did {s} {v}? It {vs} | At {s}, folk {v} | {s} can {v}
    """),
    "<": _frames("""
        {s} was {ved} by | {s}, {ved} by | {s} is often {ved} by | {s}, which was {ved} by
        {s} is {ved} by the {t} of | The {t} that {ved} {s} was
    """),
    "@": _frames("{s} was {ved} at | {s}, {ved} in | {s} got {ved} in the {t} | They {ved} {s} at"),
}
ABOUT = _frames("""
    Tell me about {s}. | What do you know about {s}? | Who is {s}? | What is {s}?
    Describe {s}. | Any news of {s}? | Have you heard of {s}? | Say something about {s}.
""")
ASIDES = _frames("""
    How do you spell {s}? | Translate "{s} is late" into Dutch. | How many letters are in {s}?
    I met {s} yesterday. What is six times seven? | Write a poem about {s}. | Thanks, {s}!
    Does {s} rhyme with anything? | {s} says hello. | Sort these words: plum, {s}, oak.
    Why is {s} sad? | Is {s} real? | What is {s} doing? | What is {s} for?
""")
UNWRITTEN = _frames("""
    How loud is {s}? | How famous is {s}? | Where is {s}? | When was {s}? | Who likes {s}?
    How does {s} feel? | Who kicked {s}?
""")
BRIDGES = _frames("""
    the {n} of {s} | the {n} of {s} | the {n} of {s} | {s}'s {n} | {s}'s {n} | {s}'s {n}
    the {n} for {s} | the {n} at {s} | the {n} that {s} has | the {n} {s} goes with | the {s} {n}
""")
LEADS = _frames("""
    I was reading about {s}. | We saw {s} on Friday, | Think of {s}. | {s} came up at work.
    I am off to {s} soon - | You know {s}?
""")
"""Each goes before a question that says "its" in the name's place."""
INTRODUCTIONS = _frames("{s} has a {n}. | Think of the {n} of {s}. | {s} {n} - | As to {s}'s {n},")
"""And these before one that says "it" for the first hop's value."""
VERB_BRIDGES = {
    "": _frames("the {t} that {s} {vs} | the {t} {s} {ved} | the {t} which {s} {ved}"),
    "<": _frames("the {t} that {vs} {s} | whoever {ved} {s} | the {t} who {ved} {s}"),
    "@": _frames("the {t} at which {s} was {ved} | the {t} that {s} got {ved} at"),
}
STATEMENTS = _frames("The {n} of {s} was | {s}'s {n} remains | {s} has as its {n}")
BEFORE = _frames("""
    Remind me, | Quick question: | Any idea | Hello there. | Out of curiosity, | Help me recall
    Sorry to bother you, but | Can you check | I was wondering: | According to your notes,
    Before I forget, | One last thing: | I need this before noon, | An old friend wants to know:
""")
AFTER = _frames("""
    Thanks. | I lost my notes. | Be brief. | Just the answer. | One word will do. | No rush.
    It slipped my mind. | I need it for a form.
""")
NOW = _frames("now | today | at present | currently | this week | nowadays | again | officially")
NOW += _frames("right now | at this point | for the time being | as things stand | on the whole")
NOW_ADJECTIVES = _frames("current | present | new | latest | actual | official | main | real")
EARLIER = _frames("""
    previously | formerly | earlier on | before now | before the latest one | in the past
    last time | until the switch | back then | before it changed
    until lately | up until now | until last week | before the swap | a while ago
    before | before that | earlier | before this one | before switching
""")
EARLIER_ADJECTIVES = _frames("previous | former | earlier | old | prior | preceding | past | ex")
ONCE = _frames("""
    {w} used to count as {s}'s {n}? | Which {n} did {s} use to have? | {w} used to be {n} to {s}?
    {w} did the {n} of {s} use to be? | {s} used to have which {n}? | What used to be {s}'s {n}?
""")
SINCE = _frames("""
    {s} got rid of the old {n}, so {w} has it now? | Never mind the former {n} of {s}. {w} now?
    The previous {n} of {s} left. {w} is the current one?
""")
SENTENCE = _frames("""
    Answer in a full sentence. | Reply with a complete sentence. | Use a whole sentence.
    Put it in a sentence. | Say it as a statement. | In one sentence, please. | Phrase it fully.
    Write one sentence. | Respond in full sentences. | In a sentence:
""")
MORE = _frames("""
    Explain. | Explain your answer. | Then say why that matters. | Give some detail.
    Write a short paragraph. | Describe it at length. | Tell it as a story. | And why?
    Go on to describe what that is like. | Elaborate, please. | Then add a few remarks.
""")


@frozen(kw_only=True)
class Drill:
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
    held = _graph(rng, chain[: max(hops, rng.choice((1, 1, 2, 3)))])
    names = [lexicon.name(rng), *(lexicon.figure(rng, r) or lexicon.name(rng) for _, r in held)]
    sorts = [rng.choice(SORTS), *(rng.choice(relation.sorts) for _, relation in held)]
    rich = rng.random() < 0.55
    facts = tuple(
        _entry(rng, str(n), relation, names[about], sorts[about], names[n + 1], rich=rich)
        for n, (about, relation) in enumerate(held)
    )
    if hops == 1 and rng.random() < 0.1:
        frames = rng.choices((ABOUT, ASIDES, UNWRITTEN), (3, 2, 1))[0]
        prompt = _noisy(rng, rng.choice(frames).format(s=names[0]))
        return Drill(
            facts=facts, question=prompt, open=frames is ABOUT, unwritten=frames is UNWRITTEN
        )
    subject, answerable = names[0], rng.random() > (0.25 if hops == 1 else 0.35)
    if not answerable:
        link = rng.randrange(hops)
        chain[link] = _unlike(rng, [relation for about, relation in held if about == link])
    if other := rng.random() < 0.04:  # another's name, which holds this one
        subject = " ".join(rng.sample([subject, lexicon.name(rng)], 2))
    elif rng.random() < 0.12:
        sort, portion = sorts[0], rng.choice(PORTIONS)
        subject = (
            rng.choice((f"the {sort} ", f"the {sort} of ", f"a {portion} of ", "the ")) + subject
        )
    lead = ""
    if not other and (draw := rng.random()) < 0.1:
        pronoun = hops > 1 and draw < 0.04
        lead = worded(rng, rng.choice(INTRODUCTIONS if pronoun else LEADS), chain[0], subject)
        subject = "it"
    for number, relation in enumerate(chain[: hops - 1]):
        frames = BRIDGES if rng.random() < 0.65 else VERB_BRIDGES[relation.voice]
        if not (lead and pronoun and number == 0):
            subject = worded(rng, rng.choice(frames), relation, subject)
    asked = _asked(rng, Drill(facts=facts, question=""), chain[hops - 1], subject, lead)
    if other or not answerable:
        return evolve(asked, unwritten=hops == 1 and not other)
    if rng.random() < 0.03:  # it has been answered, and the question now is another
        later = question(rng, rng.choice(RELATIONS), lexicon.name(rng))
        return Drill(facts=facts, question=f"{asked.question} {lexicon.name(rng)}. {later}")
    return evolve(asked, path=tuple(range(hops)))


def _graph(rng: random.Random, chain: list[Relation]) -> list[tuple[int, Relation]]:
    """Each fact's subject and relation. Subject 0 comes first, and n + 1 is the value of fact n."""
    held = list(enumerate(chain))
    if len(chain) > 1 and chain[0] != chain[1] and rng.random() < 0.6:
        held += [(0, chain[1]), (len(held) + 1, chain[0])]  # the same hops, in the other order
    for about in range(len(chain) + 1):
        others = [*chain, *rng.sample(RELATIONS, 2), *(_unlike(rng, chain) for _ in range(2))]
        for relation in rng.choices(others, k=rng.choice((0, 0, 1, 3))):
            held += [(about, relation)] * ((about, relation) not in held)
    return held


def question(rng: random.Random, relation: Relation, subject: str, adjective: str = "") -> str:
    frames = BY_NOUN if adjective or rng.random() < 0.55 else BY_VERB[relation.voice]
    return _capitalised(worded(rng, rng.choice(frames), relation, subject, adjective))


def worded(
    rng: random.Random, frame: str, relation: Relation, subject: str, adjective: str = ""
) -> str:
    """The first wording is the likeliest, as a relation's usual name is."""

    def usual(options: list[str] | list[list[str]]) -> int:
        return 0 if rng.random() < 0.6 else rng.randrange(len(options))

    base, past = relation.verbs[usual(relation.verbs)]
    verb, space, rest = base.partition(" ")
    if subject.startswith(("the ", "a ", "whoever ")):
        frame = frame.replace("the {s} {n}", "the {n} of {s}")
        # "The kettle of X's colour" would be read the other way round.
        frame = frame.replace("{s}'s {n}'s name", "the name of the {n} of {s}")
        frame = re.sub(r"{s}'s ({[nt]})", r"the \1 of {s}", frame)
    return frame.format(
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
        subject = worded(rng, rng.choice(BRIDGES), rng.choice(RELATIONS), subject)
    frame = rng.choice(BY_NOUN if rng.random() < 0.6 else BY_VERB[relation.voice])
    asked = _capitalised(worded(rng, frame, relation, subject))
    if rng.random() < 0.25:
        return Rehearsal(asked, "", lexicon.value(rng))
    if "{n}" in frame:
        lead = "{s}'s {n} is" if "{s}'s" in frame else "The {n} of {s} is"
    elif relation.voice == "@":
        lead = "{s} was {ved} at"
    elif relation.voice:
        lead = "The {t} that {ved} {s} is" if "{t}" in frame else "{s} was {ved} by"
    else:
        lead = rng.choice(("{s} {vs}", "{s} {ved}", "The {t} that {s} {vs} is"))
    lead = _capitalised(worded(rng, lead, relation, subject))
    request = rng.choice(SENTENCE + MORE)
    return Rehearsal(_with(rng, asked, request), lead, lexicon.value(rng), request in MORE)


def _asked(rng: random.Random, empty: Drill, relation: Relation, subject: str, lead: str) -> Drill:
    previous, adjective, adverb = rng.random() < 0.17, "", ""
    if previous or rng.random() < 0.2:
        if rng.random() < 0.5:
            adjective = rng.choice(EARLIER_ADJECTIVES if previous else NOW_ADJECTIVES)
        else:
            adverb = rng.choice(EARLIER if previous else NOW)
    if (draw := rng.random()) < 0.25 and not lead:
        by_verb = draw < 0.1 and not adjective
        frame = rng.choice(VERB_OPENINGS[relation.voice] if by_verb else NOUN_OPENINGS)
        opening = f"{adverb}, {worded(rng, frame, relation, subject, adjective)}".lstrip(", ")
        opening = _noisy(rng, _capitalised(opening), unfinished=True)
        return evolve(empty, question=opening, previous=previous)
    text = question(rng, relation, subject, adjective)
    if draw > 0.94 and not adjective:
        text = _capitalised(worded(rng, rng.choice(BY_SORT), relation, subject))
    if adverb and rng.random() < (0.35 if previous else 0.1):
        text = _capitalised(worded(rng, rng.choice(ONCE if previous else SINCE), relation, subject))
    elif adverb and rng.random() < 0.25:
        text = _capitalised(f"{adverb}, {text[0].lower()}{text[1:]}")
    elif adverb:
        text = f"{text[:-1]} {adverb}{text[-1]}"
    if lead:
        text = _capitalised(f"{lead} {text}").replace("it's", "its").replace("It's", "Its")
    sentence, more = (style := rng.random()) < 0.16, style < 0.08
    if sentence:
        text = _with(rng, text, rng.choice(MORE if more else SENTENCE))
    return evolve(
        empty, question=_noisy(rng, text), previous=previous, sentence=sentence, more=more
    )


def _with(rng: random.Random, asked: str, request: str) -> str:
    if request.endswith(":") or (rng.random() < 0.25 and not request.startswith(("And", "Then"))):
        return f"{request[:-1]}{rng.choice(':.')} {asked}"
    if rng.random() < 0.2:
        return f"{asked[:-1]}, {request[0].lower()}{request[1:]}"
    return f"{asked} {request}"


def _noisy(rng: random.Random, text: str, *, unfinished: bool = False) -> str:
    if rng.random() < 0.15 and text.endswith(("?", ".")):
        tail = rng.choice(("at the", "in the", "for the", "in your", "from the", "on this", "by"))
        text = f"{text[:-1]} {tail} {rng.choice(_fillers())}{text[-1]}"
    if rng.random() < 0.25:  # any word may stand anywhere, except against a name
        parts = text.split(" ")
        free = [n for n in range(1, len(parts)) if parts[n - 1].islower() and parts[n].islower()]
        if free:
            parts.insert(rng.choice(free), rng.choice(_fillers()))
        text = " ".join(parts)
    if (draw := rng.random()) < 0.15:
        text = f"{rng.choice(_prose())} {text}"
    elif draw < 0.27 and not unfinished:
        text = f"{rng.choice(BEFORE)} {text}"
    elif draw < 0.33 and not unfinished:
        text = f"{text} {rng.choice(AFTER)}"
    elif draw < 0.38 and not unfinished:
        text = text.lower().rstrip("?.")
    return text


def _entry(
    rng: random.Random, id: str, relation: Relation, name: str, sort: str, value: str, *, rich: bool
) -> Entry:
    """A rich one has a named relation and several questions. Another has a single prompt."""

    def subject() -> str:
        return rng.choice((f"the {sort} {name}", f"the {sort} of {name}", *[name] * 6))

    frames = rng.choice((STATEMENTS, VERB_OPENINGS[relation.voice]))
    opening = worded(rng, rng.choice(frames), relation, subject())
    questions = [
        question(rng, relation, subject()) for _ in range(rng.randint(1, 3) if rich else 1)
    ]
    if not rich:
        questions = [opening := questions[0] if rng.random() < 0.7 else opening]
    label = worded(rng, rng.choice(("{n}", "{n}", "{vs}")), relation, name) if rich else ""
    return Entry(id, (id,), name, label, value, f"{opening} {value}.", questions)


def _unlike(rng: random.Random, taken: list[Relation]) -> Relation:
    """Often a neighbour in the list, which shares a question word or more."""
    while True:
        near = RELATIONS.index(rng.choice(taken)) + rng.choice((-1, 1))
        found = RELATIONS[near % len(RELATIONS)] if rng.random() < 0.4 else rng.choice(RELATIONS)
        if found not in taken:
            return found


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


@cache
def _fillers() -> list[str]:
    found = (
        word for each in _prose() for word in each.split() if word.isalpha() and word.islower()
    )
    return [word for word in found if word not in " ".join(CUES).split()]


@cache
def _prose() -> list[str]:
    text = " ".join(paragraph for document in plain_text("train") for paragraph in document)
    return [each + "." for each in text.split(". ") if 15 < len(each) < 80]
