"""Generated examples, which calibrate the encoder and train the reader.

They name no relation of memrig's worlds or of MQuAKE, and use none of the harness's phrasings.
"""

import random
from enum import StrEnum


class Intent(StrEnum):
    """What a sentence wants."""

    VALUE = "value"
    PREVIOUS = "previous"  # the value before the present one
    FURTHER = "further"  # something about a value, which is a further hop
    REVERSE = "reverse"  # the subject that has a value
    SEVERAL = "several"  # two values at once
    VERDICT = "verdict"  # yes or no
    TASK = "task"  # a letter, a sentence, an explanation
    REMARK = "remark"  # nothing


class WordKind(StrEnum):
    ORDINARY = "ordinary"
    NAME = "name"
    TITLE = "title"
    PARTICLE = "particle"  # joins the parts of a name


def listed(text: str) -> list[str]:
    return [item.strip() for item in text.replace("\n", "|").split("|") if item.strip()]


NOUNS = listed("""
    barber | bedtime | tailor | godmother | waist size | ringtone | parking space | mascot | tutor
    wedding date | bank account | altitude | annual rainfall | lucky charm | pharmacist | warranty
    serving size | seat number | closing date | accountant | favourite song | wall paint | depth
    nearest airport | interest rate | shelf life | roommate | power supply | delivery address
    translator | pen pal | screen resolution | referee | boiling point | first album | tax band
""")
VERBS = [
    verb.split("/")
    for verb in listed("""
    paint/paints/painted | repair/repairs/repaired | deliver/delivers/delivered | use/uses/used
    clean/cleans/cleaned | visit/visits/visited | order/orders/ordered | export/exports/exported
    inspect/inspects/inspected | print/prints/printed | guard/guards/guarded | bake/bakes/baked
    store/stores/stored | discover/discovers/discovered | release/releases/released
    watch/watches/watched | admire/admires/admired | attend/attends/attended | win/wins/won
""")
]
_NAMES = """
    Alice Hassan Mei Dmitri Ingrid Kofi Lucia Raj Tom Yuki Oscar Fatima George Hannah Pedro Nadia
    Liam Chloe Arjun Greta Smith Novak Okafor Tanaka Moreau Jensen Kowalski Rossi Murphy Patel
    Bergen Denver Morocco Tuscany Danube Quito Boeing Nokia Fort Saint Mount
"""
_WORDS = {
    WordKind.TITLE: listed("""
        mr | mrs | ms | miss | dr | doctor | prof | professor | sir | dame | lady | lord | reverend
        captain | sergeant | judge | uncle | aunt | nurse | coach | president | senator | madame
        chef | officer | inspector | rev | capt | mx | councillor | auntie | grandma | herr | señora
    """),
    WordKind.NAME: f"{_NAMES.lower()} new north south east west port lake".split(),
    WordKind.PARTICLE: ["of", "de", "del", "du", "van", "von"],
}
WORDS = {word: kind for kind, group in _WORDS.items() for word in group}
ALIASES = listed("""
    alias | nickname | also known as | aka | other name | short name | abbreviation | acronym
    known as | goes by | stage name | pseudonym | alternative name | also called | shortened to
""")
"""Relations whose value is another name for the subject."""

