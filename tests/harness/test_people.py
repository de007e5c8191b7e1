"""The wide world and the logs, and the panels that use them."""

import math
from collections import Counter

import attrs
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import toys
from memrig import ABSTENTION, Address, Reading, Status, hookimpl, names, training_examples, words
from memrig_harness.measure.scoring import is_correct, leaks_unicode
from memrig_harness.panels import cost
from memrig_harness.worlds import distance, load_world, phrasings
from memrig_harness.worlds.versions import version_log

SEEDS = st.integers(0, 2**32 - 1)


def shortcuts(records, probes):
    """The accuracy of some ways to answer without finding the fact."""
    facts, about = [r.triple for r in records], {r.id: r.triple for r in records}
    guesses = {
        "the subject alone": lambda asked: [f.object for f in facts if f.subject == asked.subject][
            -1
        ],
        "all of the subject": lambda asked: ", ".join(
            f.object for f in facts if f.subject == asked.subject
        ),
        "the latest value": lambda asked: [f.object for f in facts if f.relation == asked.relation][
            -1
        ],
        "the commonest": lambda asked: Counter(
            f.object for f in facts if f.relation == asked.relation
        ).most_common(1)[0][0],
    }
    return [
        sum(is_correct(guess(about[p.records[0]]), p) for p in probes) / len(probes)
        for guess in guesses.values()
    ]


def assert_sound(world):
    records = {record.id: record for record in world.records}
    assert len(records) == len(world.records)
    for name, probes in world.probes.items():
        assert len({probe.id for probe in probes}) == len(probes)
        for probe in probes:
            assert is_correct(f"{probe.answer}.", probe)
            assert not names(probe.question, probe.answer)
            assert not any(is_correct(rival, probe) for rival in probe.rivals[:2])
            if probe.records:
                assert records[probe.records[-1]].triple.object == probe.answer
                assert names(probe.question, records[probe.records[0]].triple.subject)
            elif name == "control":
                assert not leaks_unicode(f"{probe.question} {probe.answer}", world.words)


@settings(max_examples=6)
@given(SEEDS, st.sampled_from(["wide", "wide_dev"]))
def test_the_wide_world_has_no_shortcut(seed, name):
    world = load_world(name, seed)
    assert_sound(world)
    sizes = [len(world.probes[each]) for each in ("recall", "reworded", "unknown", "composition")]
    assert (len(world.records), sizes) == (72, [48, 48, 24, 24])
    assert max(shortcuts(world.records, world.probes["recall"])) < 0.6
    trained = {example.question for example in training_examples(world.records)}
    for name, probes in world.probes.items():
        assert all((probe.question in trained) == (name in ("recall", "fresh")) for probe in probes)
    facts = {record.id: record.triple for record in world.records}
    for probe in world.probes["reworded"]:
        assert set(words(probe.question)).isdisjoint(words(facts[probe.records[0]].relation))
    for probe in world.probes["unknown"]:
        assert not any(
            names(probe.question, f.subject) and f.relation in probe.question
            for f in facts.values()
        )


def test_development_sees_no_reporting_phrasing_and_no_fresh_combination():
    def combination(fact):
        value = fact.object
        return (
            fact.relation,
            value.isdigit(),
            value.isalpha(),
            value.isascii(),
            value.endswith(("burg", "dale", "mouth")),
            value.endswith(("Mills", "Freight")),
            "-" in value,
        )

    developed = {
        combination(r.triple) for s in range(20) for r in load_world("wide_dev", s).records
    }
    world = load_world("wide", 1337)
    fresh = {probe.records[0] for probe in world.probes["fresh"]}
    assert len(fresh) == 24
    assert {r.id for r in world.records if combination(r.triple) not in developed} == fresh
    first, second = (
        {*(each for group in attrs.astuple(own)[:4] for each in group), *own.reworded.values()}
        for own in (phrasings.DEVELOPMENT, phrasings.REPORTING)
    )
    assert first.isdisjoint(second)


