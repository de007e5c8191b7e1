import json
import shutil
from itertools import count
from pathlib import Path

import pytest
from filelock import FileLock

from memrig import saving
from memrig.discovery import find_mechanism
from memrig_harness.results import read_items, read_results

FACTS = """subject,relation,object
Orvane,river,Tull
Quillon,password,Xyzzyplugh Öresund
Pell,anthem,Low Tide
Brae,keeper,Quillon
"""
STATEMENT = "The password of Quillon is Xyzzyplugh Öresund."
SMALL = {
    "addressed": ["drills=8", "rehearsals=8"],
    "aerm": ["corpus=16", "rehearsals=8", "head_epochs=1"],
    "lora": ["epochs=1"],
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
    return [path.name for path in files if text.encode().lower() in path.read_bytes().lower()]


def ids(folder):
    return saving.read(folder / "memory.safetensors")[0].records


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
    assert (
        "record-5 to record-6. Records: 2, of which corrections: 1."
        in harness("write", folder, "more.tsv").out
    )
    assert harness("ask", folder, "What is the river of Orvane?").out.startswith("Wend.")
    assert "changed since it was measured" in (folder / "report.html").read_text()
    assert harness("forget", folder, "The River of orvane is Wend.").status == 0
    assert harness("ask", folder, "What is the river of Orvane?").out.startswith("Tull.")
    harness("forget", folder, "record-6")
    assert "record-7 to" in harness("write", folder, "more.tsv").out


@pytest.mark.parametrize("mechanism", ["addressed", "aerm", "bm25", "context", "replay", "sieve"])
def test_no_forgotten_text_stays_in_the_folder(made, harness, mechanism):
    folder = made(mechanism, panels="recall,composition,attribution,retention")
    metrics = read_results(folder / "results.json").metrics
    marks = [item.correct for item in read_items(folder / "items.jsonl")]
    (folder / ".draft").mkdir()
    for name in (".draft/items.jsonl", ".memory.safetensors.0a1b", "memory-epoch-2.safetensors"):
        (folder / name).write_text("Xyzzyplugh")
    assert "items.jsonl" in holders(folder, "Xyzzyplugh")
    done = harness("forget", folder, "record-2")
    certificate = json.loads(done.out)
    assert (certificate["passed"], certificate["largest_difference"]) == (True, 0)
    assert certificate["records"] == ids(folder) == ["record-1", "record-3", "record-4"]
    assert [holders(folder, text) for text in ("Xyzzyplugh", "resund", "password")] == [[]] * 3
    assert read_results(folder / "results.json").metrics == metrics
    items = list(read_items(folder / "items.jsonl"))
    assert [item.correct for item in items] == marks
    assert mechanism not in ("addressed", "bm25") or items[0].expected == "Tull"
    assert harness("compare", folder, "--format", "html").status == 0


def test_a_released_run_has_no_records_file_and_can_still_forget(run, harness):
    done = run("sieve", "--limit", 4, "--panels", "recall,composition", "--set", "protocol=true")
    (done.folder / "records.jsonl").unlink()
    value = next(item["expected"] for item in done.items if item["id"].startswith("emits-00"))
    assert harness("forget", done.folder, "emits-00").status == 0
    assert holders(done.folder, value) == []
    assert (done.folder / "experiment_006_report.md").exists()


class Killed(BaseException):
    pass


@pytest.mark.parametrize("command", [("forget", STATEMENT), ("write", "more.csv")])
def test_a_kill_at_any_step_leaves_the_old_memory_or_the_new(made, harness, monkeypatch, command):
    source, replace = made("bm25"), Path.replace
    Path("more.csv").write_text("subject,relation,object\nSkel,flag,Red\n")
    old = ids(source)
    for steps in count():
        folder, left = shutil.copytree(source, Path(f"killed-{steps}")), iter(range(steps))

        def dying(draft, target, left=left):
            if next(left, None) is None:
                shutil.copy(draft, f"{draft}x")  # a kill runs no clean-up
                raise Killed
            return replace(draft, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", dying)
            try:
                harness(command[0], folder, command[1])
                break
            except Killed:
                assert ids(folder) == old
        assert harness("ask", folder, "Who?", "--tokens", 1).status == 0
        assert harness("forget", folder, "No such record.").status == 2
        assert ids(folder) == old
        assert harness(command[0], folder, command[1]).status == 0
        assert ids(folder) != old
        assert command[0] == "write" or holders(folder, "Xyzzyplugh") == []
    assert (steps, ids(folder) != old) == (5, True)


def test_a_refused_command_changes_nothing(made, harness):
    exact, learned = made("bm25"), made("lora")
    before = {path: path.read_bytes() for each in (exact, learned) for path in each.iterdir()}
    Path("chat.json").write_text('[{"role": "user", "content": "Hello"}]')
    Path("bad.csv").write_text("subject,relation,object\na,b,c\nd,e,\n")
    for arguments, cause in [
        (("forget", exact, "record-9"), "no record 'record-9'"),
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
    with FileLock(exact / ".lock"):
        assert "another run is writing" in harness("forget", exact, "record-1").err
    assert {path: path.read_bytes() for path in before} == before


def test_a_mechanism_that_keeps_a_trace_gets_no_certificate(made, harness, monkeypatch):
    folder = made("bm25")
    plugin = find_mechanism("bm25")[1]
    keep = plugin.keep
    monkeypatch.setattr(
        plugin,
        "keep",
        lambda self, new: keep(self, [*vars(self).get("records", {}).values(), *new]),
    )
    done = harness("forget", folder, "record-2")
    assert (done.status, "record-2" in ids(folder)) == (1, True)
    assert "does not forget exactly" in done.err
