"""A small generated language of administrative records, in six domains.

The deletion audit draws its records from it, and a model can be trained on it. It contains only
what mechanisms see in records anyway: the held-out phrasing stays in the harness.
"""

import random
from collections.abc import Sequence

from memrig.spec.records import Triple

DOMAINS = {
    "hospital": ("ward", "door code"),
    "shipping": ("vessel", "customs number"),
    "library": ("archive", "shelf mark"),
    "finance": ("project", "budget code"),
    "housing": ("building", "meter number"),
    "school": ("class", "exam code"),
}
"""What each domain's subjects are, and what is recorded about them."""
NAMES = (
    *("Alder", "Amber", "Aspen", "Badger", "Basil", "Birch", "Cedar", "Cobalt", "Comet", "Coral"),
    *("Crane", "Delta", "Eagle", "Ember", "Falcon", "Fern", "Flint", "Garnet", "Granite", "Hazel"),
    *("Heron", "Indigo", "Ivory", "Jade", "Juniper", "Kestrel", "Laurel", "Lotus", "Maple"),
    *("Marble", "Meadow", "Nova", "Olive", "Onyx", "Orchid", "Otter", "Pearl", "Poplar", "Quartz"),
    *("Raven", "Robin", "Saffron", "Sierra", "Summit", "Thistle", "Topaz", "Violet", "Willow"),
)
STATEMENT = "The {relation} for {subject} is {value}."
PROMPTS = (
    "What is the {relation} for {subject}?",
    "Give only the {relation} for {subject}.",
    "Which {relation} is on record for {subject}?",
)
NOTICES = (
    "The canteen opens early on Fridays.",
    "Visitors should sign in at the front desk.",
    "The lift will be serviced next week.",
    "Paper for the printer is kept in the cupboard.",
    "The car park closes at dusk.",
    "Please return borrowed keys before you leave.",
    "The windows are cleaned every month.",
    "Post is collected twice a day.",
    "The meeting room has a new projector.",
    "Umbrellas may be left by the door.",
    "The heating comes on in October.",
    "Spare chairs are stacked in the hall.",
)
NOTICES_EACH = 3


def draw_facts(rng: random.Random, domains: Sequence[str]) -> list[Triple]:
    """A fact in each of these domains. No two share a name, or a value's letter or number."""
    pools = NAMES, "BCDFGHJKLMNPRSTVWXZ", range(1000, 10000)
    drawn = zip(domains, *(rng.sample(pool, len(domains)) for pool in pools), strict=True)
    return [
        Triple(f"{DOMAINS[domain][0]} {name}", DOMAINS[domain][1], f"{letter}{number}")
        for domain, name, letter, number in drawn
    ]


def worded(template: str, fact: Triple) -> str:
    return template.format(subject=fact.subject, relation=fact.relation, value=fact.object)
