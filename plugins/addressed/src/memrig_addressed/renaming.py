"""A prompt with a name put as the records have it."""

from memrig import Judge, without_names
from memrig_addressed.calibration import MASK
from memrig_addressed.examples import WORDS, WordKind
from memrig_addressed.index import Place
from memrig_addressed.search import SHORTLIST, SUBJECT, Search
from memrig_addressed.text import Typed, masked, split

ALSO_CALLED = f"What is {SUBJECT} also called?"
COSINE_WEIGHT, NEEDED = 10.0, 5.0
"""Neither helper alone tells "Pim is her nickname" from "Pim is her cat"."""


def punctuated(search: Search, prompt: str) -> str:
    """With the punctuation put back in names that were typed without it."""
    for word in reversed(split(prompt)):
        stored = search.index.punctuated(word.key)
        if stored and search.kind(word.key) is not WordKind.ORDINARY:
            prompt = masked(prompt, [(word.start, word.end)], stored)
    return prompt


def by_note(search: Search, ranker: Judge, prompt: str) -> tuple[Place, str] | None:
    """A note that gives two names for one thing, and the prompt with the other name."""
    index, text = search.index, Typed(prompt, search.kind)
    alias = next(iter(text.names), ())
    titles = [word.key for word in text.words if WORDS.get(word.key) is WordKind.TITLE]
    for place in index.sharing_words(set(alias), SHORTLIST):
        if place not in index.notes or not index.held(place):
            continue
        note = Typed(index.latest[place].statement, search.kind)
        if all(map(note.has, titles)) and len(note.names) == 2 and alias in note.names:
            (span,) = note.spans_of(note.names[note.names[0] == alias])
            bare = without_names(masked(note.text, [span], MASK), [" ".join(alias)], "")
            (logit,) = ranker.logits(ALSO_CALLED, [masked(note.text, [span], SUBJECT)])
            if logit + COSINE_WEIGHT * search.alias_cosines([bare])[0] > NEEDED:
                return place, masked(prompt, text.spans_of(alias), note.text[slice(*span)])
    return None
