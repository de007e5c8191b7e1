import json
import shutil
import stat
from pathlib import Path

import pytest
from filelock import FileLock

import memrig
from memrig import hookimpl
from memrig.conformance import tiny_host
from memrig.discovery import MECHANISMS, find_mechanism, providers
from memrig.storage import memory_file
from memrig_harness.store.results import read_items, read_results

FACTS = """subject,relation,object
Orvane,river,Tull
Quillon,password,Xyzzyplugh Öresund
Pell,anthem,Low Tide
Brae,keeper,Quillon
"""
STATEMENT = "The password of Quillon is Xyzzyplugh Öresund."
SMALL = {
    "addressed": ["rehearsals=8"],
    "aerm": ["corpus=16", "rehearsals=8", "head_epochs=1"],
    "prime_route": ["corpus=16", "rehearsals=8", "head_epochs=1"],
    "lora": ["epochs=1"],
    "inborn": ["untrained=true"],
}


@pytest.fixture
def made(run):
    def make(mechanism, *arguments, panels="recall,composition"):
        Path("facts.csv").write_text(FACTS, encoding="utf-8")
        small = [part for each in SMALL.get(mechanism, ()) for part in ("--set", each)]
        done = run(
            mechanism, "--world", "facts.csv", "--panels", panels, *small, *arguments, tokens=24
        )
        assert done.status == 0, done.err
        return done.folder

    return make


def holders(folder, text):
    files = (path for path in folder.rglob("*") if path.is_file())
    tokens = json.dumps(tiny_host().chat.literal(text))[1:-1]  # as replay and the cache hold text
    forms = [each.encode().lower() for each in (text, json.dumps(text)[1:-1], tokens)]
    return [path.name for path in files if any(e in path.read_bytes().lower() for e in forms)]


def ids(folder):
    return memory_file.read(folder / "memory.safetensors")[0].records


def test_ask_shows_the_reply_its_address_status_and_reading(made, harness):
    folder = made("addressed")
    shown = harness("ask", folder, "What is the river of Orvane?").out
    assert shown.startswith("Tull.\n")
    assert "key Orvane / river · hit · record-1\n  The river of Orvane is Tull." in shown
    assert "Nothing was read" in harness("ask", folder, "Is it raining?", "--tokens", 2).out
    found = json.loads(harness("ask", folder, "What is the anthem of Pell?", "--json").out)
    assert (found["reply"], found["accesses"][-1]["site"]) == ("Low Tide.", "residual:3")


def test_write_adds_and_corrects_and_forgetting_the_correction_restores(made, harness):
    folder = made("addressed")
    Path("more.tsv").write_text("subject\trelation\tobject\norvane\tRiver\tWend\nSkel\tflag\tRed\n")
    shown = harness("write", folder, "more.tsv").out
    assert "record-5 supersedes record-1: The river of Orvane is Tull." in shown
    assert "record-5 to record-6. Records: 2, of which corrections: 1." in shown
    assert harness("ask", folder, "What is the river of Orvane?").out.startswith("Wend.")
    assert "changed since it was measured" in (folder / "report.html").read_text()
    assert harness("forget", folder, "The River of orvane is Wend.").status == 0
    assert harness("ask", folder, "What is the river of Orvane?").out.startswith("Tull.")
    harness("forget", folder, "record-6")
    assert "record-7 to" in harness("write", folder, "more.tsv").out


FORGETTING = [name for name in providers(MECHANISMS) if hasattr(find_mechanism(name)[1], "forget")]


@pytest.mark.parametrize("mechanism", FORGETTING)
def test_no_forgotten_text_stays_in_the_folder_or_the_cache(made, harness, mechanism):
    folder = made(mechanism, panels="recall,composition,attribution,retention")
    metrics = read_results(folder / "results.json").metrics
    marks = [item.correct for item in read_items(folder / "items.jsonl")]
    (folder / ".draft").mkdir()
    drafts = ".draft/items.jsonl", f".memory.safetensors.{'0a' * 16}"
    for name in (*drafts, "memory-epoch-2.safetensors"):
        (folder / name).write_text("Xyzzyplugh")
    assert holders(Path("cache"), "password") == []
    assert stat.S_IMODE(Path("cache/bare").stat().st_mode) == 0o700
    Path("cache/bare/echo").write_text("Xyzzyplugh")
    assert "items.jsonl" in holders(folder, "Xyzzyplugh")
    done = harness("forget", folder, "record-2")
    certificate = json.loads(done.out)
    assert (certificate["passed"], certificate["largest_difference"]) == (True, 0)
    assert certificate["records"] == ids(folder) == ["record-1", "record-3", "record-4"]
    Path("facts.csv").unlink()
    assert [holders(Path(), text) for text in ("Xyzzyplugh", "Öresund", "password")] == [[]] * 3
    assert read_results(folder / "results.json").metrics == metrics
    items = list(read_items(folder / "items.jsonl"))
    assert [item.correct for item in items] == marks
    assert mechanism not in ("addressed", "bm25") or items[0].expected == "Tull"
    assert harness("compare", folder, "--format", "html").status == 0


def test_a_protocols_files_forget_too(run, harness):
    done = run("sieve", "--limit", 4, "--panels", "recall,composition", "--set", "protocol=true")
    value = next(item["expected"] for item in done.items if item["id"].startswith("emits-00"))
    assert harness("forget", done.folder, "emits-00").status == 0
    assert holders(done.folder, value) == []
    assert (done.folder / "experiment_006_report.md").exists()


