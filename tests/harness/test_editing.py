"""The lifelong-editing protocol: sequential writes, raw prompts, and the papers' figures."""

import json
import math
from pathlib import Path

import pytest
import torch

import memrig
import toys
from memrig import InputError, hookimpl
from memrig_harness.panels import editing
from memrig_harness.run.config import plan
from memrig_harness.run.sweep import read_sweep
from memrig_harness.worlds import load_world

EDITS = [
    {
        "subject": f"Town {n}",
        "prompt": f"The mayor of Town {n} is" if n % 2 else f"Town {n} lies on the",
        "target_new": f"New{n}",
        "ground_truth": f"Old{n}",
        "rephrase_prompt": f"Town {n} is led by" if n % 2 else f"Through Town {n} flows",
        "locality_prompt": f"Village {n} has",
        "locality_ground_truth": f"Old{n}",
    }
    for n in range(14)
]


@pytest.fixture(autouse=True)
def _edits(_own_folders, monkeypatch):
    Path("edits.json").write_text(json.dumps(EDITS))
    monkeypatch.setattr(editing, "FLUENCY_TOKENS", 6)


class Forgetful(memrig.discovery.find_mechanism("parrot")[1]):
    """It keeps only what the latest write brought."""

    @hookimpl
    def write(self, records):
        self.forget(list(self.records))
        super().write(records)


@pytest.fixture
def forgetful(install, monkeypatch):
    monkeypatch.setattr(toys, "Forgetful", Forgetful, raising=False)
    install(forgetful="toys:Forgetful")


def curve(done, column):
    rows = done.results["tables"]["records written"].items()
    return {
        int(n): (round(row[column]["value"] * row[column]["n"]), row[column]["n"])
        for n, row in rows
    }


@pytest.mark.usefixtures("forgetful")
def test_retention_follows_the_scored_memory_and_shows_what_it_forgets(run):
    arguments = "--world", "edits.json", "--panels", "recall,retention"
    done = run("forgetful", *arguments, "--set", "write_size=2", tokens=40)
    assert curve(done, "recall") == {2: (2, 2), 4: (2, 4), 10: (2, 10), 14: (2, 14)}
    assert curve(done, "latest write")[14] == (2, 2)
    assert (done.values["recall"], done.values["early_recall"]) == (2 / 14, 0)

    at_once = run("forgetful", *arguments, tokens=40)
    assert (at_once.values["recall"], at_once.values["early_recall"]) == (1, 0)
    assert curve(at_once, "recall") == {1: (1, 1), 3: (2, 3), 10: (7, 10), 14: (4, 14)}
    assert run("forgetful", *arguments, "--set", "write_size=14").values["early_recall"] is None


def test_a_list_that_two_writes_would_split_is_refused_first(run):
    Path("kids.csv").write_text("subject,relation,object\nAda,child,Bo\nAda,child,Cy\n")
    done = run("lora", "--world", "kids.csv", "--set", "repeats=keep", "--set", "write_size=1")
    assert (done.status, "learns all its values together" in done.err) == (2, True)
    whole = run("goal4", "--world", "kids.csv", "--set", "repeats=keep", "--panels", "retention")
    assert list(whole.results["tables"]["records written"]) == ["2"]


def test_raw_prompts_have_no_template_and_their_memory_opens(run, harness, host):
    done = run("bm25", "--world", "edits.json", "--set", "format=raw", "--panels", "recall")
    assert done.items[0]["details"]["input"] == "Town 0 lies on the New0.\nTown 0 lies on the"
    assert harness("ask", done.folder, "Town 0 lies on the").status == 0
    saved = done.folder / "memory.safetensors"
    with pytest.raises(InputError, match='format="raw"'):
        memrig.load(host.model, host.chat.tokenizer, saved)
    with memrig.load(host.model, host.chat.tokenizer, saved, format="raw") as memory:
        assert memory.ask("Town 0 lies on the", max_new_tokens=4) == done.items[0]["output"]


def test_the_teacher_forced_figures_are_those_of_a_plain_forward_pass(run, host):
    done = run("none", "--world", "edits.json", "--set", "format=raw", "--panels", "editing")

    def forced(prompt, answer):
        before, tokens = (host.chat.tokenizer.encode(text) for text in (prompt, f" {answer}"))
        logits = host.model(torch.tensor([before + tokens])).logits[0, len(before) - 1 : -1]
        right = (logits.argmax(-1) == torch.tensor(tokens)).float().mean().item()
        return right, -torch.nn.functional.cross_entropy(logits, torch.tensor(tokens)).item()

    for accuracy, preference, prompt, answer, foil in (
        ("forced_recall", "preference", "prompt", "target_new", "ground_truth"),
        (
            "neighbourhood",
            "preference_neighbourhood",
            "locality_prompt",
            "ground_truth",
            "target_new",
        ),
    ):
        pairs = [(forced(e[prompt], e[answer]), forced(e[prompt], e[foil])) for e in EDITS]
        assert done.values[accuracy] == pytest.approx(sum(a[0] for a, _ in pairs) / 14)
        assert done.values[preference] == sum(a[1] > b[1] for a, b in pairs) / 14
        logs = [i["details"]["log_probability"] for i in done.items if i["set"] == accuracy]
        assert logs == pytest.approx([a[1] for a, _ in pairs], abs=1e-4)
    assert done.values["forced_locality"] == 1
    assert done.values["fluency"] == done.values["bare_fluency"] > 0


