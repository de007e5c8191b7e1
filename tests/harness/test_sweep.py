import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import toys
from memrig import Memory, hookimpl
from memrig.conformance.tiny import RECORDS, tiny_host
from memrig.storage.memory_file import digest, read
from memrig_harness.goal6.questions import answers
from memrig_harness.run.sweep import read_sweep
from memrig_harness.store.results import read_results

HERE = Path(__file__).parent
RUN = 'run = { limit = 2, max_new_tokens = 2, panels = ["addressing", "recall"] }'


def written(model_dir, mechanisms, *more):
    lines = [f"models = [{json.dumps(str(model_dir))}]", f"mechanisms = [{mechanisms}]", *more, RUN]
    Path("grid.toml").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    return "grid.toml"


def ends(done):
    return [line.split()[0] for line in done.out.splitlines() if "/seed-" in line]


class Crashes(toys.Parrot):
    @hookimpl
    def attach(self, host):
        host.model.lm_head.weight.zero_()
        raise ZeroDivisionError("no luck")


class DiesOnce(toys.Parrot):
    @hookimpl
    def write(self, records):
        import ray

        node = ray.get_runtime_context().get_node_id()
        Path(os.environ["MEMRIG_CACHE"], f"node-{node}").touch()
        marker = Path(os.environ["MEMRIG_CACHE"], "died")
        if not marker.exists():
            marker.write_text(str(os.getpid()))
            os.kill(os.getpid(), 9)
        super().write(records)


@pytest.fixture(autouse=True)
def _strangers(install, monkeypatch):
    monkeypatch.syspath_prepend(HERE)
    install(crashes="test_sweep:Crashes", dies_once="test_sweep:DiesOnce")