def test_forget_takes_several_records_or_a_subject_and_a_retry_succeeds(made, harness):
    folder = made("bm25")
    certificate = json.loads(harness("forget", folder, "--subject", "quillon").out)
    assert (certificate["forgotten"], ids(folder)) == (
        ["record-2", "record-4"],
        ["record-1", "record-3"],
    )
    assert holders(folder, "Quillon") == []
    done = harness("forget", folder, "record-2", "record-1", "The anthem of Pell is Low Tide.")
    assert (json.loads(done.out)["forgotten"], ids(folder)) == (["record-1", "record-3"], [])
    assert harness("forget", folder, "record-1").status == 0
    assert len(read_results(folder / "results.json").details.changes) == 2


def test_forget_names_a_copy_and_an_old_value_that_answer_on(made, harness):
    folder = made("addressed")
    assert harness("write", folder, "facts.csv").status == 0
    done = harness("forget", folder, "record-2")
    assert json.loads(done.out)["same_key"] == [{"id": "record-6", "text": STATEMENT}]
    assert done.err == f"record-6 still answers for that key: {STATEMENT}\n"


def test_python_gets_the_commands_records_and_certificate(made, harness, host):
    folder = made("addressed")
    with memrig.load(host.model, host.chat.tokenizer, folder / "memory.safetensors") as memory:
        assert memory.records[1].text == STATEMENT
        ours = memory.forget(subject="Quillon")
        with pytest.raises(memrig.InputError, match="belongs to a run"):
            memory.save(folder / "memory.safetensors")
    assert ours == json.loads(harness("forget", folder, "--subject", "Quillon").out)


def test_a_state_from_another_processor_is_rebuilt_here_to_forget(made, harness):
    folder = made("replay")
    manifest, snapshot = memory_file.read(folder / "memory.safetensors")
    rounded = {
        n: t * (1 + 2e-7) if t.is_floating_point() else t for n, t in snapshot.tensors.items()
    }
    contents = memory_file.encode(manifest, memrig.Snapshot(rounded, snapshot.data))
    (folder / "memory.safetensors").write_bytes(contents)
    certificate = json.loads(harness("forget", folder, "record-2").out)
    assert (certificate["passed"], certificate["rebuilt"]) == (True, True)
    assert "rebuilt" not in json.loads(harness("forget", folder, "record-4").out)
    assert ids(folder) == ["record-1", "record-3"]


@pytest.mark.parametrize("change", [("write", "facts.csv"), ("forget", "record-2")])
def test_a_new_run_does_not_undo_a_change(made, harness, model_dir, change):
    folder = made("bm25")
    assert harness(change[0], folder, change[1]).status == 0
    before = ids(folder)
    done = harness(
        "run", "--mechanism", "bm25", "--model", model_dir, "--out", folder, "--overwrite"
    )
    assert (done.status, "has been changed by" in done.err, ids(folder)) == (2, True, before)


def test_a_sample_in_a_note_is_forgotten(run, harness):
    Path("facts.csv").write_bytes("subject,relation,object\nA,b,Müller\nC,d,E\n".encode("cp1252"))
    done = run("bm25", "--world", "facts.csv", "--panels", "recall")
    assert "results.json" in holders(done.folder, "ller")
    assert harness("forget", done.folder, "record-1").status == 0
    assert holders(done.folder, "ller") == []


def test_a_relative_model_is_found_from_another_directory(harness, model_dir, monkeypatch):
    shutil.copytree(model_dir, "model")
    fixed = ["--limit", 1, "--panels", "recall", "--set", "max_new_tokens=1", "--out", "run"]
    assert harness("run", "--mechanism", "bm25", "--model", "model", *fixed).status == 0
    monkeypatch.chdir("run")
    assert harness("ask", ".", "Why?").status == 0


def test_a_refused_command_changes_nothing(made, harness):
    exact, learned = made("bm25"), made("lora")
    before = {path: path.read_bytes() for each in (exact, learned) for path in each.iterdir()}
    Path("chat.json").write_text('[{"role": "user", "content": "Hello"}]')
    Path("bad.csv").write_text("subject,relation,object\na,b,c\nd,e,\n")
    for arguments, cause in [
        (("forget", exact, "record-9"), "no record 'record-9'"),
        (("forget", exact, "record-1", "record-9"), "no record 'record-9'"),
        (("forget", exact, "--subject", "Low"), "record-3 may name it"),
        (("forget", exact), "name a record"),
        (("forget", learned, "record-1"), "lora cannot forget"),
        (("write", learned, "chat.json"), "learns from examples"),
        (("write", exact, "bad.csv"), "bad.csv, row 3"),
        (("write", exact, "absent.csv"), "no such file"),
        (("ask", exact, " "), "'question' is empty"),
        (("ask", exact.parent, "Who?"), "no finished run"),
    ]:
        done = harness(*arguments)
        assert (done.status, done.err.count("\n")) == (2, 1)
        assert cause in done.err
    (exact / "items.jsonl").rename("elsewhere")
    (exact / "items.jsonl").symlink_to(Path("elsewhere").absolute())
    assert "is a link" in harness("forget", exact, "record-1").err
    with FileLock(exact / ".lock"):
        assert "another run is writing" in harness("forget", exact, "record-1").err
    assert {path: path.read_bytes() for path in before} == before


def test_a_mechanism_that_keeps_a_trace_gets_no_certificate(made, harness, monkeypatch):
    folder = made("bm25")
    plugin = find_mechanism("bm25")[1]
    monkeypatch.setattr(plugin, "forget", hookimpl(lambda self: None))
    done = harness("forget", folder, "record-2")
    assert (done.status, "record-2" in ids(folder)) == (1, True)
    assert "does not forget exactly" in done.err
