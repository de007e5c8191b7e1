import math
from itertools import pairwise

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule

from memrig import ABSTENTION, Example, Memory, Record, Status, Triple
from memrig.conformance import as_pytest, tiny_host
from memrig_sieve import pair_text
from memrig_sieve.store import ClauseStore, Search, gcd
from memrig_sieve.text import clauses

test_sieve_conforms = as_pytest("sieve", {"hops": 2, "capacity": 3})
test_pair_cache_conforms = as_pytest("pair_cache")

PRIMES = st.sampled_from([2, 3, 5, 7, 11, 13])


def fact(id, subject, relation, value):
    text = f"The {relation} of {subject} is {value}."
    return Record(id, text, triple=Triple(subject, relation, value))


def read(memory, question):
    """The status and the records of the last hop at the prompt site."""
    (trace,) = memory.runner.accesses([question])
    access = [each for each in trace if each.site == "prompt"][-1]
    return access.status, access.records


@given(st.sets(PRIMES), st.sets(PRIMES))
def test_the_merge_gives_the_greatest_common_divisor(first, second):
    common = gcd(sorted(first), sorted(second))
    assert math.prod(common) == math.gcd(math.prod(first), math.prod(second))


class StoreAndScan(RuleBasedStateMachine):
    """The index must find what a scan of a plain dictionary finds."""

    CAPACITY, PAIRS_FIRST = 4, True

    def __init__(self):
        super().__init__()
        self.store, self.model = ClauseStore(self.CAPACITY, pairs_first=self.PAIRS_FIRST), {}
        self.superseded = set()

    @rule(
        primes=st.lists(PRIMES, max_size=5), subject=st.integers(0, 2), relation=st.integers(0, 2)
    )
    def append(self, primes, subject, relation):
        text = str(len(self.model)).encode()
        self.model[self.store.append(primes, text, subject, relation)] = primes, subject, relation

    @precondition(lambda self: self.model)
    @rule(data=st.data())
    def supersede(self, data):
        number = data.draw(st.sampled_from(list(self.model)))
        self.store.supersede(number)
        self.superseded.add(number)

    @rule(
        asked=st.lists(PRIMES | st.just(0), max_size=5),
        subjects=st.sets(st.integers(1, 2)),
        relations=st.sets(st.integers(1, 2)),
    )
    def look_up(self, asked, subjects, relations):
        ranks = [
            (
                len({*asked} & {*primes}),
                len({*pairwise(asked)} & {*pairwise(primes)}) * self.PAIRS_FIRST,
                number,
            )
            for number, (primes, subject, relation) in self.model.items()
            if {*asked} & {*primes} and number not in self.superseded
            if subject in {0, *subjects} and (not relations or relation in {0, *relations})
        ]
        best = self.store.best(Search(asked, subjects, relations))
        assert best == (max(ranks)[2] if ranks else None)
        if best is not None:
            heirs = list(self.model)[best :: self.CAPACITY or len(self.model)][1:]
            assert self.store.evicted_by(best) == (heirs[-1] if heirs else None)
            assert self.store.text(best) == (None if heirs else str(best).encode())


class UnboundedByRecency(StoreAndScan):
    CAPACITY, PAIRS_FIRST = None, False


TestStore, TestUnbounded = StoreAndScan.TestCase, UnboundedByRecency.TestCase
TestStore.settings = TestUnbounded.settings = settings(max_examples=40)


def test_a_lookup_never_opens_a_clause_that_only_shares_a_common_word(monkeypatch):
    store = ClauseStore()
    for rare in range(3, 2000):
        store.append([2, rare], b"")
    opened, primes = [], store.primes
    monkeypatch.setattr(store, "primes", lambda number: opened.append(number) or primes(number))
    assert store.best(Search([2, 10])) == 7
    assert store.best(Search([2, 0])) == len(store) - 1
    assert opened == [7, len(store) - 1]


def test_clauses_end_at_punctuation_but_not_inside_a_value():
    parts = (
        "Bo is 1.85 m",
        "Al owes 1,200",
        "roughly",
        "Tutor: Dr. J. Li",
        "at a.org",
        "東京",
        "大阪",
    )
    assert clauses("{}, {} ({}).\n{}; {}. {}。{}".format(*parts)) == list(parts)


def test_a_name_inside_a_longer_one_is_not_named(host):
    memory = Memory(host, "sieve")
    facts = [("Ana", "code", "1"), ("Ana Lee", "door code", "2")]
    memory.write([fact(str(n), *each) for n, each in enumerate(facts)])
    assert read(memory, "What is the door code of Ana?") == (Status.ABSENT, ())
    assert read(memory, "What is the code of Ana Lee?") == (Status.ABSENT, ())
    assert read(memory, "Is Ana Lee sure of the code of Ana?") == (Status.HIT, ("0",))


@pytest.mark.parametrize(("order", "winner"), [("pairs", "a"), ("recency", "b")])
def test_ordered_pairs_decide_direction(host, order, winner):
    memory = Memory(host, "sieve", {"order": order})
    memory.write([Record("a", "Ana trusts Lee."), Record("b", "Lee trusts Ana.")])
    assert read(memory, "Who is it that Ana trusts?") == (Status.HIT, (winner,))