def test_a_failed_cell_stops_no_other_and_finished_ones_are_skipped(
    harness, model_dir, monkeypatch
):
    grid = '"none", "crashes", { name = "bm25", vary = { top_k = [1, 2] } }'
    file = written(model_dir, grid, "seeds = [1, 2]", 'summaries = "kept"')
    done = harness("sweep", file)
    assert (done.status, ends(done)) == (1, ["done", "FAILED", "done", "done"] * 2)
    assert "ZeroDivisionError: no luck" in done.out
    assert ends(harness("sweep", file)) == ["skipped"] * 6 + ["FAILED"] * 2
    # The crash left the model changed: the runs pair only if it was loaded anew.
    whole, slim = (harness("compare", folder, "--format", "csv") for folder in ("runs", "kept"))
    assert (whole.status, "bm25 top_k=2,Recall (n=4)" in whole.out) == (0, True)
    assert sorted(whole.out.splitlines()) == sorted(slim.out.splitlines())
    summaries = {path: path.read_bytes() for path in Path("kept").iterdir()}
    with monkeypatch.context() as patch:
        patch.setattr("memrig_harness.worlds.default.TWO_HOP", "And {subject}?")
        assert harness("sweep", file).out.count("another world_fingerprint") == 6
    assert {path: path.read_bytes() for path in Path("kept").iterdir()} == summaries
    Path(file).write_bytes(Path(file).read_bytes().replace(b"limit = 2", b"limit = 3"))
    assert harness("sweep", file).out.count("a run with another limit") == 6


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "'mechanisms'"),
        ("mechanisms = [", "cannot read grid.toml"),
        ('mechanisms = ["lorra"]', "unknown mechanism 'lorra'"),
        ('mechanisms = ["none"]\nseed = 1', "unknown sweep key 'seed'"),
        ('mechanisms = ["none"]\nseeds = [1, 1]', "twice"),
        ('mechanisms = ["none"]\nseeds = ["a"]', "'seeds' must be a list"),
        ('mechanisms = ["none"]\nrun = { seed = 1 }', "'seed' does not go under [run]"),
        ('mechanisms = [{ name = "lora", vary = { rank = 4 } }]', "vary.rank must be a list"),
        ('mechanisms = [{ name = "lora", vary = { rank = [4, 0] } }]', "'rank' must be >= 1"),
        ('mechanisms = [{ name = "lora", rank = 4 }]', "unknown mechanism key 'rank'"),
        ("mechanisms = [3]", "'name' must be text"),
        (f'mechanisms = ["none"]\nseeds = {list(range(10_001))}', "the limit is 10,000"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_gets_one_line_before_any_cell_runs(harness, text, cause):
    Path("grid.toml").write_text(text)
    done = harness("sweep", "grid.toml")
    assert (done.status, done.out, done.err.count("\n"), cause in done.err) == (2, "", 1, True)
    assert not Path("runs").exists()


def test_a_change_of_the_models_weights_is_noticed(harness, model_dir):
    file = written(shutil.copytree(model_dir, Path("model")), '"none"')
    assert [ends(harness("sweep", file)) for _ in range(2)] == [["done"], ["skipped"]]
    tiny_host(seed=1).model.save_pretrained("model")
    assert "another version of the model's files" in harness("sweep", file).out


def test_a_summary_holds_nothing_of_a_users_file(harness, model_dir):
    Path("facts.csv").write_bytes("subject,relation,object\nMüller,pet,Rex\n".encode("cp1252"))
    file = Path(written(model_dir, '"bm25"', 'summaries = "kept"'))
    file.write_bytes(file.read_bytes().replace(b"limit = 2", b'world = "facts.csv"'))
    assert harness("sweep", file).status == harness("compare", "kept").status == 0
    assert "ller" in next(Path("runs").rglob("results.json")).read_text()
    assert "ller" not in next(Path("kept").iterdir()).read_text()


def test_odd_names_stay_inside_the_sweeps_folder():
    Path("grid.toml").write_text('mechanisms = ["none"]\nmodels = ["..", "../a b", "../a_b", "/"]')
    places = [Path(cell.place).parts for cell in read_sweep(Path("grid.toml"))[1]]
    assert {len(parts) for parts in places} == {3}
    assert len({parts[0] for parts in places if not parts[0].startswith(".")}) == 4


def test_a_killed_cell_resumes_with_the_same_result(harness, model_dir, monkeypatch):
    file = written(
        model_dir, '{ name = "kv_anticollapse", settings = { epochs = 6 } }', 'summaries = "k"'
    )
    assert harness("sweep", file, "--out", "whole").status == 0

    def killed(_, epoch):
        if epoch.number == 4:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("memrig_harness.cli.progress.Bars.epoch", killed)
        assert harness("sweep", file, "--out", "cut").status == 130
    assert max(len(str(e).partition(".journal")[2]) for e in Path("cut").rglob("*")) in range(1, 48)
    assert harness("sweep", file, "--out", "cut").status == 0
    whole, cut = (next(Path(name).rglob("results.json")) for name in ("whole", "cut"))
    assert len({path.with_name("items.jsonl").read_bytes() for path in (whole, cut)}) == 1
    assert len({digest(read(p.with_name("memory.safetensors"))[1]) for p in (whole, cut)}) == 1
    ours, theirs = (json.loads(path.read_text()) for path in (cut, whole))
    assert [each["resumed"] for each in ours["details"]["training"]] == [True] * 4 + [False] * 2
    assert ours["metrics"] == theirs["metrics"]
    assert all(ours["details"][part] == theirs["details"][part] for part in ("panels", "mechanism"))
    assert answers(read_results(cut)) == answers(read_results(next(Path("k").iterdir())))
    assert not list(Path("cut").rglob(".journal"))


@pytest.mark.parametrize("damaged", [False, True])
@pytest.mark.parametrize(("name", "own"), [("pkm", {"sub_keys": 16}), ("lora", {"batch_size": 3})])
def test_a_journal_gives_the_uninterrupted_memory(host, tmp_path, name, own, damaged):
    def trained(on_epoch=lambda epoch: None, journal=None):
        memory = Memory(host, name, own | {"epochs": 4})
        memory.write(RECORDS, on_epoch=on_epoch, journal=journal)
        return digest(memory.state())

    with pytest.raises(ZeroDivisionError):
        trained(lambda epoch: 1 / (epoch.number - 2), tmp_path)
    if damaged:
        next(tmp_path.glob("*/epoch-1")).write_bytes(b"torn")
    seen = []
    assert trained(seen.append, tmp_path) == trained()
    assert sum(epoch.resumed for epoch in seen) == (0 if damaged else 2)


def test_two_ray_nodes_finish_a_sweep_in_which_a_worker_is_killed(model_dir, tmp_path):
    apart = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("ip") or subprocess.run([*apart, "true"], check=False).returncode:
        assert not os.environ.get("CI"), "CI must be able to make a network namespace"
        pytest.skip("it runs only in a network namespace of its own")
    file = written(model_dir, '"dies_once", "crashes"', "seeds = [1, 2, 3]")
    (tmp_path / "cache").mkdir()
    scratch = Path(tempfile.mkdtemp())  # Ray's sockets need a short path
    script = [sys.executable, HERE / "ray_cluster.py", "sweep", file]
    done = subprocess.run(
        [*apart, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *script],
        env=os.environ
        | {
            "PYTHONPATH": os.pathsep.join(sys.path),
            "RAY_USAGE_STATS_ENABLED": "0",
            "TMPDIR": str(scratch),
        },
        capture_output=True,
        text=True,
        timeout=280,
        check=False,
    )
    done.out = done.stdout
    assert sorted(ends(done)) == ["FAILED"] * 3 + ["done"] * 3, done.stdout + done.stderr
    assert (done.returncode, len(list((tmp_path / "cache").glob("node-*")))) == (1, 2)
    assert (tmp_path / "cache" / "died").exists()
    assert [len(list(each.parent.iterdir())) for each in Path("runs").rglob("results.json")] == [
        5
    ] * 3
    assert not list(scratch.glob("memrig-*"))


def test_a_run_in_half_precision_is_not_taken_for_one_in_the_default(harness, model_dir):
    file = Path(written(model_dir, '"none"'))
    default = file.read_bytes()
    file.write_bytes(default.replace(b"limit = 2", b'limit = 2, dtype = "bfloat16"'))
    assert ends(harness("sweep", file)) == ["done"]
    file.write_bytes(default)
    assert "another dtype" in harness("sweep", file).out
