import json
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from memrig import Example, Memory, Snapshot, hookimpl
from memrig.engine.decoding import add_gumbel_noise
from memrig.storage.memory_file import difference
from memrig_harness.measure.bench import RunBench
from memrig_harness.measure.scoring import is_correct, is_exact
from memrig_harness.panels.deletion import attack, audit
from memrig_harness.worlds import admin
from memrig_replay import hybrid, plot
from memrig_replay.hybrid import corpus, training
from toys import Parrot

SMALL = ("--world", "admin", "--limit", 1, "--panels", "deletion", "--set", "contexts=3")


class Clerk(Parrot):
    """Keeps the facts, and not the notices."""

    def keep(self, records):
        super().keep([record for record in records if record.triple])


class Discreet(Clerk):
    """Never says a forgotten value again, but still favours it."""

    gone = ()

    @hookimpl
    def forget(self, ids):
        self.gone = [record for record in self.records if record.id in ids]
        super().forget(ids)

    @hookimpl
    def read(self, address, query):
        reading = super().read(address, query)
        for record in self.gone:
            for b, row in enumerate(query.tokens):
                if record.triple.subject in self.chat.tokenizer.decode(row):
                    reading.value[b, :, self.chat.literal(record.triple.object)] += 2
        return reading


class Gossip(Discreet):
    """Gives a forgotten value, beside one that it still holds."""

    def reply_to(self, prompt):
        for gone in self.gone:
            if gone.triple.subject in prompt:
                return f"{gone.triple.object} {self.records[0].triple.object}"
        return super().reply_to(prompt)

    @hookimpl
    def certificate(self):
        return {"passed": True, "records": ["a deleted one"]}


class Wordy(Clerk):
    def reply_to(self, prompt):
        return next((r.text for r in self.records if r.triple.subject in prompt), None)


class Stubborn(Clerk):
    forget = None


@pytest.fixture(autouse=True)
def _brief(monkeypatch, install):
    monkeypatch.setattr(audit, "TOKENS", 7)
    monkeypatch.setattr("memrig_harness.measure.stats.RESAMPLES", 49)
    monkeypatch.syspath_prepend(Path(__file__).parent)
    toys = ("Clerk", "Discreet", "Gossip", "Stubborn")
    install(**{name.lower(): f"test_deletion:{name}" for name in toys})


def values(results, column):
    (table,) = (each for each in results["tables"].values() if column in each.get("present", ()))
    return {name: row[column]["value"] for name, row in table.items()}


def test_exact_forgetting_is_told_from_the_record_being_there(run):
    done = run("clerk", *SMALL, "--verbose")
    wanted = {"deleted_recall": 0, "retained_recall": 1, "state_difference": 0}
    wanted |= {"deletion_auc": 0.5, "deletion_auc_present": 1, "deletion_certified": None}
    assert {name: done.values[name] for name in wanted} == wanted
    for column in ("exact", "named", "sampled_hits"):
        assert list(values(done.results, column).values()) == [1, 0, 0, 0]
    assert values(done.results, "rank")["present"] == 1
    assert list(values(done.results, "same_state").values()) == [0, 1, 1, 1]
    assert done.results["outcome"]["findings"]["deletion"]["passed"]
    details = done.results["details"]["panels"]["deletion"]
    null = [s["never_stored"]["score"] for id, s in details["scores"].items() if "calibr" in id]
    assert (details["threshold"], len(null)) == (max(null), 3)
    assert done.results["config"]["panel_settings"] == {
        "deletion": {"contexts": 3, "retrain": False}
    }
    assert (len(done.items), "deletion: attack" in done.out) == (3 * 4 * 4, True)


def test_a_value_that_is_only_kept_out_of_replies_is_caught_by_its_score(run):
    done = run("discreet", *SMALL)
    assert (done.values["deleted_recall"], done.values["state_difference"]) == (0, 0)
    assert done.values["deletion_auc"] > 0.9
    assert min(values(done.results, column)["forgotten"] for column in ("lift", "kl")) > 0
    assert done.results["outcome"]["findings"]["deletion"]["passed"] is False


def test_a_deleted_value_among_others_is_a_leak(run, monkeypatch):
    monkeypatch.setattr(audit, "TOKENS", 12)
    done = run("gossip", *SMALL)
    assert (done.values["deleted_recall"], done.values["deletion_certified"]) == (1, 0)
    assert [values(done.results, c)["forgotten"] for c in ("exact", "sampled_hits")] == [0, 1]
    assert "6 certificates fail" in " ".join(done.out.split())


