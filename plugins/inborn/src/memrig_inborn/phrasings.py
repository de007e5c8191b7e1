"""The model-written wording of the training dialogues. S, R and V are a fact's three parts.

(a|b) is a choice, and an empty side leaves it out.
"""

import random
import re

_OF = "(S's R|S's R|the R (of|for) S|S's (current|new|usual|own) R|the R (listed|given|set) for S)"
_OPEN = (
    "(|||||||||Note that |Remember that |By the way, |Okay, |Well, |So |I heard that |FYI, |"
    "Apparently |It seems |Please note: |Just so you know, |Keep in mind that |Update: |"
    "Actually, |She said |I was told |Don't forget that |For your information, |"
    "Today I learned that |Oh, and |It turns out |According to my notes, |Last time I checked, |"
    "In case you need it, |Also, |Make a note that |I should mention that |Believe it or not, |"
    "As far as I know, |Good news: )"
)
_CLOSE = (
    "(|||||||||| now| these days| today|, I think|, by the way|, apparently| for now|"
    ", as it happens| from now on|, if I remember rightly|, so write that down| this year|, okay)"
)
_ASK = (
    "(||||||||Hey, |Sorry, |Quick question: |So, |And |Okay, |Please, |One more thing: |Wait, |"
    "Just checking, |Before I go, |Remind me, |Out of interest, |By the way, |Hi, |Excuse me, )"
)
_THEN = (
    "(||||||||| again| now|, please| these days| exactly| today|, do you know|, by any chance|"
    " for me| right now|, if you remember| then)"
)
_WHAT = "(what|what|what|who|which|where)"
_GET = (
    "(tell me|give me|find|say|state|recall|show me|check|fetch|repeat|remind me of|look for|"
    "pull up|let me have|share|confirm|read out|spell out|bring up|dig out)"
)
_ABOUT = "(regarding|concerning|speaking of|for|with|when it comes to|in the case of|on|as to)"
_IS = "(is|is|is|was|is now|happens to be|will be|would be|should be|is called|became|remains)"

STATEMENTS = [
    f"{_OPEN}{core}{_CLOSE}(.|.|.|.|!|)"
    for core in (
        *[f"{_OF} {_IS} V"] * 4,
        *[f"V (is|is|was|is now|happens to be|serves as|counts as) {_OF}"] * 2,
        "S (has|has got|uses|chose|keeps|picked|lists|named|gave|took) V (as|for) (a|the|their) R",
        "S (has|got|has got|holds|owns|keeps) (a|a|an|one|this) R( called| named| of|, namely|:) V",
        f"{_ABOUT} S, (the|their|his|her|its) R {_IS} V",
        f"(record|save|store|log|enter|write|note|use|take|remember) V (as|for|under) {_OF}",
        f"(set|change|update|correct|switch) {_OF} to V",
        f"(record|save|log|note|list) {_OF} as V",
        "(the|the|their) R (that |which |)S (has|uses|chose|gave|goes with|told me) (is|was) V",
        "S (says|told me|said|mentioned|wrote) (that |)(their|her|his|the) R (is|was) V",
        f"if (anyone asks about|you need|you want|it asks for) {_OF}, (it's|it is|say|that's) V",
        f"(I asked about|we checked|I found|I looked for) {_OF}(, and it's| and it is|:| -) V",
        f"(it's|it is|that's) V (for|that is|as) {_OF}",
        f"(I have|they list|we show|the file gives|my notes have) V (as|for) {_OF}",
        f"{_OF}(:| =| -|? It's|? That would be) V",
        "S(,|:| -) R(:| is| =) V",
        "(for|as for|as to|under) (the |)R, S (has|uses|picked|went with) V",
        "S R (is |)V",
    )
]
QUESTIONS = [
    _ASK + core
    for core in (
        *[f"{_WHAT}( is| is| was|'s) {_OF}{_THEN}(?|?|?|)"] * 3,
        *[f"(|please ){_GET} {_OF}{_THEN}(.|.|)"] * 2,
        f"(can|will|would) you (|please ){_GET} {_OF}{_THEN}?",
        f"(do you (know|remember|recall|have)|any idea about|have you got|how about) {_OF}{_THEN}?",
        f"(do you (know|remember)|can you say|did I mention) {_WHAT} {_OF} (is|was){_THEN}?",
        f"(I need|I want|I'd like|I'm looking for|I can't remember|I've lost|I must know) {_OF}.",
        f"(I wonder|tell me|I'm not sure|I'd like to know) {_WHAT} {_OF} (is|might be).",
        f"(what|what|which) R (did|does|will) S (use|get|choose|keep|pick|go with|own){_THEN}?",
        f"{_WHAT} (does|did) S (use|list|give|keep) (as|for) (a|the|their) R{_THEN}?",
        f"{_WHAT} did (I say|we note|you save|I tell you) (about|for|as) {_OF}?",
        f"{_WHAT} did I (say|tell you) {_OF} was?",
        f"{_ABOUT} S, {_WHAT}( is|'s| was) (the|their|his|her|its) R{_THEN}?",
        f"{_OF}( is what| was what|, please| again|)?",
        f"{_WHAT} R is (listed|stored|saved|on file|noted) (for|under) S?",
        "S (has|uses|chose) (what|which) (as a |)R?",
        "S(,|:|) R?",
    )
]
NOUNS = """
    address age agent allergy bank barber bicycle birthday boss brother budget car cat city class
    coach colour cousin date day desk doctor dog drink email favourite floor food friend game gym
    height hobby home job key language lawyer level limit manager name neighbour nickname number
    office owner partner password phone plan price rank room school seat shop sister size song sport
    street tailor teacher team time title town train tutor type uncle weight window year zone
""".split()  # noqa: SIM905
PART = re.compile(r"\b([SRV])\b")
_CHOICE = re.compile(r"\(([^()]*)\)")


def drawn(patterns: list[str], rng: random.Random) -> str:
    """One wording, with S, R and V still in it."""
    text, found = rng.choice(patterns), 1
    while found:
        text, found = _CHOICE.subn(lambda match: rng.choice(match[1].split("|")), text)
    return text