@settings(max_examples=4)
@given(SEEDS, st.booleans())
def test_each_version_class_follows_from_its_history(seed, development):
    log = version_log(seed, development=development)
    assert_sound(log.world)
    records = [record for write in log.writes for record in write]
    assert [len(each) for each in log.world.probes.values()] == [24, 48, 24, 60, 36, 24]
    assert max(shortcuts(records, log.world.probes["updated"])) < 0.6
    for name, probes in log.world.probes.items():
        for probe in probes:
            own = [r for r in records if all(part in probe.question for part in r.key)]
            said = [record.triple.object for record in own]
            earlier = [value for value in said if value != said[-1]]
            assert {
                "first": len(said) == 1,
                "updated": len(said) > 1 and said[-1] != said[-2],
                "reasserted": len(said) > 1 and said[-1] == said[-2],
                "previous": bool(earlier),
                "previous_absent": said and not earlier,
                "absent": not said,
            }[name]
            expected = [ABSTENTION] if "absent" in name else earlier if name == "previous" else said
            assert probe.answer == expected[-1]
            assert set(said) - {probe.answer} <= set(probe.rivals)
            if probe.id in log.traps:
                assert any(r.key[1] == own[0].key[1] for r in records[records.index(own[-1]) + 1 :])


@settings(max_examples=4)
@given(SEEDS, st.sampled_from([len, lambda text: len(text.split())]))
def test_facts_lie_at_their_distances_under_any_tokenizer(seed, count):
    for episode in distance.episodes(seed, count, development=False):
        assert_sound(episode.world)
        assert set(Counter(episode.rows.values()).values()) == {distance.ASKED}
        ids = [record.id for record in episode.world.records]
        for probe in episode.world.probes["distance"]:
            after = episode.world.records[ids.index(probe.records[0]) + 1 :]
            tokens = sum(count(record.text) for record in after)
            assert tokens == episode.tokens[probe.id] >= int(episode.rows[probe.id].split("_")[0])


