"""From a text to the keys that it asks for, or to nothing."""

from collections.abc import Sequence
from enum import Enum, auto
from itertools import accumulate, islice
from math import inf
from typing import NamedTuple

import numpy as np
import torch
from attrs import field, frozen

from memrig import View
from memrig_addressed.certainty import asks_no_more, awaits_value
from memrig_addressed.channel import Channel, IntegerChannel, Says, batched
from memrig_addressed.evidence import Candidate, Evidence
from memrig_addressed.index import FactIndex, Place
from memrig_addressed.question import REACH
from memrig_addressed.settings import AddressedSettings
from memrig_addressed.text import is_opening, items
from memrig_addressed.vectors import MORE_CUES, Vectors

MENTIONS = 4
"""How many of a text's last mentions are looked at."""
VETO, SURE = -3.0, 2.0
"""Syntax rules a path out below the first. Up to the second, it is in doubt."""


class Style(Enum):
    BRIEF = auto()  # the value alone
    SENTENCE = auto()
    MORE = auto()


@frozen
class Key:
    place: Place
    view: View = View.CURRENT
    label: str = field(default="", eq=False)

    def __str__(self) -> str:
        return self.label + " (previous)" * (self.view is View.PREVIOUS)


@frozen
class Plan:
    keys: tuple[Key, ...]
    """Each one's value is the next one's subject."""
    style: Style = Style.BRIEF
    sure: bool = True
    """If not, the records are quoted. That is true even where the question was misread."""
    due: bool = True
    """Whether the value could be the text's next word."""


class Prompt(NamedTuple):
    text: str
    as_turn: bool = True
    """False where the reply continues it. Nothing is volunteered then, since it would not fit."""


class _Found(NamedTuple):
    sentence: int
    wording: float
    """Of its weakest hop."""
    evidence: Evidence
    candidate: Candidate


class _Judged(NamedTuple):
    found: _Found
    says: list[float]

    @property
    def vetoed(self) -> bool:
        """What the last question names in full is at worst quoted, however odd its syntax."""
        question, candidate = self.found.evidence.question, self.found.candidate
        return self.says[Says.MEANT] <= VETO and not (
            candidate.covered and question.is_last and question.is_whole(candidate.matched)
        )

    def rank(self, syntax: float) -> tuple[int, float]:
        sentence, wording, evidence, candidate = self.found
        return sentence, syntax + wording / 2 + evidence.named(candidate) + candidate.covered


