import itertools

import numpy as np
import pytest
from scipy.stats import multinomial

from memrig import Access, Status
from memrig.panels import Metric
from memrig_harness.measure.similarity import Addresses
from memrig_harness.measure.stats import (
    binomial_p,
    chance,
    clustered_rate,
    mcnemar_p,
    paired_difference,
    rate,
)
from memrig_harness.worlds import load_world

WORLD = load_world("default", 0)


def test_wilson_interval_matches_a_published_one():
    found = rate([True] * 3 + [False] * 37)  # arXiv:2609.06872 gives 2.6% to 19.9% for 3 of 40
    assert (found.value, found.n) == (0.075, 40)
    assert (found.low, found.high) == pytest.approx((0.026, 0.199), abs=5e-4)


def test_no_items_is_not_zero():
    assert rate([]) == paired_difference([], []) == Metric()


def test_pairing_resolves_what_separate_intervals_would_not():
    before, after = [True] * 50 + [False] * 50, [True] * 42 + [False] * 58
    assert rate(after).high > rate(before).low
    found = paired_difference(before, after)
    assert found.value == pytest.approx(0.08)
    assert 0 < found.low < 0.08 < found.high


def test_twelve_unchanged_items_cannot_rule_out_an_interference_of_a_tenth():
    z = 1.959964  # with nothing discordant, Tango's bound is z² / (n + z²)
    assert paired_difference([True] * 12, [True] * 12).high == pytest.approx(z**2 / (12 + z**2))
    assert paired_difference([True] * 120, [True] * 120).high < 0.1


def test_composition_is_tested_against_one_in_eight():
    probes = WORLD.probes["composition"]
    assert binomial_p(6, 24, chance(probes)) > 0.05 > binomial_p(7, 24, chance(probes))


@pytest.mark.parametrize(("loss", "gain"), [(0.05, 0), (0.26, 0), (0.3, 0.1), (0.8, 0), (0.2, 0.2)])
def test_the_paired_interval_covers_the_truth_on_twelve_items(loss, gain):
    covered = 0
    for lost in range(13):
        for gained in range(13 - lost):
            same = [False] * (12 - lost - gained)
            before, after = [True] * lost + [False] * gained, [False] * lost + [True] * gained
            found = paired_difference(before + same, after + same)
            assert -1 <= found.low <= found.value <= found.high <= 1
            odds = multinomial.pmf([lost, gained, len(same)], 12, [loss, gain, 1 - loss - gain])
            covered += odds * (found.low <= loss - gain <= found.high)
    assert covered > 0.93


def test_four_lost_and_none_gained_is_not_significant():
    assert mcnemar_p([True] * 12, [False] * 4 + [True] * 8) == 0.125


@pytest.mark.parametrize("count", [1, 3, 10, 144])
def test_a_share_over_correlated_questions_holds_its_value_and_is_wider(count):
    found, naive = clustered_rate(count, 144, 48), clustered_rate(count, 144, 144)
    assert found.low < naive.low < found.value <= naive.high <= found.high


def addresses(weights_of, probes=WORLD.phrasings, focus=None):
    weights = [weights_of(probe) for probe in probes]
    accesses = [Access("", 0, 0, np.arange(len(w)), w, None, Status.HIT, ()) for w in weights]
    return Addresses(probes, accesses, focus), weights


def test_similarities_match_a_loop_over_pairs():
    rng = np.random.default_rng(0)
    found, weights = addresses(lambda probe: rng.dirichlet(np.ones(8)))
    within, between = [], []
    for (p, a), (q, b) in itertools.combinations(zip(WORLD.phrasings, weights, strict=True), 2):
        cosine = a @ b / np.linalg.norm(a) / np.linalg.norm(b)
        within += [cosine] * (p.records == q.records)
        between += [cosine] * (p.template == q.template)
    assert (found.within(), found.between()) == pytest.approx((np.mean(within), np.mean(between)))
    assert found.shuffled_null(0).p > 0.05


@pytest.mark.parametrize(("follows", "margin"), [("records", 1), ("template", -1)])
def test_slots_that_follow_the_template_are_told_from_slots_that_follow_the_fact(follows, margin):
    labels = sorted({getattr(probe, follows) for probe in WORLD.phrasings})
    found, _ = addresses(lambda probe: np.eye(48)[labels.index(getattr(probe, follows))])
    assert found.figures(0)["address_margin"] == Metric(margin, 48, margin, margin)
    assert (found.shuffled_null(0).p < 0.05) == (follows == "records")


def test_the_held_out_margin_owes_nothing_to_the_trained_phrasings():
    held_out, ids = WORLD.probes["paraphrase"], [record.id for record in WORLD.records]
    found, _ = addresses(
        lambda probe: np.eye(49)[48 if probe in held_out else ids.index(probe.records[0])],
        WORLD.phrasings + held_out,
        held_out,
    )
    assert (found.within(), found.between()) == (0, 1)
