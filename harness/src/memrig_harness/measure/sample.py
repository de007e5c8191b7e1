"""The part of a large file's questions that secondary figures and checks are taken from."""

import random
from collections.abc import Sequence

from memrig.panels import Probe, World

CONTROLS = ("control", "control_bank")


def sampled_sets(world: World, size: int) -> dict[str, list[int]]:
    """For each of a file's sets with over `size` questions, the places of those in the sample.

    It is the same under every seed and for every mechanism. A size of 0 samples nothing.
    """
    if world.invented or not size:
        return {}
    cases = {name: _cases(probes) for name, probes in world.probes.items() if name not in CONTROLS}
    return {
        name: sorted(place for n in sampled_places(len(grouped), size) for place in grouped[n])
        for name, grouped in cases.items()
        if len(grouped) > size
    }


def sampled_places(count: int, size: int) -> Sequence[int]:
    """`size` places among `count`, in order. A size of 0 takes them all."""
    return sorted(random.Random(0).sample(range(count), size)) if 0 < size < count else range(count)


def _cases(probes: Sequence[Probe]) -> list[list[int]]:
    """The wordings of one question stay together."""
    places: dict[str, list[int]] = {}
    for place, probe in enumerate(probes):
        places.setdefault(probe.case or probe.id, []).append(place)
    return list(places.values())
