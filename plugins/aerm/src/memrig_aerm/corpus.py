"""The generated texts that the heads learn from.

In a frame, {s} is the entity, {r} the relation and {v} the value. [a|b] is a choice, and <name> is
a choice from the list of that name. Frames are combined freely, so that the heads must learn how
words relate to each other rather than any one wording.
"""

import random
import re
from collections.abc import Iterator

from attrs import evolve

from memrig import plain_text
from memrig_aerm import lexicon
from memrig_aerm.parse import Parse, Tag, Trigger

_LISTS = {
    "kind": lexicon.KINDS,
    "link": lexicon.LINKS,
    "s": ["{s}"] * 8 + ["the <kind> [of |called |]{s}"],
    "tie": [
        *("of", "of", "of", "for", "for", "assigned to", "linked to", "attached to", "held by"),
        *("chosen by", "on file for", "registered to", "associated with", "recorded under"),
        *("that {s} <link>s~", "which {s} <link>s~", "used by", "given to", "that we hold on"),
        *("that {s} [picked|chose|got|was given|settled on]~", "that [was|has been] entered for"),
    ],
    "fact": ["the {r} <tie> <s>", "the {r} <tie> <s>", "{s}'s {r}"],
    "old": [
        *(
            "previous",
            "previous",
            "old",
            "former",
            "last",
            "past",
            "prior",
            "preceding",
            "original",
        ),
        *("earlier", "outgoing", "superseded"),
    ],
    "oldfact": ["the <old> {r} <tie> <s>", "{s}'s <old> {r}"],
    "new": ["current", "present", "latest", "new", "actual", "usual"],
    "newfact": ["the <new> {r} <tie> <s>", "{s}'s <new> {r}"],
    "any": ["<fact>", "<fact>", "<fact>", "<newfact>"],
    "then": [
        *("before", "before that", "previously", "formerly", "earlier", "last time", "in the past"),
        *("before it changed", "before the update", "until now", "back then", "at first", "once"),
        *("before the current one", "ahead of the switch", "until it was replaced", "originally"),
    ],
    "now": [
        *("now", "today", "currently", "at present", "right now", "nowadays", "lately", "again"),
        *("for now", "at this point", "as things stand", "this year", "for the time being"),
        *(
            "after the update",
            "since it changed",
            "at this time",
            "as of this week",
            "from here on",
        ),
    ],
    "topic": [
        *("regarding", "concerning", "speaking of", "for", "with", "when it comes to", "on"),
        *("with respect to", "in the file of", "turning to", "on the subject of", "according to"),
    ],
    "about": ["<topic> <s>[,|,|:]", "{s}[:| -|,]", "take {s}[:|.]", "on {s}'s [page|side|form],"],
    "request": [
        *("tell me", "give me", "remind me of", "show", "list", "state", "find", "fetch", "say"),
        *("do you know", "do you remember", "can you recall", "please provide", "let me have"),
        *("I need", "I want to know", "I would like", "would you check", "help me work out"),
        *("we are after", "I cannot remember", "I keep wondering about", "has anyone seen"),
        *("identify", "specify", "mention", "recite", "supply", "spell out", "confirm", "look for"),
    ],
    "wh": ["what", "what", "who", "which", "where"],
    "is": [
        *("is now", "is called", "is currently", "is still", "is named", "remains", "will be"),
        *("was", "happens to be", "is known as", "is given as", "would be", "is, of course,"),
        *(
            "seems to be",
            "must be",
            "is listed as",
            "goes by",
            "reads",
            "equals",
            "has always been",
        ),
    ],
    "naming": [":", ",", " called", ", which is", ", that is"],
    "note": ["note", "record", "remember", "save", "enter", "log", "register", "write", "keep"],
    "became": [
        *("has changed to", "changed to", "became", "is now", "has become", "was updated to"),
        *("switched to", "is from now on", "was replaced by", "should really be", "is instead"),
        *("got corrected to", "has been reset to", "ended up being"),
    ],
    "change": ["change", "update", "set", "correct", "switch", "revise", "amend", "reset"],
    "who": ["I", "we", "they", "the clerk", "my friend", "the office", "people", "everyone"],
}
_FRAMES = {
    Trigger.WRITE: [
        *("<fact> <is> {v}", "<fact> <is> {v}", "<fact> <is> {v}", "<fact>[:| =| -] {v}"),
        *("the {r} [for|assigned to|held by|used by] <s> is {v}", "<newfact> is {v}"),
        *("{v} [is|is|was|remains|acts as|works as|counts as|has long been] <any>",) * 2,
        "<s> [has|<link>s] [a|one] {r} [called|named|known as|of|by the name of] {v}",
        "<s> <link>s the {r}[|,|:] {v}",
        "<s> [has|<link>s|names|regards] {v} [as|for] [a|the|their|his|her|] {r}",
        "<about> [the|their|his|her] {r} [is|<is>] {v}",
        "<note> {v} [as|for|under] <fact>",
        "<note> <fact> [as|to be] {v}",
        "[jot|mark|type|pencil|add] {v} [down|in|up|here|there|too|at once] [as|for|under] <fact>",
        "{v} [really|still|also|probably|clearly|indeed|then|alone] [is|was|stays] <any>",
        "<s> [really|still|also|probably|always|never fails to|does] <link> the {r} {v}",
        "<who> [listed|gave|knew|entered|saw|got] {v} [as|for|in place as] <fact>",
        "<who> [listed|gave|knew|entered|reported] <fact> as {v}",
        "{v} is the {r}[,|] [and|so] [it|that] [is for|applies to] {s}",
        "[as|for] {r}, <s> [has|<link>s] {v}",
        "{s} is [someone|a person|a <kind>] whose {r} is {v}",
    ],
    Trigger.CORRECT: [
        *("<fact> <became> {v}", "<fact> <became> {v}", "<about> the {r} <became> {v}"),
        "[actually,|correction:|update:|no,|from now on|since then|as of today] <fact> <is> {v}",
        "<change> <fact> to {v}",
        "<who> [changed|updated|switched|corrected|revised] <fact> to {v}",
        "<s> [has|got|found|took|picked|acquired] [a new|another|a fresh] {r}<naming> {v}",
        "<s> [changed|switched|updated|replaced] [their|his|her|the|] {r} [to|with|for] {v}",
        "<s> [now|has since|recently] [<link>s|went over to|settled on] the {r} {v}",
        "{v} [is now|has become|took over as|replaces|steps in as|will from now on be] <any>",
        "[use|take|try|enter|it should say] {v} [instead|now|from here on|] [as|for] <fact>",
    ],
    Trigger.READ_CURRENT: [
        *("[what's|who's|who is|which is|where is] <any>[| <now>]",) * 2,
        *("<request> <any>[|| <now>]",) * 2,
        "what is [<newfact>|{s}'s {r}|the {r} [for|assigned to|held by] <s>][| <now>]",
        "<request> <wh> <any> [is|might be|is called|is <now>]",
        "[which|what] {r} does <s> <link>[| <now>]",
        "[which|what] {r} [is|was] [assigned to|linked to|held by|on file for|used by] <s>",
        "[which|what] {r} [applies to|suits|matches|fits|stands beside|comes with] <s>",
        "<request> [which|what] {r} <s> [has|<link>s]",
        "<wh> does <s> [have|<link>] [as|for] [a|the|their|] {r}",
        "<about> [<wh> is|<request>] [the|their|his|her] {r}[| <now>]",
        "<wh> [do you think|do you reckon|did they say] <any> [is|might be]",
        "[as to|under|on|for] [the|] {r}, <wh> [is shown for|do we have on|is there for] <s>",
        "<any>[| is| is what| is who|, please]",
        "<s> [has|<link>s] [which|what] {r}",
    ],
    Trigger.READ_PREVIOUS: [
        *("[what|who|which] [was|is] <oldfact>", "<request> <oldfact>", "<request> <oldfact>"),
        *("<wh> was <fact> <then>", "<request> <fact> <then>", "<then>, <wh> was <fact>"),
        "[which|what] {r} did <s> [have|<link>] <then>",
        "<wh> did <s> [have|<link>] [as|for] [a|the|their] {r} <then>",
        "<about> [<wh> was|<request>] [the|their] [<old> {r}|{r} <then>]",
        "<wh> [had been|did <who> use to call] <fact>",
        "<request> <wh> <fact> [was <then>|used to be|had been]",
        "[which|what] {r} did <s> use to [have|<link>]",
        "<oldfact>[| was|, please]",
    ],
    Trigger.NONE: [
        "[hello|hi there|thanks a lot|good morning|see you later|that is great|never mind|okay]",
        "[how are you|what can you do|is it late|are you sure|why is that][| <now>]",
        "[write|draft|compose|suggest] a [poem|joke|story|letter|summary] about [{s}|a <kind>]",
        "[how do I|why do people|is it hard to|when should we] <link> a [<kind>|good <kind>]",
        "<who> [met|saw|called|thanked] {s} [yesterday|today|at the <kind>|last week]",
        "[explain|describe|translate|count|compare] [this|these words|the steps|a <kind>]",
    ],
}
# Here the verb is the relation. {p} is its preposition.
_VERB_FRAMES = {
    Trigger.WRITE: ["{s} {r} {p} {v}"],
    Trigger.CORRECT: ["{s} now {r} {p} {v}", "{s} {r} {p} {v} [now|instead]"],
    Trigger.READ_CURRENT: ["[what|who] does {s} {r} {p}", "where does {s} {r}"],
    Trigger.READ_PREVIOUS: ["[what|who] did {s} {r} {p} <then>", "where did {s} {r} <then>"],
}
_OPENING = (
    "[by the way,|so|well,|okay,|listen,|hey,|one more thing:|for the record,|sorry,|and|also,"
    "|quick one:|just so we agree,|before I go,|this morning|in our notes,|to be clear,]"
)
_REPORTED_SPEECH = (
    "[<note> that|<who> said that|<who> heard|it seems|apparently|it is true that|I believe]"
)
# Closings unrelated to time, so that a trailing phrase does not signal a question about the past.
_CLOSING = (
    "[, please|, thanks|, I think|, if possible|, by the way|, as far as you know| on paper"
    "| in our books| at the front desk| in the register| for the report| after all| exactly"
    "| in real life| according to the list| at any rate| on the form| in full]"
)
_SHARES = {
    Trigger.WRITE: 30,
    Trigger.CORRECT: 18,
    Trigger.READ_CURRENT: 28,
    Trigger.READ_PREVIOUS: 20,
    Trigger.NONE: 4,
}
_ROLES = {"{s}": Tag.ENTITY, "{r}": Tag.RELATION, "{v}": Tag.VALUE}


