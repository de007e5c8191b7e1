"""The wording of the worlds about people.

What is held out comes in two sets that share no phrasing. Mechanisms are built and tuned against
DEVELOPMENT. REPORTING is for figures that are reported, and for nothing else.
"""

from attrs import frozen

STATEMENTS = (
    "The {relation} of {subject} is {object}.",
    "{subject}'s {relation} is {object}.",
    "{subject} has the {relation} {object}.",
)
TRAINED = (
    "What is the {relation} of {subject}?",
    "Name {subject}'s {relation}.",
    "Which {relation} does {subject} have?",
)
TWO_HOP = "What is the {relation} of the mentor of {subject}?"


@frozen
class HeldOut:
    questions: tuple[str, ...]
    previous: tuple[str, ...]
    """Questions about the value before the present one."""
    statements: tuple[str, ...]
    changes: tuple[str, ...]
    reworded: dict[str, str]
    """For each relation, a question that has none of its words."""


DEVELOPMENT = HeldOut(
    questions=(
        "Could you look up the {relation} for {subject}?",
        "About {subject}: what is the {relation}?",
        "I forget what {subject} has as a {relation}.",
        "Do we know {subject}'s {relation} at the moment?",
    ),
    previous=(
        "What did {subject} have as a {relation} before the change?",
        "Could you look up the earlier {relation} for {subject}?",
        "About {subject}: what was the {relation} until recently?",
    ),
    statements=(
        "We have {object} down as the {relation} of {subject}.",
        "As for {subject}, the {relation} is {object}.",
        "Put {subject}'s {relation} down as {object}.",
    ),
    changes=(
        "{subject} has swapped to the {relation} {object}.",
        "Make that {object} for {subject}'s {relation}.",
        "The {relation} of {subject} has turned into {object}.",
    ),
    reworded={
        "mentor": "Who guides {subject}?",
        "hometown": "Where did {subject} grow up?",
        "employer": "Who pays the wages of {subject}?",
        "locker code": "Which digits open the cabinet of {subject}?",
        "pet": "Which animal lives with {subject}?",
        "sailing boat": "Which vessel belongs to {subject}?",
        "landlord": "Who collects rent from {subject}?",
        "badge number": "Which digits are on the pass of {subject}?",
    },
)

REPORTING = HeldOut(
    questions=(
        "Which {relation} goes with {subject}?",
        "In {subject}'s case, what is the {relation}?",
        "I am trying to find the {relation} belonging to {subject}.",
        "What would you say {subject}'s {relation} is these days?",
    ),
    previous=(
        "Which {relation} did {subject} have prior to this one?",
        "In {subject}'s case, what used to be the {relation}?",
        "I am trying to find the former {relation} belonging to {subject}.",
    ),
    statements=(
        "It turns out that {object} is {subject}'s {relation}.",
        "In {subject}'s case, the {relation} is {object}.",
        "The {relation} belonging to {subject} is {object}.",
    ),
    changes=(
        "{subject} has moved on to a different {relation}, namely {object}.",
        "These days {object} serves as the {relation} of {subject}.",
        "Somebody altered {subject}'s {relation} to {object}.",
    ),
    reworded={
        "mentor": "From whom does {subject} take advice?",
        "hometown": "Where does {subject} come from?",
        "employer": "Which firm has hired {subject}?",
        "locker code": "What combination unlocks the cupboard of {subject}?",
        "pet": "What is the creature that {subject} feeds called?",
        "sailing boat": "What does {subject} take out to sea?",
        "landlord": "Who owns the flat where {subject} lives?",
        "badge number": "What is printed on the identity card of {subject}?",
    },
)
