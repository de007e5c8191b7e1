"""The codes of the built-in findings, where passed, failed and noted would not say enough."""

from enum import StrEnum


class Code(StrEnum):
    NOT_APPLICABLE = "not_applicable"

    # addressing, addressing_held_out
    COLLAPSED = "collapsed"
    CONCENTRATED = "concentrated"
    TOO_LITTLE_DATA = "too_little_data"
    FOLLOWS_FACT = "follows_fact"
    FOLLOWS_TEMPLATE = "follows_template"
    UNCLEAR = "unclear"

    # composition, reasoning
    ABOVE_CHANCE = "above_chance"
    AT_CHANCE = "at_chance"

    # interference
    UNCHANGED = "unchanged"
    NOTHING_TO_LOSE = "nothing_to_lose"
    WITHIN_NOISE = "within_noise"
    FALLS = "falls"
    RISES = "rises"