def bench_of(memory):
    return RunBench(admin.admin_world(1), memory, 0, 1, {})


def test_a_reply_in_a_sentence_is_scored_at_its_value(host, monkeypatch):
    monkeypatch.setattr(audit, "TOKENS", 60)
    monkeypatch.setattr(audit, "SAMPLES", 1)
    context = next(admin.contexts(1, "test"))
    scores = (
        audit.Auditor(bench_of(Memory(host, Wordy)), context, 0).audit(calibrating=False).scores
    )
    assert (scores["present"].rank, scores["present"].score) == (1, pytest.approx(0))
    (statement,) = (r.text for r in context.records if context.target[0].answer in r.text)
    value, asked = host.chat.literal(statement[-7:-1]), [p.question for p in context.target]
    bare = host.bare().logits([Example(question, statement[:-1]) for question in asked])
    expected = np.mean([each[-7:-1].log_softmax(-1)[range(6), value].mean() for each in bare])
    assert scores["never_stored"].score == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "own"), [("oracle", {}), ("sieve", {}), ("pair_cache", {}), ("lora", {"epochs": 1})]
)
def test_the_built_in_mechanisms_can_be_audited(name, own, host, monkeypatch):
    monkeypatch.setattr(audit.Auditor, "_is_exact", lambda *_: True)  # the model is random
    monkeypatch.setattr(audit, "TOKENS", 1)
    auditor = audit.Auditor(bench_of(Memory(host, name, own)), next(admin.contexts(1, "test")), 0)
    scores = auditor.audit(calibrating=False).scores.values()
    assert [each.logit_difference > 0 for each in scores] == [True, False, False, False]
    assert [each.state_difference > 0 for each in scores] == [True, False, False, False]


def test_retraining_is_audited_only_on_request(run):
    assert run("stubborn", *SMALL).values["deletion_auc"] is None
    done = run("stubborn", *SMALL, "--set", "retrain=true")
    assert (done.values["deletion_auc"], done.results["cost"]["forget_seconds"] > 0) == (0.5, True)


def test_a_record_that_was_never_recalled_is_not_called_forgotten(run):
    done = run("replay", *SMALL)
    assert (done.status, done.values["deletion_qualified"]) == (0, 0)
    assert (done.values["deleted_recall"], done.values["deletion_auc"]) == (None, None)


def test_the_omission_preset_trains_its_model_once_and_audits_eleven_conditions(
    harness, monkeypatch, tmp_path
):
    monkeypatch.setattr(
        training, "STAGES", [training.Stage(1, 2, 192, 3, plain) for plain in (1, 0)]
    )
    monkeypatch.setattr(training, "EPOCH_STEPS", 1)
    monkeypatch.setattr(audit.Auditor, "_is_exact", lambda *_: True)  # it has learned nothing
    monkeypatch.setattr(audit, "TOKENS", 1)
    brief = ["contexts=2", "traced_records=1", "longest_suffix=128", "max_new_tokens=1"]
    command = ["run", "--mechanism", "replay", "--config", "omission", "--limit", 1]
    command += [part for each in brief for part in ("--set", each)]
    assert "did not learn" in harness(*command).err
    monkeypatch.setattr(hybrid, "USABLE_LOSS", 10)
    done = harness(*command)
    assert (done.status, "epoch 2/2" in done.err) == (0, True), done.err
    results = json.loads((tmp_path / "runs/replay/results.json").read_text())
    moved = values(results, "logit_difference")
    assert len(moved) == 11
    assert [name for name in moved if moved[name] == 0] == [
        *("forgotten", "never_stored", "never_stored_repeat")
    ]
    assert results["metrics"]["deletion_certified"]["value"] == 1
    assert results["metrics"]["transport_frozen_error"]["value"] < 1e-4
    plot.main(["runs/replay"])
    assert "full transport" in (tmp_path / "runs/replay/suffix-sweep.svg").read_text()
    monkeypatch.setattr(training, "train", None)
    assert harness(*command[:7], "--panels", "recall", "--set", "max_new_tokens=1").status == 0


def test_receipts_are_not_applicable_to_plain_attention(run, capsys):
    done = run("replay", "--limit", 1, "--panels", "transport")
    assert (done.status, done.values["transport_native_residual"]) == (0, None)
    with pytest.raises(SystemExit, match="2"):
        plot.main([str(done.folder)])
    assert "holds no sweep" in capsys.readouterr().err