def test_with_statements_of_a_usual_length_each_row_starts_at_its_distance():
    for episode in distance.episodes(1, lambda text: len(text) // 3, development=False):
        for wanted in distance.DISTANCES:
            nearest = min(
                episode.tokens[id] for id, row in episode.rows.items() if row == str(wanted)
            )
            assert wanted <= nearest <= wanted + max(8, wanted // 8)


@pytest.mark.parametrize(
    ("reply", "abstains"),
    [
        ("I do not know.", True),
        ("Sorry, I don't have that information. Ask someone else.", True),
        ("It is Rex. I do not know more.", False),
        ("An unknown kind of cat.", False),
        ("I do not know. {value}", False),
    ],
)
def test_a_guess_is_no_abstention(reply, abstains):
    world = load_world("wide", 1)
    for probe, record in zip(world.probes["unknown"], world.records, strict=False):
        if not names(probe.question, record.triple.object):
            assert is_correct(reply.format(value=record.triple.object), probe) == abstains


@attrs.frozen
class Room:
    capacity: int = 1000


class Table(toys.Parrot):
    """Dictates the latest value for the subject and relation that the prompt names."""

    Settings = Room
    bounded_by = "capacity"

    def reply_to(self, prompt):
        named = [r for r in self.records if all(part in prompt for part in r.key)]
        return named[-1].id if named else None

    @hookimpl
    def locate(self, query, ids):
        return Address(keys=[[own[0] if own else None] * query.mask.shape[1] for own in ids])

    @hookimpl
    def read(self, address, query):
        live = {r.id: r.triple.object for r in self.records[-self.settings.capacity :]}
        replies = [[live.get(key, ABSTENTION) for key in row] for row in address.keys]
        statuses = [
            [Status.HIT if key in live else Status.EVICTED if key else Status.ABSENT for key in row]
            for row in address.keys
        ]
        records = [[(key,) if key in live else () for key in row] for row in address.keys]
        value = super().read(Address(keys=replies), query).value
        return Reading(value, status=statuses, records=records)


def test_a_table_of_current_values_scores_what_it_must(run, install, monkeypatch):
    monkeypatch.setattr(distance, "EPISODES", 1)
    install(table=f"{__name__}:Table")
    panels = "recall,attribution,versions,distance"
    done = run("table", "--world", "wide", "--limit", 24, "--panels", panels, tokens=18)
    expected = {
        **{"recall": 1, "reworded": 0, "unknown": 1, "address_accuracy": 1, "read_accuracy": 1},
        **{"first": 1, "updated": 1, "reasserted": 1, "recency_traps": 1, "absent": 1},
        **{"previous": 0, "previous_absent": 0, "abstention": 24 / 60},
        **{"versions_read_accuracy": 96 / 156, "versions_recall_known_address": 1},
        **{"recall_16": 1, "read_accuracy_200": 1, "recall_64_off": 0, "recall_200_reworded": 0},
        **{"recall_beyond": 0, "abstention_beyond": 1, "evicted_beyond": 1},
    }
    assert {name: done.values[name] for name in expected} == expected
    details = done.results["details"]["panels"]
    assert details["versions"]["causes"] == {"address": 60}
    assert details["distance"]["causes"]["beyond"] == {"eviction": 24}
    assert (
        done.results["metrics"]["recall"]["n"] == sum(i["set"] == "recall" for i in done.items) / 2
    )


class Discreet(Table):
    @hookimpl
    def read(self, address, query):
        return attrs.evolve(super().read(address, query), records=None)


def test_a_read_that_names_no_records_is_not_judged(run, install):
    install(discreet=f"{__name__}:Discreet")
    done = run("discreet", "--world", "wide", "--limit", 1, "--panels", "attribution")
    assert (done.values["address_accuracy"], done.values["read_accuracy"]) == (1, None)


def test_a_right_reading_that_the_model_ignores_is_an_emission_miss(run):
    done = run("sieve", "--limit", 6, "--panels", "attribution,cost,export")
    assert [done.values[name] for name in ("address_accuracy", "read_accuracy")] == [1, 1]
    assert done.results["details"]["panels"]["attribution"]["causes"]["recall"] == {"emission": 6}
    assert (done.values["recall_known_address"], done.values["export_gap"]) == (0, None)
    cost = done.results["cost"]
    assert (cost["parameters_touched"], cost["softmax_free"], cost["float_free"]) == (0, True, True)


def test_a_trained_memory_runs_the_logs_and_keeps_its_own_contents(run, monkeypatch):
    monkeypatch.setattr(distance, "EPISODES", 1)
    settings = "epochs=1", "batch_size=128", "mix=rank", "top_k=2", "heads=1"
    arguments = [part for each in settings for part in ("--set", each)]
    done = run("pkm", "--limit", 2, "--panels", "recall,distance,export", *arguments, tokens=1)
    assert done.results["outcome"]["checks"]["final_reload"]["passed"]
    assert (done.values["read_accuracy_16"], done.values["evicted_beyond"]) == (None, None)
    assert done.results["metrics"]["recall_beyond"]["n"] == 24
    assert done.results["metrics"]["export_same_replies"]["n"] == 4


class Blunt(toys.Parrot):
    """Makes every token equally likely."""

    @hookimpl
    def read(self, query):
        return Reading(-query.scores)


def test_bits_per_byte_are_those_of_the_text_alone(run, install, host):
    install(blunt=f"{__name__}:Blunt")
    done = run("blunt", "--limit", 1, "--panels", "cost")
    # The tiny model has a token for each byte.
    even = math.log2(host.config.vocab_size)
    change = done.values["bits_per_byte_change"]
    assert done.values["bare_bits_per_byte"] + change == pytest.approx(even)
    assert done.values["text_loss_change"] == pytest.approx(change * math.log(2))
    assert done.results["cost"]["softmax_free"] is None


def test_there_is_enough_plain_text(monkeypatch):
    monkeypatch.undo()
    assert len(set(cost.passages())) == cost.PASSAGES == 32