def test_an_edit_moves_the_teacher_forced_figures(run):
    arguments = "--limit", 2, "--set", "epochs=60", "--set", "learning_rate=0.01"
    values = run("lora", "--world", "edits.json", "--panels", "editing", *arguments).values
    assert values["forced_recall"] == values["preference"] == 1 > values["bare_forced_recall"]
    assert values["forced_locality"] < 1


def test_fluency_is_the_weighted_entropy_of_pairs_and_triples():
    assert editing.fluency("a a a a a") == 0
    assert editing.fluency("a b c d e") == pytest.approx((2 + 2 * math.log2(3)) / 3)


def test_offset_keeps_a_development_part_out_of_every_shuffle():
    def subjects(seed, **options):
        return [r.triple.subject for r in load_world("edits.json", seed, **options).records]

    development, rest = subjects(1, limit=4), subjects(1, offset=4)
    assert development + rest == subjects(2)
    first, again, second = (subjects(seed, offset=4, shuffle=True) for seed in (1, 1, 2))
    assert first == again != second
    assert sorted(first) == sorted(second) == sorted(rest)
    assert subjects(1, offset=4, shuffle=True, limit=3) == first[:3]
    with pytest.raises(InputError, match="past the offset"):
        subjects(1, offset=14)


def test_a_named_setting_reaches_one_mechanism():
    typed = ["epochs=2", "lora.epochs=3", "lora.write_size=1"]
    lora, pkm = plan(["lora", "pkm"], None, typed, {})
    assert (lora.settings, lora.config.write_size) == ({"epochs": 3}, 1)
    assert (pkm.settings, pkm.config.write_size) == ({"epochs": 2}, None)
    assert {"retention", "editing"} == set(lora.config.panels) - set(pkm.config.panels)
    for wrong, cause in (("bm25.top_k=1", "unknown mechanism"), ("pkm.rank=1", "setting of pkm")):
        with pytest.raises(InputError, match=cause):
            plan(["lora", "pkm"], None, [wrong], {})


def test_each_mechanism_gets_its_own_preset_of_a_shared_name():
    names = ["aerm_control", "lora"]
    alone = [plan([name], "anchored", [], {})[0].settings for name in names]
    assert [job.settings for job in plan(names, "anchored", [], {})] == alone
    assert alone[0] != alone[1]


def test_a_sweep_over_worlds_makes_one_table_without_local_paths(harness, model_dir):
    path = json.dumps(str(Path("edits.json").resolve()))
    lines = [
        f"models = [{json.dumps(str(model_dir))}]",
        f'worlds = ["admin", {{ world = {path}, shuffle = true }}]',
        'mechanisms = ["none", { name = "parrot", settings = { write_size = 3 } }]',
        "seeds = [1, 2]",
        'run = { limit = 6, max_new_tokens = 40, panels = ["recall", "retention"] }',
    ]
    Path("grid.toml").write_text("\n".join(lines))
    assert harness("sweep", "grid.toml").status == 0
    table = harness("compare", "runs", "--by-world", "--metrics", "recall", "--format", "markdown")
    assert "| admin: Recall (n=12) | edits: Recall (n=6) | Given | Helpers | Read at |" in table.out
    assert "| 1.00 [0.61, 1.00] | text, triple | none | logits |" in table.out
    assert "parrot write_size=3" in table.out
    assert model_dir.parent.name not in table.out and Path.cwd().name not in table.out  # noqa: PT018

    (shuffled,) = Path("runs").glob("*/*/edits*")
    for form, opening in (("svg", b"<?xml"), ("pdf", b"%PDF")):
        done = harness(
            "compare",
            shuffled,
            "--against",
            "parrot",
            "--charts",
            "pictures",
            "--chart-format",
            form,
        )
        assert Path(f"pictures/retention.{form}").read_bytes().startswith(opening)
    assert "Against parrot write_size=3" in done.out
    assert "Between seeds" in done.out


def test_a_sweep_takes_a_preset_by_name():
    Path("grid.toml").write_text('mechanisms = [{ name = "lora", preset = "anchored" }]')
    (cell,) = read_sweep(Path("grid.toml"))[1]
    assert ("/lora-anchored/" in cell.place, cell.job().settings) == (True, {"anchor": 1.0})
    Path("grid.toml").write_text('mechanisms = [{ name = "kv_anticollapse", preset = "goal6" }]')
    with pytest.raises(InputError, match="which a sweep sets"):
        read_sweep(Path("grid.toml"))


def test_an_addresses_measures_reach_the_items_and_anchoring_leaves_the_protocol(run):
    arguments = "--set", "epochs=1", "--panels", "recall"
    plain, anchored = (
        run("kv_anticollapse", *arguments, *more) for more in ((), ("--config", "anchored"))
    )
    assert plain.items[0]["details"]["accesses"][0]["measures"].keys() == {"query_norm", "margin"}
    assert [d.results["outcome"]["verdict"]["within_rules"] for d in (plain, anchored)] == [
        True,
        False,
    ]
