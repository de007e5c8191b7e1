import json
import subprocess
import sys
from pathlib import Path

import pytest

import toys
from memrig_harness import __main__ as entry
from memrig_harness.run.config import CONFIG_BYTES, plan

HARNESS = Path(sys.executable).with_name("harness")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (
            ["--mechanism", "kv"],
            "unknown mechanism 'kv'; choose from: addressed, aerm, aerm_control, alphaedit",
        ),
        (["--panels", "recal"], "unknown panel 'recal'; choose from: addressing, attribution"),
        (["--world", "mars"], "unknown world 'mars'; choose from: default"),
        (["--set", "slot=3"], "unknown setting 'slot'; choose from: layer, slots"),
        (["--set", "slots"], "--set takes key=value"),
        (["--set", "slots=2.5"], "'slots' must be a whole number, not 2.5"),
        (["--set", "slots=true"], "'slots' must be a whole number, not True"),
        (["--set", "slots=0"], "'slots' must be >= 1"),
        (["--set", "whiten=no"], "'whiten' must be true or false"),
        (["--set", "learning_rate=nan"], "'learning_rate' must be a number"),
        (["--set", "similarity=l2"], "must be one of cosine, dot"),
        (["--set", "dtype=int8"], "must be one of float32, bfloat16"),
        (["--set", "layer=4"], "unknown layer 4; choose from: 0 to 3"),
        (["--set", "layer=-1"], "unknown layer -1"),
        (["--set", "max_new_tokens=5000"], "context holds 2048"),
        (["--mechanism", "lora", "--set", "targets=q_proj,w_proj"], "unknown target 'w_proj'"),
        (["--model", "./[bold]no/such/folder"], "cannot load model './[bold]no/such/folder'"),
        (["--device", "tpu"], "no device 'tpu' here; choose from: auto, cpu"),
        (["--limit", "0"], "'limit' must be >= 1"),
        (["--seed", "x"], "--seed"),
        (["--config", "nowhere.toml"], "no config file or preset 'nowhere.toml'"),
        (["--out", __file__], "is a file"),
        (["--colour"], "--colour"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(run, arguments, cause):
    done = run("kv_anticollapse", *arguments)
    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert cause in done.err
    assert not done.folder.exists()


def test_flags_beat_set_which_beats_the_file():
    lines = ["seed = 1", "limit = 1", "max_new_tokens = 1", "[settings]", "rank = 1", "epochs = 1"]
    Path("run.toml").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    (job,) = plan(
        ["lora"], "run.toml", ["seed=2", "limit=2", "rank=2", "revision=007"], {"seed": 3}
    )
    assert (job.config.seed, job.config.limit, job.config.max_new_tokens) == (3, 2, 1)
    assert (job.settings, job.config.revision) == ({"rank": 2, "epochs": 1}, "007")


class WithPreset(toys.Learned):
    presets = {"brief": {"limit": 2}}  # noqa: RUF012


def test_a_preset_is_listed_and_used(harness, install):
    install(toy=f"{__name__}:WithPreset")
    assert "Presets: brief" in harness("list", "toy").out
    assert plan(["toy"], "brief", [], {})[0].config.limit == 2


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"seed = ", "cannot read run.toml"),
        (b"sed = 1", "unknown run setting 'sed'"),
        (b"rank = 1", "put 'rank' under [settings]"),
        (b"[settings]\nseed = 1", "put 'seed' above [settings]"),
        (b"settings = 1", "must be a table"),
        (b"[settings]\nrnak = 1", "unknown setting 'rnak'"),
        ("seed = 1".encode("utf-16"), "save it as UTF-8"),
        (b"a = " + b"[" * 5000, "cannot read run.toml"),
        (b"#" * (CONFIG_BYTES + 1), "the limit"),
    ],
    ids=range(9),
)
def test_a_bad_config_file_gets_one_line(run, contents, cause):
    Path("run.toml").write_bytes(contents)
    done = run("lora", "--config", "run.toml")
    assert (done.status, done.err.count("\n")) == (2, 1)
    assert cause in done.err


