"""Maps a text to the keys that it asks for, if any."""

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
from memrig_addressed.channel import Channel, IntegerChannel, Output, batched
from memrig_addressed.evidence import Candidate, Evidence
from memrig_addressed.index import FactIndex, Place
from memrig_addressed.question import REACH
from memrig_addressed.settings import AddressedSettings
from memrig_addressed.text import is_opening, items
from memrig_addressed.vectors import MORE_CUES, Vectors

MENTIONS = 4
"""How many of a text's last mentions are looked at."""
VETO, SURE = -3.0, 2.0
"""Syntax scores: at or below VETO a path is ruled out, and up to SURE it is uncertain."""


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
        return f"{self.label} (previous)" if self.view is View.PREVIOUS else self.label


@frozen
class Plan:
    keys: tuple[Key, ...]
    """Each key's value is the next key's subject."""
    style: Style = Style.BRIEF
    sure: bool = True
    """If False, the records are quoted, which stays true even if the question was misread."""
    due: bool = True
    """Whether the value could be the text's next word."""


class Prompt(NamedTuple):
    text: str
    as_turn: bool = True
    """False if the reply continues the text. A volunteered fact would not fit there."""


class _Match(NamedTuple):
    sentence: int
    wording: float
    """The wording score of the path's weakest hop."""
    evidence: Evidence
    candidate: Candidate


class _Scored(NamedTuple):
    match: _Match
    logits: list[float]

    @property
    def vetoed(self) -> bool:
        """Syntax cannot veto a fact that the last question names in full: at worst it is quoted."""
        question, candidate = self.match.evidence.question, self.match.candidate
        return self.logits[Output.MEANT] <= VETO and not (
            candidate.covered and question.is_last and question.is_whole(candidate.matched)
        )

    def rank(self, syntax: float) -> tuple[int, float]:
        sentence, wording, evidence, candidate = self.match
        return sentence, syntax + wording / 2 + evidence.named(candidate) + candidate.covered


