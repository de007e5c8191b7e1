import random

import pytest
import torch
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from memrig import Record, Status, Triple
from memrig.kit.store import STASH, RelationStore, View
from memrig_aerm import kvar
from memrig_aerm.ledger import Key, Ledger
from memrig_aerm.parse import QUESTION, STATEMENT, Parse, Trigger, decode
from memrig_aerm.routes import Route, SemiprimeRoute

CHAIN = 3


class StoreAndDictionary(RuleBasedStateMachine):
    CAPACITY = 3

    def __init__(self):
        super().__init__()
        self.store, self.said, self.evicted = RelationStore(self.CAPACITY, CHAIN), {}, {}
        self.slots, self.writes = {}, 0

    @rule(
        keys=st.lists(st.integers(0, 20), min_size=1, max_size=6),
        value=st.sampled_from("ABC"),
        correction=st.booleans(),
    )
    def write(self, keys, value, correction):
        for key in keys:
            self.writes += 1
            if key not in self.said and self.CAPACITY:
                self.make_room(key)
            history = self.said.setdefault(key, [])
            made = self.store.write(key, value, self.writes, correction=correction)
            assert made.conflict == (bool(history) and history[-1][0] != value and not correction)
            history.append((value, self.writes))
            assert made.version == len(history)

    def make_room(self, key):
        self.evicted.pop(key, None)
        candidates = self.store.candidates(key)
        if free := [slot for slot in candidates if slot not in self.slots]:
            self.slots[free[0]] = key
        elif len(self.said) - len(self.slots) == STASH:
            slot = min(candidates, key=lambda slot: self.said[self.slots[slot]][-1][1])
            del self.said[self.slots[slot]]
            self.evicted[self.slots[slot]], self.slots[slot] = self.writes, key

    @invariant()
    def every_view_agrees(self):
        assert self.store.evicted == self.evicted
        assert len(self.store) <= (self.CAPACITY or len(self.said)) + STASH
        for key in range(21):
            history = self.said.get(key, [])
            views = {
                View.CURRENT: history[-1:],
                View.PREVIOUS: [each for each in history if each[0] != history[-1][0]][-1:],
                View.PREVIOUS_ASSERTION: history[-2:-1],
                View.INITIAL: history[:1],
            }
            for view, expected in views.items():
                register = self.store.read(key, view)
                if key in self.evicted or (view is View.INITIAL and len(history) > CHAIN):
                    assert (register.status, register.assertion) == (Status.EVICTED, None)
                elif expected:
                    assert register.status is Status.HIT
                    assert [(register.assertion.value, register.assertion.record)] == expected
                else:
                    assert (register.status, register.assertion) == (Status.ABSENT, None)


class Unbounded(StoreAndDictionary):
    CAPACITY = None


TestBounded, TestUnbounded = StoreAndDictionary.TestCase, Unbounded.TestCase
TestBounded.settings = TestUnbounded.settings = settings(max_examples=15, stateful_step_count=30)


def parse(text, *parts, trigger=Trigger.WRITE, sure=True):
    spans = [(text.index(part), text.index(part) + len(part)) for part in parts]
    return Parse(text, trigger, dict(zip(STATEMENT, spans, strict=False)), sure)


def test_each_role_gets_one_run_of_words_and_no_word_gets_two():
    places = [(2 * n, 2 * n + 1) for n in range(5)]
    # other, entity, relation, value, joins
    tags = [[0, 5, 0, 0, 0], [1, 0, 0, 0, 0], [0, 5, 0, 0, 0], [0, 0, 3, 0, 0], [0, 1, 0, 0, 0]]
    found = decode("a b c d e", places, tags, [0, 0, 0, 9, 0], STATEMENT)
    assert [found[role] for role in STATEMENT] == ["a b c", "d", "e"]
    assert (found.trigger, found.sure) == (Trigger.READ_CURRENT, False)
    assert decode("a b c d e", places, tags, [0] * 5, QUESTION).sure
    assert len(decode("a", places[:1], tags[:1], [0] * 5, QUESTION).spans) == 1
    tags[4] = [1, 0, 0, 0, 1]
    assert decode("a b c d e", places, tags, [0] * 5, QUESTION)[QUESTION[1]] == "d e"


