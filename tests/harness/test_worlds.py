from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from memrig import names, training_examples
from memrig_harness.measure.scoring import is_correct, leaks_unicode
from memrig_harness.worlds import load_world


@settings(max_examples=15)
@given(st.integers(0, 2**32 - 1))
def test_the_default_world_has_its_shape_at_any_seed(seed):
    world = load_world("default", seed)
    records = {record.id: record for record in world.records}
    trained = {example.question for example in training_examples(world.records)}
    assert (len(records), len(trained), len(world.words)) == (48, 144, 56)
    assert {name: len(probes) for name, probes in world.probes.items()} == {
        "recall": 48, "paraphrase": 48, "composition": 24, "control": 12, "control_bank": 120,
    }  # fmt: skip
    assert {probe.question for probe in world.phrasings} == trained
    for name, probes in world.probes.items():
        for probe in probes:
            assert (probe.question in trained) == (name == "recall")
            assert all(is_correct(gold, probe) for gold in (probe.answer, *probe.aliases))
            assert not is_correct(probe.rivals[0], probe)
            assert not names(probe.question, probe.answer)
            if probe.records:
                assert records[probe.records[-1]].triple.object == probe.answer
            else:
                assert not leaks_unicode(f"{probe.question} {probe.answer}", world.words)
    for probe in world.probes["composition"]:
        first, second = (records[id].triple for id in probe.records)
        assert first.subject in probe.question
        assert first.object == second.subject == probe.bridge
    assert set(Counter(probe.answer for probe in world.probes["composition"]).values()) == {3}


def test_a_seed_repeats_and_seeds_differ():
    assert load_world("default", 1) == load_world("default", 1)
    assert len(load_world("default", 1).words & load_world("default", 2).words) < 3


def test_a_limit_asks_only_about_what_was_written():
    world = load_world("default", 1, limit=3)
    assert [len(probes) for probes in world.probes.values()] == [3, 3, 1, 12, 120]
