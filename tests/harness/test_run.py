"""`harness run`, on mechanisms whose right figures are known beforehand."""

import json
import zlib

import attrs
import pytest
import torch
from filelock import FileLock

import toys
from memrig import Address, CheckError, Memory, Reading, Reply, hookimpl, load_host
from memrig.panels import Measurement, Metric, Panel
from memrig_harness.measure import stages
from memrig_harness.measure.bench import RunBench
from memrig_harness.panels import export
from memrig_harness.panels.addressing import Addressing
from memrig_harness.panels.interference import Interference
from memrig_harness.run import checks
from memrig_harness.worlds import load_world

QUICK = ("--limit", 4, "--panels", "recall")
FILES = ["items.jsonl", "memory.safetensors", "records.jsonl", "report.html", "results.json"]


def test_a_whole_run_writes_what_the_docs_say(run, model_dir):
    done = run("kv_anticollapse", "--limit", 8, "--set", "epochs=6", "--verbose")
    assert done.status == 0
    assert sorted(path.name for path in done.folder.iterdir()) == FILES
    results = done.results
    assert (results["format"], results["mechanism"]) == (1, "kv_anticollapse")
    assert results["config"]["settings"]["layer"] == 1
    assert results["config"]["seed"] == 1337
    assert results["environment"]["path"] == "tuned"
    assert results["outcome"]["valid"]
    assert all(check["passed"] for check in results["outcome"]["checks"].values())
    assert all(set(each) == {"value", "n", "low", "high"} for each in results["metrics"].values())
    missing = {name for name, value in done.values.items() if value is None}
    assert missing == {*stages.figures([]), *export.METRICS}  # it has no `locate` and no export
    ranged = [each for each in results["metrics"].values() if each["low"] is not None]
    assert all(each["low"] <= each["value"] <= each["high"] for each in ranged)
    assert results["outcome"]["findings"]["addressing"]["passed"] is None  # too few facts
    assert done.values["initial_logit_shift"] > 0
    probed = results["details"]["panels"]["addressing"]["epochs"]
    assert [each["epoch"] for each in probed] == [0, 2, 4, 6]
    # The plugin's own gate and the harness's trace reach the same count by separate routes.
    own = results["details"]["mechanism"]["early_stop"]
    assert [each["distinct_slots"] for each in own] == [e["distinct_slots"] for e in probed[1:]]
    assert "distinct_slots" in done.out
    scored = [item for item in done.items if item["set"] == "paraphrase"]
    with Memory.load(load_host(str(model_dir)), done.folder / "memory.safetensors") as memory:
        replies = memory.generate([item["prompt"] for item in scored], max_new_tokens=4)
    assert [reply.text for reply in replies] == [item["output"] for item in scored]


def test_a_perfect_store_recalls_all_composes_nothing_and_disturbs_nothing(run, install):
    install(perfect="toys:Parrot")
    done = run("perfect", "--limit", 6, "--verbose", tokens=12)
    expected = {
        **{"recall": 1, "paraphrase": 1, "composition": 0, "hop1": 1, "hop2": 0},
        **{"textual_churn_bank": 0, "leakage_bank": 0, "recall_disabled": 0, "recall_reenabled": 1},
        **{"distinct_slots": None, "bare_recall": 0},
    }
    assert {name: done.values[name] for name in expected} == expected
    assert all(item["correct"] for item in done.items if item["panel"] == "recall")
    assert "n/a" in done.out


def test_a_store_that_answers_everything_churns_and_leaks(run, install):
    install(blurter="toys:Blurter")
    values = run("blurter", "--limit", 2, "--panels", "interference", tokens=12).values
    assert values["textual_churn"] == values["leakage"] == values["leakage_unicode_bank"] == 1
    assert values["truncated"] == 0


def replies(texts):
    return [Reply(text, (), truncated=False, margin=1) for text in texts]


def test_interference_and_the_churns_on_scripted_replies(host):
    world = load_world("default", 0)
    probes = world.probes["control"][:5]
    world = attrs.evolve(world, probes={"control": probes, "control_bank": ()})
    gold = [probe.answer for probe in probes]
    before = [gold[0], gold[1], gold[2], gold[3], "No idea"]
    after = [gold[0], f"It is {gold[1]}", probes[2].rivals[0], min(world.words), gold[4]]

    class Scripted(RunBench):
        def ask(self, name):
            return replies(after if name == "control" else [])

    def bare(asked):
        return replies(before if asked else [])

    metrics = Interference().measure(Scripted(world, Memory(host, "none"), 0, 4, bare)).metrics
    expected = {"bare_control": 0.8, "control": 0.6, "interference": 0.2, "textual_churn": 0.8}
    expected |= {"substantive_churn": 0.6, "leakage": 0.2}
    assert {name: metrics[name].value for name in expected} == pytest.approx(expected)