def test_a_semiprime_ignores_roles_and_keeps_direction():
    route, plain = SemiprimeRoute(rescue=False), Route()
    statement = parse("Ana's friend is Lee", "Ana", "friend", "Lee")
    swapped = parse("friend of Ana?", "friend", "Ana")
    assert route.write(statement) == route.find(swapped) == 2 * 3
    assert plain.write(statement) != plain.find(swapped)
    assert route.find(parse("friend of Lee?", "Lee", "friend")) == 0
    assert len(route.registry) == 2


@pytest.mark.parametrize(
    ("question", "entity", "rescued"),
    [
        ("Say the dog of Ana Lee", "Say", True),
        ("The dog of Ana Lee", "Lee", True),
        ("The dog of Ana Lee Jr", "Ana Lee Jr", False),
    ],
)
def test_the_sieve_policy_rescues_untagged_words_of_a_written_key(question, entity, rescued):
    for rescue in (True, False):
        route = SemiprimeRoute(rescue=rescue)
        key = route.write(parse("Ana Lee has the dog Rex", "Ana Lee", "dog", "Rex"))
        assert (route.find(parse(question, entity, "dog")) == key) == (rescue and rescued)


def test_a_value_is_never_rescued_into_a_key():
    route = SemiprimeRoute(rescue=True)
    first = route.write(parse("Ana has the friend Lee", "Ana", "friend", "Lee"))
    assert route.write(parse("Lee has the friend Ana", "Lee", "friend", "Ana")) != first


def test_a_known_word_does_not_send_a_clear_statement_to_another_key():
    route = SemiprimeRoute(rescue=True)
    first = route.write(parse("The name of Bo is Rex", "Bo", "name", "Rex"))
    assert route.write(parse("Bo has a dog by the name of Mo", "Bo", "dog", "Mo")) != first
    assert route.write(parse("So the name of Bo is Al", "So", "name", "Al", sure=False)) == first


@pytest.mark.parametrize(
    "route", [Route(), SemiprimeRoute(rescue=False), SemiprimeRoute(rescue=True)]
)
def test_a_verb_is_the_same_relation_when_it_is_asked(route):
    key = route.write(parse("Ana lives in Oslo", "Ana", "lives", "Oslo"))
    assert route.find(parse("Where does Ana live?", "Ana", "live")) == key


@pytest.mark.parametrize("trigger", [Trigger.NONE, Trigger.READ_CURRENT])
def test_small_talk_and_questions_overwrite_nothing(trigger):
    ledger = Ledger(Route(), RelationStore())
    ledger.write("fact", parse("Ana dog Rex", "Ana", "dog", "Rex"))
    ledger.write("talk", parse("Ana dog lover", "Ana", "dog", "lover", trigger=trigger, sure=False))
    assert ledger.read(ledger.locate("fact"))[0].assertion.value == "Rex"
    assert ledger.unstored() == ["talk"]


def test_a_sign_is_part_of_its_value():
    tags = [[0, 1, 0, 0, 0], [0, 0, 1, 0, 0], [0, 0, 0, 1, 0]]
    found = decode("Al type O-.", [(0, 2), (3, 7), (8, 9)], tags, [0] * 5, STATEMENT)
    store = RelationStore()
    assert store.write("key", found[STATEMENT[2]], "first").value == "O-"
    assert store.write("key", "O", "second").conflict


TEXT = "Ana Lee has the old dog Rex Two"
RIGHT = "Ana Lee", "old dog", "Rex Two"