# s is the subject, n and m are nouns, v and u values, and w a question word. b, p and d are a
# verb's base, present and past.
FRAMES = {
    Intent.VALUE: listed("""
        {w} is {s}'s {n}? | {w} was the {n} of {s}? | what's {s}'s {n} | {s} {n} | {n} of {s}?
        Tell me the {n} of {s}, please. | Can you give me {s}'s {n}? | Remind me of {s}'s {n}.
        Do you happen to know {w} {s}'s {n} is? | I need the {n} on file for {s}. | {s}'s {n} is
        {w} is {s}'s {n} now? | {w} is the current {n} of {s}? | {w} is {s}'s new {n}? | {s} {p}
        Any idea about {s}'s {n} nowadays? | I can't recall {s}'s {n}. | The {n} of {s} is
        {w} does {s} {b}? | {w} did {s} {b}? | {w} was {s} {d}? | Who {p} {s}? | Who {d} {s}?
        {s} was {d} by | {s} is {d} in | {s}, which was {d} at | How many does {s} {b} a week?
        In which year was {s} {d}? | {s} {p} what kind of thing? | Which {n} has {s} got today?
        What type of {n} did {s} {b}? | By whom was {s} {d}? | Have you got the {n} of {s}?
        I wonder {w} {s} {p}. | How big is {s}'s {n}? | What is the name of the {n} {s} {p}?
        Give only the {n} listed under {s}. | Which one is {s} {d} with? | {w} does he {b}?
        Sorry, {w} did you say {s}'s {n} was again? | {s} had which {n}? | How old is {s}?
        {w} did {s} first {b}? | What was {s}'s {n}? | I don't remember what {s} has for a {n}.
        Name whoever {p} {s}. | The {n} that {s} {p} is | {s} is known to {b} a
    """),
    Intent.PREVIOUS: listed("""
        {w} was {s}'s previous {n}? | {w} was the old {n} of {s}? | {s}'s former {n}
        {w} did {s} use to {b}? | Who used to {b} {s}? | {w} was {s}'s {n} before this?
        Tell me the {n} {s} had earlier. | {w} did {s} {b} previously? | {s}'s {n} used to be
        Before it was updated, {w} was {s}'s {n}? | {w} was {s} originally {d}? | {s} ex {n}?
        {w} was the {n} of {s} until it got replaced? | Can you give me {s}'s prior {n}?
        Which {n} did {s} switch from? | Who formerly {d} {s}? | {w} did {s} {b} before the move?
        {w} is the earlier {n} of {s}? | I need the previous {n} on file for {s}.
    """),
    Intent.FURTHER: listed("""
        {w} is the {m} of {s}'s {n}? | {w} does the {n} of {s} {b}? | {w} is {s}'s {n}'s {m}?
        What {m} has the person who {d} {s}? | Who {d} the place where {s} was {d}?
        {w} is the {m} of the {n} that {s} {p}? | The {m} of the {n} of {s} is
    """),
    Intent.REVERSE: listed("""
        Whose {n} is {s}? | {s} is whose {n}? | Who has {s} as their {n}? | Who is {s} the {n} of?
        Which of them has the {n} {s}? | The {n} of ... is {s}. | ___'s {n} is {s}
    """),
    Intent.SEVERAL: listed("""
        {w} is {s}'s {n} and who {d} it? | Tell me the {n} and the {m} of {s}.
        {w} does {s} {b}, and what is the {m}? | What are {s}'s {n} and {m}?
        Who {d} {s} and {w} is the {m} of {v}? | I need {s}'s {n}, plus how big the {m} is.
    """),
    Intent.VERDICT: listed("""
        Is {s}'s {n} {v}? | Is {v} the {n} of {s}? | Does {s} {b} {v}? | Was {s} {d} by {v}?
        {s}'s {n} is {v}, right? | True or false: {s} {p} {v}. | Did {v} {b} {s}? | is {s} a {n}
        Is it correct that {s} {d} {v}? | Am I right? | Is this so? | Just say yes or no.
        {s} {p} {v}, doesn't he? | Are there twelve {n}s in {s}? | Can {s} {b} {v}? | True or not?
        Please confirm whether {v} is {s}'s {n}. | Has {s} still got {v} as {n}? | Yes or no?
    """),
    Intent.TASK: listed("""
        Write a short poem about {s}'s {n}. | Explain why {s} {p} {v}. | Pick one of the options.
        Reply in a full sentence. | Say in a complete sentence {w} {s}'s {n} is.
        Choose the right letter: A, B or C. | Reason it through step by step. | Respond in French.
        Draft an email to the {n} of {s}. | Describe {s}'s {n} in detail. | Give the answer as JSON.
        Tell me about {s}.
    """),
    Intent.REMARK: listed("""
        The {n} of {s} is {v}. | {s} {p} {v}. | Thanks a lot! | Hello there. | {s} was {d} by {v}.
        I am going to {b} {s} tomorrow. | My {n} keeps asking me and I would hate to get it wrong.
        We {d} the {m} last week, and honestly it has been chaos ever since. | I met {s} today.
        It's for a form that I have to send to the {m} by Friday, so I am in a bit of a hurry.
    """),
}
_CLAIMS = [
    (
        listed("The {n} of {s} is {v}. | {s}'s {n} is {v}. | {s} has {v} for a {n}."),
        listed("""
        Is {s}'s {n} {v}? | Is {v} the {n} of {s}? | {s}'s {n} is {v}, right? | Is {s} {v}?
        True or false: the {n} of {s} is {v}. | I think the {n} of {s} is {v}. Am I right?
        does {s} have {v} | Could you check whether {s} has got {v} as {n} these days?
        """),
    ),
    (
        listed("The {p} of {s} is {v}. | The {d} by of {s} is {v}. | {s} {d} {v} last spring."),
        listed("""
        Does {s} {b} {v}? | Was {s} {d} by {v}? | Is it correct that {s} {d} {v}?
        {s} {p} {v}, doesn't he? | Is {v} the one that {s} went with? | Did {v} {b} {s}?
        """),
    ),
]
"""Facts, and the claims that ask about them in other words."""


def name(rng: random.Random) -> str:
    syllables = "ar bel cor dra el fen gil har is jor kel lun mor ny os pra quin rho sel tor ul wyn"
    return "".join(rng.choices(syllables.split(), k=rng.randint(2, 3))).capitalize()


def value(rng: random.Random) -> str:
    known = rng.choice(_NAMES.split())
    figure = str(rng.randrange(10 ** rng.randint(1, 4)))
    return rng.choice([name(rng), known, f"{known} {name(rng)}", figure, rng.choice(NOUNS)])


def fillers(rng: random.Random, subject: str) -> dict[str, str]:
    parts = [subject, *rng.sample(NOUNS, 2), value(rng), value(rng), *rng.choice(VERBS)]
    asks = rng.choice(["what", "what", "who", "where", "when"])
    return dict(zip("snmvubpdw", [*parts, asks], strict=True))


def worded(frame: str, parts: dict[str, str]) -> str:
    text = frame.format_map(parts)
    return text[0].upper() + text[1:]


def claim(rng: random.Random, *, true: bool) -> tuple[str, str]:
    """A fact, and a yes-or-no question about it."""
    parts = fillers(rng, rng.choice([name(rng), f"{name(rng)} {name(rng)}"]))
    facts, claims = rng.choice(_CLAIMS)
    asked = rng.choice(claims) + rng.choice(["", "", "", " Yes or no?", " Just say yes or no."])
    claimed = parts if true else parts | {"v": parts["u"]}
    return worded(rng.choice(facts), parts), worded(asked, claimed)