class SlotPerPrompt(toys.Parrot):
    """Puts each prompt in the slot that `choose` gives it."""

    @hookimpl
    def address(self, query):
        texts = self.chat.tokenizer.batch_decode(query.tokens)
        slots = torch.tensor([self.choose(text) for text in texts])
        slots = slots[:, None, None].expand(*query.mask.shape, 1)
        return Address(slots=slots, weights=torch.ones(slots.shape))

    @hookimpl
    def read(self):
        return Reading()


@pytest.mark.parametrize(
    ("choose", "verdicts"),
    [
        (lambda text, fact: fact, [True, True]),
        (lambda text, fact: 0 if " what " in text else fact, [True, False]),  # held-out ones
        (lambda text, fact: fact % 11, [False]),
        (lambda text, fact: fact * (fact % 2), [False]),
        (lambda text, fact: zlib.crc32(text.partition("user")[2].encode()) % 64, [False]),
    ],
    ids=["by fact", "by rote", "few slots", "one busy slot", "by chance"],
)
def test_the_addressing_test(host, choose, verdicts):
    world, memory = load_world("default", 0), Memory(host, SlotPerPrompt)
    memory.write(world.records)
    subjects = [record.triple.subject for record in world.records]
    memory.plugin.choose = lambda text: choose(text, [s in text for s in subjects].index(True))
    findings = Addressing().measure(RunBench(world, memory, 0, 1, {})).findings
    assert [finding.passed for finding in findings.values()] == verdicts


class Spy(toys.TwoHop):
    seen = []  # noqa: RUF012

    @hookimpl
    def write(self, records):
        self.seen += [example.question for record in records for example in record.examples]
        super().write(records)

    @hookimpl
    def locate(self, query, ids):
        # The checks locate the training examples of their own two records, and nothing else.
        own = {record.id: record.examples for record in load_world("default", 1337, 2).records}
        for question, told in zip(query.questions, ids, strict=True):
            assert all(question in [example.question for example in own[id]] for id in told)
        return Address(keys=[[None]] * len(ids))


def test_a_mechanism_is_scored_without_held_out_phrasings_or_a_probes_records(run, install):
    install(spy=f"{__name__}:Spy")
    done = run("spy", *QUICK)
    assert done.status == 0
    asked = {
        name: {i["prompt"] for i in done.items if i["set"] == name}
        for name in ("recall", "paraphrase")
    }
    assert asked["recall"] <= set(Spy.seen)
    assert asked["paraphrase"].isdisjoint(Spy.seen)


def test_the_oracle_gets_both_facts_and_is_labelled(run):
    done = run("oracle", "--limit", 2, "--panels", "composition,interference")
    chain, *controls = done.items
    assert all(
        record.text in chain["details"]["input"]
        for record in load_world("default", 1337, 2).records
    )
    assert not any("Facts" in item["details"]["input"] for item in controls)
    assert done.results["outcome"]["uses_gold"]
    assert "told which records" in done.out


def test_a_state_site_run_takes_the_tuned_path(run, install):
    install(in_state="toys:InState")
    done = run("in_state", "--limit", 2, "--panels", "detachability")
    assert done.results["environment"]["path"] == "tuned"
    assert done.results["outcome"]["checks"]["disabled"]["passed"]


def test_a_seed_repeats_to_the_byte(run):
    first, second = (run("lora", *QUICK, "--set", "epochs=2") for _ in range(2))
    assert first.items == second.items
    assert first.results["metrics"] == second.results["metrics"]


def test_a_failed_isolation_check_stops_the_run_before_training(run, install):
    install(hooks="broken:HooksTheModel")
    done = run("hooks", *QUICK)
    assert done.status == 1
    assert "isolation check 'gate_zero' failed" in done.err
    assert "write" not in done.err
    assert not done.folder.exists()


def test_a_fault_that_shows_only_after_training_marks_the_run_invalid(run, install):
    install(late="broken:GoesBadLate")
    done = run("late", *QUICK)
    assert (done.status, done.out, done.results["outcome"]["valid"]) == (1, "", False)
    assert "final_detach" in done.err


