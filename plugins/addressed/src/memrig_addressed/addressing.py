"""From a text to the keys that it asks for, or to nothing."""

from enum import Enum, auto
from itertools import accumulate, islice
from math import inf
from typing import NamedTuple

import numpy as np
import torch
from attrs import field, frozen

from memrig import View
from memrig_addressed.channel import Channel, IntegerChannel, Says, batched
from memrig_addressed.evidence import REACH, Candidate, Question
from memrig_addressed.settings import AddressedSettings
from memrig_addressed.shelf import Place, Shelf
from memrig_addressed.text import is_opening, items
from memrig_addressed.vectors import Vectors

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


class _Judged(NamedTuple):
    sentence: int
    wording: float
    """Of its weakest hop."""
    says: list[float]
    candidate: Candidate


@frozen
class Addresser:
    shelf: Shelf
    vectors: Vectors
    channel: Channel | IntegerChannel
    settings: AddressedSettings

    def of_prompt(self, text: str, *, as_turn: bool) -> Plan | None:
        """A statement is volunteered only `as_turn`: it would not continue a running text."""
        if self.settings.verbatim and (place := self.shelf.asked(text)):
            return Plan((self.key(place),))
        judged = self._judge(text)
        if plan := self._best(judged):
            return plan
        if as_turn and self.settings.volunteer:
            # What was written as a sentence to finish is taken to bear on any other about it.
            apt = [
                each
                for each in judged
                if len(path := each.candidate.path) == 1
                and each.candidate.plainly_named
                and (each.says[Says.OPEN] > 0 or (is_opening(text) and self._opens(path[0])))
            ]
            if best := max(apt, key=lambda each: (each.sentence, each.wording), default=None):
                return Plan((self.key(best.candidate.path[0]),), sure=False)
        return None

    def of_opening(self, sentence: str) -> Plan | None:
        """For the reply's own unfinished sentence."""
        plan = self._best(self._judge(sentence))
        return plan if plan and plan.sure else None

    def key(self, place: Place, view: View = View.CURRENT) -> Key:
        return Key(place, view, self.shelf.label(place))

    def _opens(self, place: Place) -> bool:
        return self.shelf.relation(place).opens

    def _best(self, judged: list[_Judged]) -> Plan | None:
        threshold = self.settings.threshold
        meant = [
            each for each in judged if each.wording > threshold and each.says[Says.MEANT] > VETO
        ]
        if (best := max(meant, key=_rank, default=None)) is None:
            return None
        path, past = best.candidate.path, best.says[Says.PREVIOUS]
        if len(path) > 1 and past > SURE:  # which of the hops it means cannot be told
            return None
        # A faint hint of the past is not worth an abstention.
        has_past = len(path) == 1 and self.shelf.store.read(path[0], View.PREVIOUS).assertion
        doubtful = 0 < past <= SURE and not has_past
        view = View.PREVIOUS if past > 0 and not doubtful else View.CURRENT
        style = Style.BRIEF
        if best.says[Says.SENTENCE] > 0:
            style = Style.MORE if best.says[Says.MORE] > 0 else Style.SENTENCE
        clear = [each.candidate.path for each in meant if each.says[Says.MEANT] > SURE]
        further = any(each[:-1] == path for each in clear)
        sure = best.candidate.covered and best.says[Says.MEANT] > SURE and not (doubtful or further)
        return Plan((*map(self.key, path[:-1]), self.key(path[-1], view)), style, sure)

    @torch.no_grad()
    def _judge(self, text: str) -> list[_Judged]:
        seen = items(text)
        # What goes on long after a name is about something else.
        mentions = [
            each
            for each in self.shelf.names.within(seen)
            if len(seen) - each.places[-1] <= REACH and self.shelf.about(each.name)
        ]
        if self.settings.relation == "none" or not mentions:
            return []
        sentences = list(accumulate(item.ends_sentence for item in seen))
        found = []
        for mention in mentions[-MENTIONS:]:
            own = Question(seen, mention, self.shelf, self.vectors).candidates(self.settings.hops)
            if self.settings.relation == "latest":
                own = [own[0]._replace(path=(self.shelf.about(mention.name)[0],))]
            found += [(sentences[mention.places[-1]], each) for each in own]
        says = self.channel.syntax(*batched([each.features for _, each in found])).tolist()
        fits = torch.from_numpy(np.concatenate([each.fits for _, each in found]))
        wordings = iter(self.channel.wording(fits).tolist())
        judged = []
        for (sentence, candidate), said in zip(found, says, strict=True):
            wording = min(islice(wordings, len(candidate.fits)))
            wording = -inf if candidate.outnamed else wording
            if self.settings.relation == "latest":
                wording = said[Says.MEANT] = inf
            judged.append(_Judged(sentence, wording, said, candidate))
        return judged


def _rank(judged: _Judged) -> tuple[int, float]:
    return judged.sentence, judged.says[Says.MEANT] + judged.wording / 2 + judged.candidate.named