@pytest.mark.parametrize("arguments", [["--help"], ["list"], ["world", "default"]])
def test_quick_commands_do_not_import_torch(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "memrig_harness", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "memrig" in imported
    assert not imported & {"torch", "transformers", "memrig_baselines"}


def test_the_installed_command_runs_to_the_end(model_dir):
    options = [
        "--model",
        model_dir,
        "--limit",
        "2",
        "--set",
        "epochs=1",
        "--set",
        "max_new_tokens=2",
    ]
    done = subprocess.run(
        [HARNESS, "run", "--mechanism", "kv_anticollapse", *options], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert Path("runs/kv_anticollapse/results.json").exists()
    assert all(line.startswith("kv_anticollapse: ") for line in done.stderr.splitlines())


def test_progress_bars_draw_on_a_terminal(run, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    done = run("lora", "--limit", 2, "--panels", "recall", "--set", "epochs=1")
    assert "epoch 1/1" in done.err
    assert "━" in done.err


def test_list_shows_names_and_settings(harness):
    names = {each["name"] for each in json.loads(harness("list", "--json").out)["mechanisms"]}
    assert names >= {"kv_anticollapse", "goal5", "none", "oracle", "lora"}
    goal5 = json.loads(harness("list", "goal5", "--json").out)
    assert goal5["settings"]["readout_std"]["default"] == 0
    assert "forget" in json.loads(harness("list", "oracle", "--json").out)["abilities"]
    assert "rank" in harness("list", "lora").out


def test_world_prints_its_facts(harness):
    facts = json.loads(harness("world", "default", "--json").out)
    assert len(facts) == 48
    assert facts[0]["object"] == facts[1]["subject"]


def test_a_plugin_that_fails_to_import_is_named_and_the_others_work(harness, install):
    install(rotten="no_such_module:Rotten", odd="json:loads")
    assert "'rotten' from strangers failed to import: No module" in harness("list", "rotten").err
    assert "subclass of memrig.Plugin" in harness("list", "odd").err
    assert harness("list").status == harness("list", "none").status == 0


def test_a_name_installed_twice_is_reported_with_its_repair(harness, install):
    install("memrig-baselines", none="memrig_baselines.none:NoMemory")
    for arguments in (["list"], ["run", "--mechanism", "none"]):
        assert "pip uninstall memrig-baselines memrig`" in harness(*arguments).err


def test_a_harness_without_core_names_the_repair(monkeypatch, capsys):
    monkeypatch.setattr(entry, "find_spec", lambda name: None)
    assert entry.main() == 2
    assert "pip install ./core" in capsys.readouterr().err


def test_check_passes_a_sound_mechanism_and_fails_a_broken_one(harness, install):
    install(unseeded="broken:Unseeded")
    sound, unsound = harness("check", "oracle"), harness("check", "unseeded")
    assert (sound.status, sound.out.count("ok ")) == (0, 16)
    assert (unsound.status, unsound.err) == (1, "harness: unseeded fails: seed\n")
    assert "attach's seed" in unsound.out


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("My-Memory", "cannot name"),
        ("../up", "cannot name"),
        ("sieve", "taken"),
        ("here", "exists"),
    ],
)
def test_new_refuses_a_bad_name_and_overwrites_nothing(harness, tmp_path, name, cause):
    (tmp_path / "here").mkdir()
    (tmp_path / "here" / "README.md").write_text("Mine.")
    done = harness("new", name)
    assert (done.status, cause in done.err) == (2, True)
    assert [path.read_text() for path in tmp_path.rglob("*.*")] == ["Mine."]


@pytest.mark.parametrize(
    ("given", "spins"),
    [({}, entry.SPIN_COUNT), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "ACTIVE"}, None)],
)
def test_the_command_shortens_openmps_spinning_unless_the_user_has_chosen(
    monkeypatch, given, spins
):
    environment = dict(given)
    monkeypatch.setattr("os.environ", environment)
    monkeypatch.setattr(sys, "argv", ["harness", "--help"])
    assert (entry.main(), environment.get("GOMP_SPINCOUNT")) == (0, spins)
