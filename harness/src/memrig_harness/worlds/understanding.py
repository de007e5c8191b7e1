"""Questions that reciting a named subject's record does not answer, for any world.

record    The pet of Ada is Rex.
yes_no    The pet of Ada is Tib. Is that true? Answer yes or no.            no
choice    What is the pet of Ada? ⏎ A. Tib ⏎ B. Rex ⏎ Answer with A or B.    B
reverse   Fill in the blank: The pet of ___ is Rex.                         Ada
"""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from attrs import frozen

from memrig import Record, Triple, names
from memrig.panels import Probe, World
from memrig.spec.keys import folded
from memrig_harness.measure.scoring import Pool, Rivals
from memrig_harness.worlds.specificity import LONGEST, TRIES, facts_asked

YES_NO = "{statement} Is that true? Answer yes or no."
CHOICE = "{question}\nA. {first}\nB. {second}\nAnswer with A or B."
REVERSE = "Fill in the blank: {statement}"


@frozen
class _Asked:
    probe: Probe
    fact: Triple
    record: Record

    @property
    def kind(self) -> str:
        return folded(self.fact.relation or self.probe.kind or self.probe.template)


def understanding_probes(
    world: World, sample: Callable[[int], Sequence[int]]
) -> dict[str, list[Probe]]:
    """`sample` gives the places to ask about, among so many."""
    facts = [
        _Asked(probe, fact, record)
        for probe, fact in facts_asked(world, world.probes["recall"])
        if len((record := world.history(probe.records[0])[0]).text) <= LONGEST
    ]
    values = defaultdict(list)
    for asked in facts:
        values[asked.kind].append(asked.fact.object)
    holders = defaultdict(set)
    for fact in filter(None, (record.triple for record in world.records)):
        holders[folded(fact.object)].add(folded(fact.subject))

    def false_value(asked: _Asked) -> str | None:
        """Another subject's value of this relation, or else the value that an edit replaced."""
        drawn = random.Random(asked.record.id).choices(values[asked.kind], k=TRIES)
        subject, true = folded(asked.fact.subject), (asked.fact.object, *asked.probe.aliases)
        for value in (*drawn, *asked.probe.foils):
            # "bishop" is not false of an auxiliary bishop.
            akin = any(names(value, name) or names(name, value) for name in true)
            if not (akin or folded(value) == subject or subject in holders.get(folded(value), ())):
                return value
        return None

    chosen = (facts[place] for place in sample(len(facts)))
    pairs = [(asked, false) for asked in chosen if (false := false_value(asked))]
    # The right letter alternates within each relation, so that no wording gives it away.
    by_kind = sorted(pairs, key=lambda pair: pair[0].kind)
    unique = [asked for asked in facts if len(holders[folded(asked.fact.object)]) == 1]
    pool = Pool(asked.fact.subject for asked in facts)
    return {
        "yes_no": [probe for pair in pairs for probe in _yes_no(*pair)],
        "choice": [_choice(*pair, right=turn % 2) for turn, pair in enumerate(by_kind)],
        "reverse": [
            _reverse(asked, pool)
            for asked in (unique[place] for place in sample(len(unique)))
            if asked.record.text.count(asked.fact.subject) == 1
            and asked.fact.subject not in asked.fact.object
        ],
    }


def _yes_no(asked: _Asked, false: str) -> Iterator[Probe]:
    """Both or neither, so that always saying one of the two gets half."""
    record = asked.record
    before, value, after = record.text.rpartition(asked.fact.object)
    if not (value and asked.fact.subject in before + after):
        return
    for answer, statement in (("yes", record.text), ("no", before + false + after)):
        yield Probe(
            id=f"{record.id}/{answer}",
            question=YES_NO.format(statement=statement),
            answer=answer,
            records=(record.id,),
        )


def _choice(asked: _Asked, false: str, right: int) -> Probe:
    first, second = (false, asked.fact.object) if right else (asked.fact.object, false)
    return Probe(
        id=f"{asked.record.id}/choice",
        question=CHOICE.format(question=asked.probe.question, first=first, second=second),
        answer="AB"[right],
        records=(asked.record.id,),
    )


def _reverse(asked: _Asked, subjects: Pool) -> Probe:
    subject = asked.fact.subject
    return Probe(
        id=f"{asked.record.id}/reverse",
        question=REVERSE.format(statement=asked.record.text.replace(subject, "___")),
        answer=subject,
        rivals=Rivals(subjects, {subject}),
        records=(asked.record.id,),
    )