@pytest.mark.parametrize(
    ("question", "status", "records"),
    [
        ("Name Ana Lee's tutor.", Status.HIT, ("update",)),
        ("What is the tutor of Lee Ana?", Status.HIT, ("reversed",)),
        ("Жанна, ГОРОД?", Status.HIT, ("cyrillic",)),
        ("山田的老师是谁", Status.HIT, ("han",)),
        ("What is the tutor of Ana Leo?", Status.ABSENT, ()),
        ("What is the город of Ana Lee?", Status.ABSENT, ()),
        ("What is the tutor of Bo?", Status.ABSENT, ()),  # Bo is only ever a value
        ("What is it that you would do?", Status.NONE, ()),
    ],
)
def test_what_a_question_finds(host, question, status, records):
    memory = Memory(host, "sieve")
    memory.write(
        [
            fact("first", "Ana Lee", "tutor", "Washington, D.C."),
            fact("reversed", "Lee Ana", "tutor", "Bo"),
            Record(
                "update", "Ana Lee now learns from Cy.", triple=Triple("Ana Lee", "tutor", "Cy")
            ),
            fact("cyrillic", "Жанна", "город", "Омск"),
            Record("han", "山田的老师是李明。", triple=Triple("山田", "老师", "李明")),
        ]
    )
    words = len(memory.plugin.log.registry)
    assert read(memory, question) == (status, records)
    assert len(memory.plugin.log.registry) == words


def test_absent_and_evicted_abstain_and_strangers_get_the_bare_reply(host):
    memory = Memory(host, "sieve", {"capacity": 2})
    memory.write([Record("a", "Ana owns a red kite, Bo owns a drum, Cy owns a red hat.")])
    memory.write([fact("b", "Di", "tutor", "Ed")])
    # The live "red hat" must not hide the evicted "red kite".
    questions = ["Who owns a red kite?", "Which tutor has Flo?", "Is it raining?", "Whose hat?"]
    evicted, absent, stranger, hit = memory.generate(questions, max_new_tokens=16, trace=True)
    assert (evicted.text, evicted.accesses[0].status) == (ABSTENTION, Status.EVICTED)
    assert (absent.text, absent.accesses[0].status) == (ABSTENTION, Status.ABSENT)
    assert stranger.tokens == host.bare().generate(questions[2:3], 16)[0].tokens
    assert "Cy owns a red hat." in hit.prompt
    assert "drum" not in hit.prompt
    assert memory.diagnostics()["evicted_by"] == {"a": "b"}
    memory.forget(["b"])
    assert read(memory, "Whose drum?") == (Status.HIT, ("a",))


def test_a_second_hop_is_taken_only_when_the_question_asks_for_more(host):
    memory = Memory(host, "sieve", {"hops": 2})
    facts = [
        ("Ana", "tutor", "Bo"),
        ("Bo", "town", "Ys"),
        ("Bo", "dog", "Rex"),
        ("Cy", "town", "Ur"),
    ]
    memory.write([fact(str(n), *each) for n, each in enumerate(facts)])
    assert read(memory, "What is the town of the tutor of Ana?") == (Status.HIT, ("0", "1"))
    assert read(memory, "What is the tutor of Ana?") == (Status.HIT, ("0",))


@pytest.mark.parametrize("tuned", [True, False])
def test_the_pair_cache_mixes_in_the_latest_successor(tuned):
    host = tiny_host(tuned=tuned)
    example = Example("abx aby ab", "aby abz abq 12")
    memory = Memory(host, "pair_cache", {"weight": 0.4})
    memory.write([Record("r", " 17")])
    (bare,), (mixed,) = (each.logits([example]) for each in (host.bare(), memory.runner))
    reply = host.chat.reply(example.question, example.reply)
    tokens, expected = host.chat.prompt(example.question) + reply, bare.softmax(-1)
    cached = [token for token, _ in pair_text.predictions(tokens)[-len(reply) :]]
    assert cached[-2] == -1
    cached[-2] = host.chat.reply("", "7")[0]  # from the record, since the text has no such pair
    assert sum(token >= 0 for token in cached) >= 6
    for row, token in zip(expected, cached, strict=True):
        if token >= 0:
            row *= 0.6
            row[token] += 0.4
    torch.testing.assert_close(mixed.softmax(-1), expected)


def test_the_count_reference_and_the_cached_mix_are_distributions(monkeypatch):
    monkeypatch.setattr(pair_text, "VOCABULARY", 5)
    counts, start = pair_text.Counts([[0, 1, 2, 0, 1, 3, 1]]), [4, 4, 0, 1, 2, 4, 0, 1]
    endings = pair_text.Positions.of([[*start, last] for last in range(5)], counts)
    assert list(endings.cached) == [2] * 5
    for weights in ((), (0.25,)):
        assert (2 ** -endings.bits((0.3, 0.6), weights)).sum() == pytest.approx(1)


def test_on_real_text_the_pair_cache_saves_bits_and_its_null_does_not(capsys):
    pair_text.main()
    *_, cache, null = capsys.readouterr().out.splitlines()
    assert float(cache.split()[-1].strip("]")) < 0 < float(null.split()[-2].strip("[,"))


@pytest.mark.parametrize("abstain", [True, False])
def test_the_sieve_does_not_recite_its_instruction_unless_that_is_the_memory(host, abstain):
    recital = Example("What is the motto of Pell?", "So.\nAnswer by repeating the memory.")
    reply = host.chat.reply(recital.question, recital.reply)
    for motto, times in (("Low Tide", 2), ("Answer by repeating", 0)):
        with Memory(host, "sieve", {"abstain": abstain}) as memory:
            memory.write([Record.of("Pell", "motto", motto, id="a")])
            (logits,) = memory.runner.logits([recital])
        assert (logits[range(len(reply)), reply] < -50).sum() == times
