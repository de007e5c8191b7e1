import gc
import json
import uuid
from types import SimpleNamespace

import pytest
import torch
from hypothesis import settings

from memrig.conformance import tiny_host
from memrig.discovery import find_mechanism
from memrig.kit import helpers
from memrig_addressed import extraction, intents
from memrig_harness.cli import app
from memrig_harness.panels import cost, reasoning
from memrig_harness.run import checks, heap
from toys import AfterIs, BagOfWords, Cues, SharedWords

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
gc.set_threshold(heap.BULK_THRESHOLD)
torch.set_num_threads(1)  # tiny models lose more to synchronising than they gain
ISOLATION, _passed = checks.isolation, {}


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("MEMRIG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # for subprocesses, which share cores with workers
    monkeypatch.setenv("COLUMNS", "160")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _short_panels(monkeypatch):
    """The tiny model has a token for each byte, which makes the same text several times longer."""
    for name, size in {"PASSAGES": 3, "ROUNDS": 1, "TIMED_WORDS": 1}.items():
        monkeypatch.setattr(cost, name, size)
    monkeypatch.setattr(reasoning.ReasoningSettings.__init__, "__defaults__", (16,))


@pytest.fixture(autouse=True)
def _isolation_once(monkeypatch):
    """Hundreds of runs would repeat the very same checks of a built-in mechanism."""

    def once(trial):
        host, kind = trial.host, find_mechanism(trial.mechanism)[1]
        if not kind.__module__.startswith("memrig_"):
            return ISOLATION(trial)
        key = repr([kind, trial.settings, trial.records, trial.seed, host.path.name])
        key += host.fingerprint + host.chat.fingerprint
        if key not in _passed:
            _passed[key] = ISOLATION(trial)
        return dict(_passed[key])

    monkeypatch.setattr(checks, "isolation", once)


@pytest.fixture(autouse=True)
def _no_helper_download(monkeypatch, request):
    """The default helpers are replaced by counts of words."""
    toys = {
        helpers.Encoder.DEFAULT: BagOfWords(),
        helpers.Judge.DEFAULT: SharedWords(),
        str(helpers.Judge.ADAPTER): SharedWords(),
        str(intents.ADAPTER): Cues(),
        str(extraction.ADAPTER): AfterIs(),
    }
    load = helpers.load_helper
    if not request.node.get_closest_marker("real_model"):
        monkeypatch.setattr(
            helpers, "load_helper", lambda role, name, d: toys.get(name) or load(role, name, d)
        )


@pytest.fixture
def host():
    return tiny_host()


@pytest.fixture(scope="session")
def model_dir(tmp_path_factory):
    folder, host = tmp_path_factory.mktemp("model"), tiny_host()
    host.model.save_pretrained(folder)
    host.chat.tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def harness(capsys):
    def call(*arguments):
        capsys.readouterr()
        status = app.main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        return SimpleNamespace(status=status, out=captured.out, err=captured.err)

    return call


@pytest.fixture
def run(harness, model_dir, tmp_path):
    """`harness run` on the tiny model, with what it wrote."""

    def call(mechanism, *arguments, tokens=4):
        folder = tmp_path / uuid.uuid4().hex
        fixed = ["--model", model_dir, "--out", folder, "--set", f"max_new_tokens={tokens}"]
        done = harness("run", "--mechanism", mechanism, *fixed, *arguments)
        done.folder = folder
        if (folder / "results.json").exists():
            done.results = json.loads((folder / "results.json").read_text())
            done.values = {name: each["value"] for name, each in done.results["metrics"].items()}
            lines = (folder / "items.jsonl").read_text().splitlines()
            done.items = [json.loads(line) for line in lines]
        return done

    return call


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Make entry points visible, as an installed distribution's are."""

    def add(distribution="strangers", group="memrig.mechanisms", **points):
        site = tmp_path / f"site-{uuid.uuid4().hex}"
        info = site / f"{distribution.replace('-', '_')}-1.0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {distribution}\nVersion: 1.0\n")
        lines = [f"[{group}]", *(f"{name} = {target}" for name, target in points.items())]
        (info / "entry_points.txt").write_text("\n".join(lines))
        monkeypatch.syspath_prepend(site)

    return add