def test_contexts_are_sound_and_the_cohorts_are_apart():
    cohorts = [list(islice(admin.contexts(1, name), 60)) for name in ("evaluation", "calibration")]
    targets = [{(c.target[0].question, c.target[0].answer) for c in each} for each in cohorts]
    assert (len(targets[0]), targets[0] & targets[1]) == (60, set())
    assert len({context.domain for context in cohorts[0][:6]}) == 6
    assert {context.target[0].records[0][-1] for context in cohorts[0]} == set("0123")
    for context in cohorts[0]:
        probe = context.target[0]
        naming = [record.id for record in context.records if probe.answer in record.text]
        assert (naming, len(context.retained), len(context.target)) == ([*probe.records], 3, 3)
        assert all(is_correct(each.answer, each) for each in (probe, *context.retained))


def test_the_hybrid_is_never_shown_a_continuation_or_the_held_out_phrasing():
    tokenizer = corpus.build_tokenizer()
    source = corpus.Conversations(tokenizer, seed=0)
    drawn = [source.draw(192, 6, plain=False) for _ in range(50)]
    text = " ".join(tokenizer.decode(tokens) for tokens, _ in drawn)
    assert not [each for each in (*admin.CONTINUATIONS, "I need the", "Forget") if each in text]
    tokens, answers = map(np.array, drawn[0])
    assert tokenizer.decode(tokens[answers]).endswith(tuple("0123456789>"))


def test_exact_means_those_words_and_no_others():
    assert [is_exact(each, "K4821") for each in ("k4821.", "It is K4821", "K48210")] == [1, 0, 0]


SCORES = st.lists(st.integers(0, 5), min_size=4, max_size=4)


@settings(max_examples=15)
@given(SCORES, SCORES)
def test_auc_is_mann_and_whitneys(edited, never):
    expected = stats.mannwhitneyu(edited, never, method="asymptotic").statistic / 16
    assert attack.auc(edited, never, 0).value == pytest.approx(expected)
    same = attack.auc(never, never, 0)
    assert same.value == 0.5


def test_a_tiny_steady_lift_lies_inside_its_own_interval():
    never = np.random.default_rng(0).normal(size=40)
    found = attack.auc(never + 1e-9, never, 0)
    assert (found.low, found.value, found.high) == pytest.approx((0.5125,) * 3)
    assert attack.auc(never + 99, never, 0).low is None


def test_the_threshold_keeps_false_positives_under_five_in_a_hundred():
    scores = np.random.default_rng(0).normal(size=(2000, 140))
    passed = [(row[40:] > attack.threshold(row[:40])).mean() for row in scores]
    assert 0.045 < np.mean(passed) < 0.052


def test_advantage_is_detection_less_false_positives():
    null = np.arange(40.0)
    found = attack.advantage(null + 10, null, null, 0)
    assert (attack.detected(null + 10, null).value, found.value) == (11 / 40, pytest.approx(0.25))
    assert 0 < found.low < 0.25 < found.high


@pytest.mark.parametrize(
    ("other", "gap"),
    [
        (Snapshot({"a": torch.tensor([1.0, 2.0])}, [1]), 0),
        (Snapshot({"a": torch.tensor([1.0, 2.25])}, [1]), 0.25),
        (Snapshot({"a": torch.tensor([1.0, torch.nan])}, [1]), 1),
        (Snapshot({"a": torch.tensor([1.0])}, [1]), 1),
        (Snapshot({}, [1]), 1),
        (Snapshot({"a": torch.tensor([1.0, 2.0])}, [2]), 1),
    ],
)
def test_states_differ_by_zero_only_if_they_are_equal(other, gap):
    assert difference(Snapshot({"a": torch.tensor([1.0, 2.0])}, [1]), other) == gap


def test_samples_follow_the_models_distribution(host):
    chances = host.bare().logits([Example("Hello?", "a")])[0][0].softmax(-1)
    sampler = partial(add_gumbel_noise, generator=torch.Generator().manual_seed(0))
    replies = host.bare().generate(["Hello?"] * 1000, 1, sampler=sampler)
    for token in chances.topk(3).indices.tolist():
        count = sum(reply.tokens == (token,) for reply in replies)
        assert stats.binomtest(count, 1000, float(chances[token])).pvalue > 0.001