def test_the_first_checks_stop_a_model_that_knows_the_world():
    world = load_world("default", 0)

    def guessing(probes):
        return replies(probes[0].answer for _ in probes)

    def knowing(probes):
        known = probes == world.probes["composition"]
        return replies(probe.answer for probe in probes) if known else guessing(probes)

    assert checks.bare_model_check(world, guessing).metrics["bare_composition"].value == 1 / 8
    with pytest.raises(CheckError, match="24 of 24 composition"):
        checks.bare_model_check(world, knowing)


def test_several_mechanisms_share_a_table_and_take_their_own_settings(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    done = run("none,lora", "--mechanism", "oracle", *QUICK, "--set", "rank=2", "--set", "epochs=1")
    assert done.status == 0
    config = json.loads((done.folder / "lora" / "results.json").read_text())["config"]
    assert config["settings"]["rank"] == 2
    assert (done.folder / "none" / "results.json").exists()
    rows = [line.split("  ")[0] for line in done.out.splitlines() if " 0/4 " in line]
    assert rows == ["(bare model)", "none", "lora epochs=1 rank=2", "oracle*"]


def test_a_failure_keeps_the_finished_runs_and_names_the_rest(run):
    done = run("none,lora,oracle", *QUICK, "--set", "learning_rate=1e30")
    assert done.status == 1
    assert "harness: lora: " in done.err
    assert "oracle was not run" in done.err
    assert [path.name for path in done.folder.iterdir()] == ["none"]


@pytest.mark.parametrize(
    ("panel", "check"), [("recall", "final_gate_zero"), ("detachability", "disabled")]
)
def test_bare_replies_that_the_model_would_not_give_invalidate_the_run(
    run, monkeypatch, panel, check
):
    monkeypatch.setattr(
        "memrig_harness.measure.bench.bare_replies", lambda host, asked, *_: replies(asked)
    )
    done = run("none", "--limit", 2, "--panels", panel)
    assert (done.status, done.results["outcome"]["valid"]) == (1, False)
    assert check in done.err


def test_kept_replies_are_dropped_when_the_memory_changes(host):
    world, memory = load_world("default", 0, 1), Memory(host, toys.Parrot)
    bench, answer = RunBench(world, memory, 0, 12, {}), world.probes["recall"][0].answer
    assert bench.ask("recall")[0].text != answer
    memory.write(world.records)
    assert bench.ask("recall")[0].text == answer
    memory.forget([world.records[0].id])
    assert bench.ask("recall")[0].text != answer


def test_with_one_chain_written_naming_its_ray_is_no_better_than_chance(run):
    done = run("none", "--limit", 2, "--panels", "composition")
    assert done.results["details"]["panels"]["composition"]["chance"] == 1


class Counts(Panel):
    def measure(self, bench):
        return Measurement(
            metrics={"records": Metric(len(bench.world.records))}, details={"mean": float("nan")}
        )


def test_a_strangers_panel_runs(run, install):
    install(group="memrig.panels", counts=f"{__name__}:Counts")
    done = run("none", "--limit", 3, "--panels", "counts", "--panels", "recall")
    assert (done.values["records"], done.values["recall"]) == (3, 0)
    assert done.results["details"]["panels"]["counts"] == {"mean": None}


def test_a_finished_run_is_replaced_only_on_request_and_only_by_a_finished_one(run, install):
    folder = run("none", *QUICK).folder
    (folder / "notes.txt").write_text("mine")
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    install(hooks="broken:HooksTheModel")
    refused = run("oracle", *QUICK, "--out", folder)
    assert refused.status == 2
    assert "--overwrite" in refused.err
    assert run("hooks", *QUICK, "--out", folder, "--overwrite").status == 1
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before
    assert run("oracle", *QUICK, "--out", folder, "--overwrite").status == 0
    assert json.loads((folder / "results.json").read_text())["mechanism"] == "oracle"
    assert (folder / "notes.txt").read_text() == "mine"


def test_two_runs_cannot_share_a_folder(run, tmp_path):
    with FileLock(tmp_path / "busy" / ".lock"):
        assert "another run" in run("none", *QUICK, "--out", tmp_path / "busy").err
        assert (tmp_path / "busy" / ".lock").exists()


def test_without_out_each_run_gets_a_new_folder(harness, model_dir, tmp_path):
    for _ in range(2):
        harness(
            "run", "--mechanism", "none", "--model", model_dir, *QUICK, "--set", "max_new_tokens=2"
        )
    assert sorted(path.parent.name for path in tmp_path.glob("runs/*/results.json")) == [
        "none",
        "none-2",
    ]
