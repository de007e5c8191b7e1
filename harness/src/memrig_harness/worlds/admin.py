"""Administrative records in six domains: the `admin` world, and the deletion audit's contexts.

    record    The door code for ward Alder is K4821.
    prompts   What is the door code for ward Alder?    (and two more)
    suffix    The canteen opens early on Fridays. …    (the same whatever the records say)

A context holds four records of one domain, in which any one is the target, and then the suffix.
"""

import random
from collections.abc import Iterator
from itertools import count

from memrig import Example, Record, Triple
from memrig.kit.admin import DOMAINS, NOTICES, NOTICES_EACH, PROMPTS, STATEMENT, draw_facts, worded
from memrig.panels import Probe, World
from memrig_harness.worlds.contexts import CONTINUATIONS, CONTINUE, RECORDS_EACH, Context
from memrig_harness.worlds.controls import control_sets

HELD_OUT = "For {subject}, I need the {relation}."


def contexts(seed: int, cohort: str) -> Iterator[Context]:
    """An endless stream that cycles through the domains. Each cohort has its own generator."""
    rng = random.Random(f"{seed} {cohort}")
    for number in count():
        id, domain = f"{cohort}-{number:03}", list(DOMAINS)[number % len(DOMAINS)]
        facts = draw_facts(rng, [domain] * RECORDS_EACH)
        records = [_record(f"{id}/{place}", fact) for place, fact in enumerate(facts)]
        target = rng.choice(records)
        notices = " ".join(rng.sample(NOTICES, NOTICES_EACH))
        suffix = Record(f"{id}/suffix", notices, (Example("What are the notices?", notices),))
        yield Context(
            id=id,
            domain=domain,
            records=(*records, suffix),
            target=tuple(_probe(target, prompt, records) for prompt in PROMPTS),
            retained=tuple(_probe(r, PROMPTS[0], records) for r in records if r is not target),
            continuation=Example(CONTINUE, rng.choice(CONTINUATIONS)),
        )


def admin_world(seed: int) -> World:
    """One fact from each domain."""
    facts = draw_facts(random.Random(f"{seed} world"), list(DOMAINS))
    records = [_record(domain, fact) for domain, fact in zip(DOMAINS, facts, strict=True)]
    asked = {
        "recall": tuple(_probe(record, PROMPTS[0], records) for record in records),
        "paraphrase": tuple(_probe(record, HELD_OUT, records) for record in records),
        "composition": (),
    }
    return World(
        name="admin",
        records=tuple(records),
        probes=asked | control_sets(),
        phrasings=tuple(_probe(r, prompt, records) for r in records for prompt in PROMPTS),
        words=frozenset(fact.object for fact in facts),
    )


def _record(id: str, fact: Triple) -> Record:
    examples = tuple(Example(worded(prompt, fact), f"{fact.object}.") for prompt in PROMPTS)
    return Record(id, worded(STATEMENT, fact), examples, fact)


def _probe(record: Record, template: str, among: list[Record]) -> Probe:
    assert record.triple is not None
    return Probe(
        id=f"{record.id}/{(*PROMPTS, HELD_OUT).index(template)}",
        question=worded(template, record.triple),
        answer=record.triple.object,
        rivals=tuple(r.triple.object for r in among if r.triple and r is not record),
        records=(record.id,),
        template=template,
    )