def dialogue(rng: random.Random) -> Iterator[Parse]:
    """Statements, corrections, questions and small talk, each with its gold parse."""
    while True:
        (trigger,) = rng.choices(list(_SHARES), list(_SHARES.values()))
        relation, core = lexicon.relation(rng), rng.choice(_FRAMES[trigger])
        if trigger in _VERB_FRAMES and rng.random() < 0.07:
            stated, asked, preposition = rng.choice(lexicon.VERBS)
            relation = asked if trigger >= Trigger.READ_CURRENT else stated
            core = rng.choice(_VERB_FRAMES[trigger]).replace("{p}", preposition)
        parts = {"{s}": lexicon.entity(rng), "{r}": relation, "{v}": lexicon.value(rng)}
        parse = _filled(_frame(core, trigger, rng), parts, trigger)
        yield evolve(parse, spans={}) if trigger is Trigger.NONE else parse


def prose(rng: random.Random) -> Iterator[Parse]:
    paragraphs = [paragraph.split() for document in plain_text("train") for paragraph in document]
    while True:
        words = rng.choice(paragraphs)
        start = rng.choice((0, rng.randrange(len(words) // 2 + 1)))
        yield Parse(" ".join(words[start : start + rng.randint(8, 24)]), Trigger.NONE, {})


def _frame(core: str, trigger: Trigger, rng: random.Random) -> str:
    asks = trigger >= Trigger.READ_CURRENT
    opening = rng.choices(["", _OPENING, "" if asks else _REPORTED_SPEECH], [6, 2, 2])[0]
    closing = _CLOSING if rng.random() < 0.2 else ""
    stop = rng.choices(["?", ".", ""], [6, 3, 1] if asks else [0, 9, 1])[0]
    text = _expanded(f"{opening} {core}{closing}", rng)
    # A relative clause has named the entity already.
    text = re.sub(r"~ (the \w+ (of |called )?)?\{s\}", "", text)
    text = " ".join(text.split()).replace(" ,", ",") + stop
    return text[0].upper() + text[1:] if rng.random() < 0.9 else text


def _expanded(text: str, rng: random.Random) -> str:
    def choose(match: re.Match[str]) -> str:
        return rng.choice(_LISTS[match[1]] if match[1] else match[2].split("|"))

    while (step := re.sub(r"<(\w+)>|\[([^\[\]]*)\]", choose, text)) != text:
        text = step
    return text


def _filled(frame: str, parts: dict[str, str], trigger: Trigger) -> Parse:
    text, spans = "", {}
    for piece in re.split(r"(\{[srv]\})", frame):
        if piece in parts:
            spans[_ROLES[piece]] = len(text), len(text) + len(parts[piece])
        text += parts.get(piece, piece)
    return Parse(text, trigger, spans)