@frozen
class Addresser:
    fact_index: FactIndex
    vectors: Vectors
    channel: Channel | IntegerChannel
    settings: AddressedSettings

    def of_prompts(self, prompts: Sequence[Prompt]) -> list[Plan | None]:
        asked = [self.settings.verbatim and self.fact_index.asked(each.text) for each in prompts]
        found = [[] if own else self._find(p.text) for p, own in zip(prompts, asked, strict=True)]
        rows = zip(asked, self._meant(found), found, prompts, strict=True)
        return [
            Plan((self.key(place),))
            if place
            else self._best(meant) or self._volunteered(own, prompt)
            for place, meant, own, prompt in rows
        ]

    def of_opening(self, sentence: str) -> Plan | None:
        """For the reply's own unfinished sentence."""
        plan = self._best(self._meant([self._find(sentence)])[0])
        return plan if plan and plan.sure and plan.due else None

    def key(self, place: Place, view: View = View.CURRENT) -> Key:
        return Key(place, view, self.fact_index.label(place))

    def _meant(self, found: Sequence[Sequence[_Found]]) -> list[list[_Judged]]:
        """Each text's paths that both judges pass. Syntax sees all the texts in one call."""
        passed = [[each for each in own if each.wording > self.settings.threshold] for own in found]
        judged = iter(self._judge([each for own in passed for each in own]))
        return [[each for each in islice(judged, len(own)) if not each.vetoed] for own in passed]

    def _best(self, meant: Sequence[_Judged]) -> Plan | None:
        if not meant:
            return None
        (best, says), further = _chosen(meant)
        evidence, candidate, past = best.evidence, best.candidate, says[Says.PREVIOUS]
        path = candidate.path
        if len(path) > 1 and past > SURE:  # which of the hops it means cannot be told
            return None
        held = len(path) == 1 and self.fact_index.read(path[0], View.PREVIOUS).assertion
        hinted = evidence.hints_at_past(candidate)
        plainly_past = past > SURE and hinted and evidence.question.is_last
        # A faint hint of the past, or one in a loose match, is not worth an abstention.
        earlier = past > 0 if held else plainly_past and candidate.covered
        timely = plainly_past if earlier else past <= 0 and not hinted
        clear = says[Says.MEANT] > SURE and not further
        asked = evidence.question, candidate, self.fact_index.latest(path[-1])
        sure = clear and timely and asks_no_more(*asked)
        style = Style.BRIEF
        if says[Says.SENTENCE] > 0:
            style = Style.MORE if says[Says.MORE] > 0 else Style.SENTENCE
        if style is Style.BRIEF:
            sure &= evidence.question.words.isdisjoint(MORE_CUES.split())
        else:  # in its own words, the model puts the past in the present and muddles a chain
            sure &= not earlier and len(path) == 1
        last = self.key(path[-1], View.PREVIOUS if earlier else View.CURRENT)
        return Plan((*map(self.key, path[:-1]), last), style, sure, sure and awaits_value(*asked))

    def _volunteered(self, found: Sequence[_Found], prompt: Prompt) -> Plan | None:
        if not (prompt.as_turn and self.settings.volunteer):
            return None
        opening = is_opening(prompt.text)
        apt = [e for e in found if len(e.candidate.hops) == 1 and e.evidence.question.plainly_named]
        # What was written as a sentence to finish is taken to bear on any other about it.
        alike = [each for each in apt if opening and each.candidate.hops[0].relation.opens]
        best = max(alike or apt, key=lambda each: (each.sentence, each.wording), default=None)
        if best and (alike or self._judge([best])[0].says[Says.OPEN] > 0):
            return Plan((self.key(best.candidate.path[0]),), sure=False)
        return None

    @torch.inference_mode()
    def _find(self, text: str) -> list[_Found]:
        """The paths that the text could mean, as the judge of wording scores them."""
        seen, settings = items(text), self.settings
        # What goes on long after a name is about something else.
        mentions = [
            each
            for each in self.fact_index.names.within(seen)
            if len(seen) - each.places[-1] <= REACH
            and self.fact_index.about(each.name, each.spelling(seen))
        ]
        if settings.relation == "none" or not mentions:
            return []
        sentences, found = list(accumulate(item.ends_sentence for item in seen)), []
        for mention in mentions[-MENTIONS:]:
            evidence = Evidence(seen, mention, self.fact_index, self.vectors)
            sentence = sentences[mention.places[-1]]
            if settings.relation == "latest":
                (latest,) = evidence.candidates(1, evidence.places[:1])
                found.append(_Found(sentence, inf, evidence, latest))
                continue
            label = settings.labels and evidence.question.is_label
            candidates = evidence.candidates(settings.hops)
            fits = np.array([fit for each in candidates for fit in each.fits])
            scores = iter(self.channel.wording(torch.from_numpy(fits)).tolist())
            for each in candidates:
                wording = min(islice(scores, len(each.fits)))
                # A loose match can only quote its record, which is no way to finish a label.
                barred = each.outnamed or (label and each.spare) or evidence.borrows(each)
                found.append(_Found(sentence, -inf if barred else wording, evidence, each))
        return found

    @torch.inference_mode()
    def _judge(self, found: Sequence[_Found]) -> list[_Judged]:
        """What the judge of syntax says of each. It costs the most, so it sees the fewest."""
        if not found:
            return []
        features = [each.evidence.features(each.candidate) for each in found]
        # Rounded, so that paths which tie do so wherever they stand in the batch.
        says = self.channel.syntax(*batched(features)).round(decimals=2).tolist()
        if self.settings.relation == "latest":
            says = [[inf, *each[1:]] for each in says]
        return [_Judged(*each) for each in zip(found, says, strict=True)]


def _chosen(meant: Sequence[_Judged]) -> tuple[_Judged, bool]:
    """The best, and whether it is in doubt how far the question goes.

    Then the longer path is taken, since quoting its records answers the shorter one too.
    """
    best = max(meant, key=lambda each: each.rank(each.says[Says.MEANT]))
    if len(best.found.candidate.hops) == 1:  # they all have one shape, so the words decide
        single = (each for each in meant if len(each.found.candidate.hops) == 1)
        best = max(single, key=lambda each: each.rank(min(each.says[Says.MEANT], SURE)))
    onward = [
        each
        for each in meant
        if each.found.candidate.path[:-1] == best.found.candidate.path and each.says[Says.MEANT] > 0
    ]
    longer = max(onward, key=lambda each: each.found.wording, default=None)
    return longer if longer and longer.found.wording > 0 else best, longer is not None
