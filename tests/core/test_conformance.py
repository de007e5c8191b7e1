import pytest

import broken
from memrig import MemrigError, hookimpl
from memrig.conformance import CHECKS, check
from toys import TOYS, skipped_checks


@pytest.mark.parametrize("toy", TOYS)
def test_each_shape_of_mechanism_fits_the_spec(toy):
    skipped = skipped_checks(toy)
    assert skipped - {"footprint", "amend"} <= {"forget"}


@pytest.mark.parametrize(("name", "plugin", "advice"), broken.FAULTS)
def test_a_broken_mechanism_is_told_what_to_mend(name, plugin, advice):
    with pytest.raises(MemrigError, match=advice):
        check(name, plugin)


def test_every_check_can_fail():
    assert {name for name, _, _ in broken.FAULTS} == set(CHECKS)


class SlipsInOneRow(broken.SlipsOnce):
    """Stands in for a near-tie, which no test can bring about at will."""

    @hookimpl
    def address(self, query):
        address = super().address(query)
        others = ~(query.tokens == self.host.chat.reply("", "g")[0]).any(1)  # "Is it raining?"
        address.slots[others, :, 0] = address.slots[others, :, 1]
        return address


def test_one_flipped_selection_is_taken_for_rounding():
    check("causal", SlipsInOneRow)