@pytest.mark.parametrize(
    ("written", "asked", "view", "cause"),
    [
        (RIGHT, RIGHT[:2], View.CURRENT, None),
        (RIGHT, ("Lee", "old dog"), View.CURRENT, "query entity"),
        (("Ana", *RIGHT[1:]), ("Lee", "dog"), View.CURRENT, "query entity"),
        (RIGHT, ("Ana Lee", "dog"), View.CURRENT, "query relation"),
        (("Lee", *RIGHT[1:]), RIGHT[:2], View.CURRENT, "write key"),
        (RIGHT[:2], RIGHT[:2], View.CURRENT, "write key"),
        ((*RIGHT[:2], "Rex"), RIGHT[:2], View.CURRENT, "wrong value"),
        (RIGHT, RIGHT[:2], View.PREVIOUS, "trigger"),
        (RIGHT, RIGHT[:2], View.CURRENT, "eviction"),
    ],
)
def test_a_miss_is_blamed_on_its_first_cause(written, asked, view, cause):
    ledger = Ledger(Route(), RelationStore(1))
    ledger.write("it", parse(TEXT, *written))
    for n in range(STASH + 1 if cause == "eviction" else 0):
        ledger.write(str(n), parse(f"{n} cat Tom", str(n), "cat", "Tom"))
    question = parse(TEXT, *asked)
    key = Key(ledger.route.find(question), (view,), question)
    record = Record("it", TEXT, triple=Triple(*RIGHT))
    assert ledger.blame(record, [record], key) == cause


@pytest.mark.parametrize(
    ("later", "cause"),
    [
        ([("Ana", "Tip Top"), ("Ana", "Tip Top")], None),
        ([("Ana", "Tip"), ("Ana", "Tip Top")], "wrong value"),
        ([("Top", "Tip"), ("Top", "Tip")], "write key"),
    ],
)
def test_a_lost_previous_value_is_blamed_on_the_later_write_that_lost_it(later, cause):
    ledger, values = Ledger(Route(), RelationStore()), ["Rex", "Tip Top", "Tip Top"]
    history = [
        Record(str(n), f"Ana dog {v}", triple=Triple("Ana", "dog", v)) for n, v in enumerate(values)
    ]
    for record, (entity, value) in zip(history, [("Ana", "Rex"), *later], strict=True):
        ledger.write(record.id, parse(record.text, entity, "dog", value))
    question = parse("Ana dog", "Ana", "dog")
    key = Key(ledger.route.find(question), (View.PREVIOUS,), question)
    assert ledger.blame(history[0], history, key) == cause


@pytest.mark.parametrize(("keys", "lag"), kvar.CELLS)
def test_a_kvar_episode_has_its_lag_and_its_answer(keys, lag):
    for seed in range(20):
        episode = kvar.episode(random.Random(seed), keys, lag)
        tokens = episode.tokens
        assert tokens[-lag - 5 : -lag - 2] == (kvar.BIND, tokens[-1], episode.answer)
        assert kvar.by_table(tokens) == episode.answer


def test_the_asked_row_is_that_of_a_whole_table_written_step_by_step():
    generator = torch.Generator().manual_seed(0)
    tokens = torch.tensor([0, 1, 2, kvar.BIND])[torch.randint(4, (1, 60), generator=generator)]
    tokens[0, -1], write = 1, torch.rand(1, 60, generator=generator)
    table = torch.zeros(kvar.CONTENT, kvar.CONTENT)
    for key, value, gate in zip(tokens[0], tokens[0, 1:], write[0, 1:], strict=False):
        if max(key, value) < kvar.CONTENT:
            table[key] = (1 - gate) * table[key] + gate * torch.eye(kvar.CONTENT)[value]
    torch.testing.assert_close(kvar.asked_row(tokens, write)[0], table[1])


def test_the_kvar_store_learns_to_beat_open_gates_and_the_other_arms_learn_nothing(capsys):
    kvar.main(["--seeds", "1", "--steps", "240", "--arms", "store"])
    kvar.main(["--seeds", "1", "--steps", "12", "--arms", "recurrence", "gate"])
    _, ungated, store, _, _, *others = map(str.split, capsys.readouterr().out.splitlines())
    assert float(store[-3]) > int(ungated[-1]) / 204 + 0.03
    assert [float(line[-3]) < 0.1 for line in others] == [True, True]
