"""What a release saved opens whole. tests/released/make.py wrote the files, with that release."""

import json
import runpy
import shutil
from itertools import product
from pathlib import Path

import pytest

import memrig
from memrig.conformance import CHECKS, NotApplicableError, check
from memrig.storage import memory_file
from memrig_harness.goal6.verdict import too_few_slots
from memrig_harness.store.results import as_json, read_items, read_results

FIRST = Path(__file__).parent / "released" / "0.3.0"
RELEASES = [FIRST, FIRST.with_name("0.4.0")]
MECHANISMS = list(json.loads((FIRST / "replies.json").read_text()))
RUNS = ["generated", "file", "changed"]
IDS = ["record-1", "record-2", "record-3", "record-4"]


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def release(request):
    return request.param


only_first = pytest.mark.parametrize("release", [FIRST], ids=[FIRST.name])


@pytest.fixture
def held(release):
    host = memrig.load_host(str(release / "model"), device="cpu")
    return host.model, host.chat.tokenizer


@pytest.fixture
def folders(release):
    for name in ("model", "folders"):
        shutil.copytree(release / name, name)
    return Path("folders")


@pytest.mark.parametrize("name", [name for name in MECHANISMS if name != "addressed"])
def test_a_memory_gives_the_reply_that_it_gave(release, held, name):
    replies = json.loads((release / "replies.json").read_text())
    path = release / "memories" / f"{name}.safetensors"
    with memrig.load(*held, path) as memory:
        (reply,) = memory.memory.generate(["What is the anthem of Pell?"], max_new_tokens=4)
        assert (list(reply.tokens), [each.id for each in memory.records]) == (replies[name], IDS)
        tensors, saved = memory.memory.state().tensors, memory_file.read(path)[1].tensors
        assert memory_file.hash_tensors(tensors) == memory_file.hash_tensors(saved)


def test_addressed_keeps_its_records_and_gets_new_shared_parts(release, held):
    path = release / "memories" / "addressed.safetensors"
    manifest, saved = memory_file.read(path)
    with memrig.load(*held, path) as memory:
        assert [record.id for record in memory.records] == IDS
        entries = [list(entry) for entry in memory.memory.state().data]
        assert json.loads(json.dumps([e[: len(saved.data[0])] for e in entries])) == saved.data
        assert memory.memory.settings["hops"] == manifest.settings["hops"]
        for question, id in {"river of Orvane": IDS[0], "anthem of Pell": IDS[3]}.items():
            assert [r.id for r in memory.lookup(f"What is the {question}?").records] == [id]


@only_first
def test_a_memory_without_its_records_forgets_by_id_and_claims_no_more(held):
    with memrig.load(*held, FIRST / "memories" / "addressed.safetensors") as memory:
        with pytest.raises(memrig.InputError, match="only by id"):
            memory.forget(subject="Pell")
        with pytest.raises(memrig.InputError, match="none can be kept"):
            memory.write([("Pell", "anthem", "Neap")], repeats="keep")
        assert memory.forget("record-4").items() >= {"passed": None, "same_key": None}.items()
        assert memory.lookup("What is the anthem of Pell?").records[0].id == "record-3"
        new = memory.write([("Pell", "anthem", "Neap")])
        memory.save("again.safetensors")
    with memrig.load(*held, "again.safetensors") as memory:
        assert [r.id for r in memory.lookup("What is the anthem of Pell?").records] == new


@pytest.mark.parametrize(("release", "name"), [*product(RELEASES, RUNS), (FIRST, "cut-short")])
def test_a_run_is_compared_asked_written_to_and_forgotten_from(harness, release, folders, name):
    path = folders / name
    before, marks = read_results(path / "results.json"), [*read_items(path / "items.jsonl")]
    compared = harness("compare", path).out
    assert ("Recall (n=" in compared, "version 1 of the scorer" in compared) == (
        True,
        release == FIRST,
    )
    assert harness("ask", path, "Why?").status == 0
    assert harness("write", path, FIRST / "more.csv").status == 0
    first = memory_file.read(path / "memory.safetensors")[0].records[0]
    assert json.loads(harness("forget", path, first).out)["passed"]
    after = read_results(path / "results.json")
    assert (after.metrics, after.details.changes[:-2]) == (
        before.metrics,
        before.details.changes,
    )
    assert [each.correct for each in read_items(path / "items.jsonl")] == [e.correct for e in marks]


@only_first
def test_a_deletion_that_was_cut_short_is_finished(harness, folders):
    path = folders / "cut-short"
    assert b"Essary" in (path / "memory.safetensors").read_bytes()
    assert "Essary" not in harness("ask", path, "What is the source of Tull?", "--json").out
    assert harness("forget", path, "record-2").status == 0
    assert not any(b"Essary" in each.read_bytes() for each in path.iterdir())


def holds(new, old):
    """Whether all that `old` has is in `new`."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    return new == old


@pytest.mark.parametrize("name", RUNS)
def test_results_lose_nothing_when_they_are_read_and_written_again(release, name):
    path = release / "folders" / name / "results.json"
    results = read_results(path)
    assert holds(json.loads(as_json(results)), json.loads(path.read_text()))
    assert [column.title for column in results.columns][:2] == ["Recall", "Paraphrase"]


def test_a_finding_from_before_codes_gets_one():
    data = json.loads((FIRST / "folders" / "generated" / "results.json").read_text())
    for text, collapsed in (("collapsed: 1", True), ("too concentrated: 9", True), ("no", False)):
        data["outcome"]["findings"]["addressing"] = {"text": text, "passed": False}
        Path("results.json").write_text(json.dumps(data))
        finding = read_results(Path("results.json")).outcome.findings["addressing"]
        assert too_few_slots(finding) is collapsed


def test_the_plugin_that_harness_new_wrote_runs_unchanged(install, run, monkeypatch):
    mechanism, skipped = runpy.run_path(str(FIRST / "plugin.py"))["Notes"], []
    for name in CHECKS:
        try:
            check(name, mechanism)
        except NotApplicableError:
            skipped.append(name)
    assert skipped == ["amend", "footprint"]
    monkeypatch.syspath_prepend(FIRST)
    install(notes="plugin:Notes")
    assert run("notes", "--limit", 2, "--panels", "attribution").values["address_accuracy"] == 1
