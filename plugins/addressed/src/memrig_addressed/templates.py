"""The corpus's sentence templates. No generated world has any of them.

A template's fields are s (the subject), n (a noun for the relation), t (a kind of value), w (the
question word), and a verb as v, vs and ved.
"""

import re


def _templates(text: str) -> list[str]:
    return [template.strip() for template in re.split(r"\n| \| ", text.strip())]


BY_NOUN = _templates("""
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
    "": _templates("""
        {w} did {s} {v}? | {w} would {s} {v}? | What {t} does {s} {v}? | Which {t} did {s} {v}?
        {s} {ved} which {t}? | {s} {vs} {w}? | Give the {t} that {s} {vs}.
        What was the {t} that {s} {ved}? | Which kind of {t} has {s} {ved}?
        What {t} is {s} known to {v}? | People around {s} say it {vs} which {t}?
        What sort of {t} was used by {s} to {v}? | In the end, {w} did {s} decide to {v}?
        {w} does {s} usually {v}? | {w} did {s} last {v}? | Tell me {w} {s} {vs}.
    """),
    "<": _templates("""
        {w} {ved} {s}? | {w} {vs} {s}? | Which {t} {ved} {s}? | What {t} came to {v} {s}?
        {s} was {ved} by {w}? | By which {t} was {s} {ved}? | Give the {t} that {vs} {s}.
        What was the {t} that {ved} {s}? | Which {t} was asked to {v} {s}?
        Who is the one who {ved} {s}? | What {t} was used to {v} {s}? | {w} has been {ved} {s}?
        Find out {w} {vs} {s}. | Tell me {w} {ved} {s}. | {w} last {ved} {s}? | {w} {vs} for {s}?
    """),
    "@": _templates("""
        {w} was {s} {ved}? | {w} did they {v} {s}? | At which {t} was {s} {ved}?
        {s} got {ved} {w}? | Give the {t} at which {s} was {ved}. | {w} was {s} last {ved}?
        Tell me {w} {s} gets {ved}. | What {t} did people {v} {s} at? | {w} do you {v} {s}?
    """),
}
BY_SORT = _templates("""
    Which {t} suits {s}? | {s} gets linked with what {t}? | What {t} matters to {s}?
    Visitors to {s} come across which {t}? | What was {s}'s {t}? | How {t} is {s}?
""")
NOUN_OPENINGS = _templates("""
    The {n} of {s} was | The {n} for {s} would be | {s}'s {n} was | The usual {n} of {s} was
    {s} {n} | {s}, {n} | {n} of {s} | {s} - {n} | The name of the {n} of {s} was
""")
VERB_OPENINGS = {
    "": _templates("""
        {s} {vs} | {s} {ved} | {s} often {vs} | {s} was known to {v} | {s}, who {ved}
        {s} {vs} the {t} of | {w} did {s} {v}? It {vs} | At {s}, folk {v} | {s} can {v}
    """),
    "<": _templates("""
        {s} was {ved} by | {s}, {ved} by | {s} is often {ved} by | {s}, which was {ved} by
        {s} is {ved} by the {t} of | The {t} that {ved} {s} was
    """),
    "@": _templates(
        "{s} was {ved} at | {s}, {ved} in | {s} got {ved} in the {t} | They {ved} {s} at"
    ),
}
ABOUT = _templates("""
    Tell me about {s}. | What do you know about {s}? | Who is {s}? | What is {s}?
    Describe {s}. | Any news of {s}? | Have you heard of {s}? | Say something about {s}.
""")
ASIDES = _templates("""
    How do you spell {s}? | Translate "{s} is late" into Dutch. | How many letters are in {s}?
    I met {s} yesterday. What is six times seven? | Write a poem about {s}. | Thanks, {s}!
    Does {s} rhyme with anything? | {s} says hello. | Sort these words: plum, {s}, oak.
    Why is {s} sad? | Is {s} real? | What is {s} doing? | What is {s} for?
""")
UNWRITTEN = _templates("""
    How loud is {s}? | How famous is {s}? | Where is {s}? | When was {s}? | Who likes {s}?
    How does {s} feel? | Who kicked {s}?
""")
BRIDGES = _templates("""
    the {n} of {s} | the {n} of {s} | the {n} of {s} | {s}'s {n} | {s}'s {n} | {s}'s {n}
    the {n} for {s} | the {n} at {s} | the {n} that {s} has | the {n} {s} goes with | the {s} {n}
""")
LEADS = _templates("""
    I was reading about {s}. | We saw {s} on Friday, | Think of {s}. | {s} came up at work.
    I am off to {s} soon - | You know {s}?
""")
"""Each goes before a question that says "its" in the name's place."""
INTRODUCTIONS = _templates(
    "{s} has a {n}. | Think of the {n} of {s}. | {s} {n} - | As to {s}'s {n},"
)
"""Each goes before a question that says "it" for the first hop's value."""
VERB_BRIDGES = {
    "": _templates("the {t} that {s} {vs} | the {t} {s} {ved} | the {t} which {s} {ved}"),
    "<": _templates("the {t} that {vs} {s} | whoever {ved} {s} | the {t} who {ved} {s}"),
    "@": _templates("the {t} at which {s} was {ved} | the {t} that {s} got {ved} at"),
}
STATEMENTS = _templates("The {n} of {s} was | {s}'s {n} remains | {s} has as its {n}")
BEFORE = _templates("""
    Remind me, | Quick question: | Any idea | Hello there. | Out of curiosity, | Help me recall
    Sorry to bother you, but | Can you check | I was wondering: | According to your notes,
    Before I forget, | One last thing: | I need this before noon, | An old friend wants to know:
""")
AFTER = _templates("""
    Thanks. | I lost my notes. | Be brief. | Just the answer. | One word will do. | No rush.
    It slipped my mind. | I need it for a form.
""")
NOW = _templates("now | today | at present | currently | this week | nowadays | again | officially")
NOW += _templates("right now | at this point | for the time being | as things stand | on the whole")
NOW_ADJECTIVES = _templates("current | present | new | latest | actual | official | main | real")
EARLIER = _templates("""
    previously | formerly | earlier on | before now | before the latest one | in the past
    last time | until the switch | back then | before it changed
    until lately | up until now | until last week | before the swap | a while ago
    before | before that | earlier | before this one | before switching
""")
EARLIER_ADJECTIVES = _templates("previous | former | earlier | old | prior | preceding | past | ex")
ONCE = _templates("""
    {w} used to count as {s}'s {n}? | Which {n} did {s} use to have? | {w} used to be {n} to {s}?
    {w} did the {n} of {s} use to be? | {s} used to have which {n}? | What used to be {s}'s {n}?
""")
SINCE = _templates("""
    {s} got rid of the old {n}, so {w} has it now? | Never mind the former {n} of {s}. {w} now?
    The previous {n} of {s} left. {w} is the current one?
""")
SENTENCE = _templates("""
    Answer in a full sentence. | Reply with a complete sentence. | Use a whole sentence.
    Put it in a sentence. | Say it as a statement. | In one sentence, please. | Phrase it fully.
    Write one sentence. | Respond in full sentences. | In a sentence:
""")
MORE = _templates("""
    Explain. | Explain your answer. | Then say why that matters. | Give some detail.
    Write a short paragraph. | Describe it at length. | Tell it as a story. | And why?
    Go on to describe what that is like. | Elaborate, please. | Then add a few remarks.
""")