@frozen
class Addresser:
    fact_index: FactIndex
    vectors: Vectors
    channel: Channel | IntegerChannel
    settings: AddressedSettings

    def of_prompts(self, prompts: Sequence[Prompt]) -> list[Plan | None]:
        exact = [self.settings.verbatim and self.fact_index.asked(p.text) for p in prompts]
        all_matches = [
            [] if hit else self._find(p.text) for p, hit in zip(prompts, exact, strict=True)
        ]
        rows = zip(exact, self._accepted(all_matches), all_matches, prompts, strict=True)
        return [
            Plan((self.key(place),))
            if place
            else self._best(accepted) or self._volunteered(matches, prompt)
            for place, accepted, matches, prompt in rows
        ]

    def of_opening(self, sentence: str) -> Plan | None:
        """The plan for an unfinished sentence of the reply, if its value is certain and due."""
        plan = self._best(self._accepted([self._find(sentence)])[0])
        return plan if plan and plan.sure and plan.due else None

    def key(self, place: Place, view: View = View.CURRENT) -> Key:
        return Key(place, view, self.fact_index.label(place))

    def _accepted(self, matches: Sequence[Sequence[_Match]]) -> list[list[_Scored]]:
        """Each text's paths that pass both scorers. Syntax scores all the texts in one batch."""
        passed = [[m for m in row if m.wording > self.settings.threshold] for row in matches]
        scored = iter(self._score_syntax([m for row in passed for m in row]))
        return [[m for m in islice(scored, len(row)) if not m.vetoed] for row in passed]

    def _best(self, accepted: Sequence[_Scored]) -> Plan | None:
        if not accepted:
            return None
        (best, logits), hops_unclear = _chosen(accepted)
        evidence, candidate, past = best.evidence, best.candidate, logits[Output.PREVIOUS]
        path = candidate.path
        if len(path) > 1 and past > SURE:  # it is unclear which hop's previous value is meant
            return None
        has_previous = len(path) == 1 and self.fact_index.read(path[0], View.PREVIOUS).assertion
        hinted = evidence.hints_at_past(candidate)
        plainly_past = past > SURE and hinted and evidence.question.is_last
        # Do not abstain over a weak cue of the past, or over one in a loose match.
        use_previous = past > 0 if has_previous else plainly_past and candidate.covered
        time_clear = plainly_past if use_previous else past <= 0 and not hinted
        path_clear = logits[Output.MEANT] > SURE and not hops_unclear
        asked = evidence.question, candidate, self.fact_index.latest(path[-1])
        sure = path_clear and time_clear and asks_no_more(*asked)
        style = Style.BRIEF
        if logits[Output.SENTENCE] > 0:
            style = Style.MORE if logits[Output.MORE] > 0 else Style.SENTENCE
        if style is Style.BRIEF:
            sure &= evidence.question.words.isdisjoint(MORE_CUES.split())
        else:  # in its own words, the model states old values as current and confuses hops
            sure &= not use_previous and len(path) == 1
        last = self.key(path[-1], View.PREVIOUS if use_previous else View.CURRENT)
        return Plan((*map(self.key, path[:-1]), last), style, sure, sure and awaits_value(*asked))

    def _volunteered(self, matches: Sequence[_Match], prompt: Prompt) -> Plan | None:
        if not (prompt.as_turn and self.settings.volunteer):
            return None
        unfinished = is_opening(prompt.text)
        eligible = [
            m for m in matches if len(m.candidate.hops) == 1 and m.evidence.question.plainly_named
        ]
        # A record written as a sentence to finish matches any unfinished one about its subject.
        completions = [m for m in eligible if unfinished and m.candidate.hops[0].relation.opens]
        best = max(completions or eligible, key=lambda m: (m.sentence, m.wording), default=None)
        if best and (completions or self._score_syntax([best])[0].logits[Output.OPEN] > 0):
            return Plan((self.key(best.candidate.path[0]),), sure=False)
        return None

    @torch.inference_mode()
    def _find(self, text: str) -> list[_Match]:
        """The paths that the text could mean, with their wording scores."""
        text_items, settings = items(text), self.settings
        # Text that runs on long after a name is about something else.
        mentions = [
            mention
            for mention in self.fact_index.names.within(text_items)
            if len(text_items) - mention.positions[-1] <= REACH
            and self.fact_index.about(mention.name, mention.spelling(text_items))
        ]
        if settings.relation == "none" or not mentions:
            return []
        sentences, matches = list(accumulate(item.ends_sentence for item in text_items)), []
        for mention in mentions[-MENTIONS:]:
            evidence = Evidence(text_items, mention, self.fact_index, self.vectors)
            sentence = sentences[mention.positions[-1]]
            if settings.relation == "latest":
                (latest,) = evidence.candidates(1, evidence.places[:1])
                matches.append(_Match(sentence, inf, evidence, latest))
                continue
            is_label = settings.labels and evidence.question.is_label
            candidates = evidence.candidates(settings.hops)
            fits = np.array([fit for path in candidates for fit in path.fits])
            scores = iter(self.channel.wording(torch.from_numpy(fits)).tolist())
            for path in candidates:
                wording = min(islice(scores, len(path.fits)))
                # A loose match could only quote its record, which would not complete a label.
                ruled_out = (
                    path.names_other or (is_label and path.spare) or evidence.is_misattributed(path)
                )
                matches.append(_Match(sentence, -inf if ruled_out else wording, evidence, path))
        return matches

    @torch.inference_mode()
    def _score_syntax(self, matches: Sequence[_Match]) -> list[_Scored]:
        """Adds the syntax network's logits. It is the costliest step, so it runs last."""
        if not matches:
            return []
        features = [match.evidence.features(match.candidate) for match in matches]
        # Rounded, so that ties do not depend on a path's position in the batch.
        logits = self.channel.syntax(*batched(features)).round(decimals=2).tolist()
        if self.settings.relation == "latest":
            logits = [[inf, *row[1:]] for row in logits]
        return [_Scored(*pair) for pair in zip(matches, logits, strict=True)]


def _chosen(accepted: Sequence[_Scored]) -> tuple[_Scored, bool]:
    """The best path, and whether the number of hops is unclear.

    If it is, the longer path is preferred, since quoting its records answers the shorter one too.
    """
    best = max(accepted, key=lambda s: s.rank(s.logits[Output.MEANT]))
    if len(best.match.candidate.hops) == 1:  # single hops share one syntax, so wording decides
        single = (s for s in accepted if len(s.match.candidate.hops) == 1)
        best = max(single, key=lambda s: s.rank(min(s.logits[Output.MEANT], SURE)))
    extensions = [
        s
        for s in accepted
        if s.match.candidate.path[:-1] == best.match.candidate.path and s.logits[Output.MEANT] > 0
    ]
    longer = max(extensions, key=lambda s: s.match.wording, default=None)
    return longer if longer and longer.match.wording > 0 else best, longer is not None
