"""The screen that ends a run, its verdict, and how a panel's figures reach `harness compare`."""

import csv
import io
import json
import re
from pathlib import Path

import attrs
import pytest

from memrig import setting
from memrig.panels import Column, Measurement, Metric, Panel
from memrig_harness import worlds
from memrig_harness.report import pairing
from memrig_harness.store.results import read_results
from toys import Parrot

FACTS = "subject,relation,object\nOrvane,river,Tull\nTull,source,Essary\nPell,anthem,Ebb\n"
TAUGHT = [probe.question for probe in worlds.load_world("default", 1337).phrasings]
HEADLINES = ("--panels", "recall,composition,interference")


class ByRote(Parrot):
    """Answers only the questions that it was taught."""

    def reply_to(self, prompt):
        return super().reply_to(prompt) if any(q in prompt for q in TAUGHT) else None


class Hits(Panel):
    """A stranger's panel, which declares nothing."""

    def measure(self, bench):
        items = bench.score("hits", "recall", bench.ask("recall"))
        right = sum(item.correct for item in items)
        return Measurement(metrics={"hit_count": Metric(right, len(items))}, items=items)


class Misses(Panel):
    """Its questions depend on the mechanism."""

    def measure(self, bench):
        items = bench.score("misses", "recall", bench.ask("recall"))
        return Measurement(items=[items[0] if items[0].correct else items[1]])


@attrs.frozen
class FloodSettings:
    rows: int = setting(50, "")


class Flood(Panel):
    Settings = FloodSettings

    def measure(self, bench):
        metrics = {f"figure_{n}": Metric(n) for n in range(self.settings.rows)}
        return Measurement(summary="Much to say. " * 300, metrics=metrics)


class Declared(Hits):
    columns = (Column("hit_count", "Hits", headline="how many", paired_on="recall"),)


class Lenient(Panel):
    """Untidy, in ways that earlier releases accepted."""

    columns = ("its", "own")

    def measure(self, bench):
        items = bench.score("lenient", "recall", bench.ask("recall"))
        items = [attrs.evolve(item, id=n, correct=1.0) for n, item in enumerate(items * 2)]
        summary = f"The first answer is {items[0].expected} today."
        return Measurement(summary=summary, metrics={"half": Metric(0.5, 8 / 2)}, items=items)


@pytest.fixture(autouse=True)
def _installed(install, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    install(perfect="toys:Parrot", by_rote=f"{__name__}:ByRote")
    panels = {
        name.lower(): f"{__name__}:{name}"
        for name in ("Hits", "Misses", "Flood", "Declared", "Lenient")
    }
    install("panels", "memrig.panels", **panels)


def compared(harness, *folders):
    done = harness("compare", *folders, "--format", "csv")
    assert done.status == 0, done.err
    lines = csv.DictReader(io.StringIO(done.out))
    return {
        (r["table"], r["row"], r["column"].split(" (n=")[0]): r["text"] or r["value"] for r in lines
    }


def test_a_run_ends_with_one_screen_in_the_order_that_a_reader_needs(run):
    done = run("by_rote", "--limit", 8, tokens=12)
    lines = done.out.splitlines()
    assert len(lines) <= 30
    assert [line for line in lines if len(line) > 80 and "Report" not in line] == []
    parts = [
        r"It recalls 8 of 8 answers, but only 0 of 8 in held-out phrasings\.",
        r"^Recall +8/8 \[0\.68, 1\.00\] +0/8 +0\.\d+",
        r"^Paraphrase +0/8 ",
        r"^Composition +0/4 .* 0/4 +0\.\d+",
        r"^Control +\d+/120 .* \d+/120",
        r"^Interference +0\.00 \[",
        r"^  Recall: .*\n    right: ",
        r"^  Paraphrase: .*\n    wrong: .*\(expected ",
        r"^Cost: .* s to write, 0 parameters",
        rf"^Report: {re.escape(str(done.folder / 'report.html'))}$",
    ]
    places = [re.search(part, done.out, re.MULTILINE) for part in parts]
    assert all(places), done.out
    assert [place.start() for place in places] == sorted(place.start() for place in places)
    assert "near_ties" not in done.out


def test_verbose_prints_the_rest_and_still_ends_with_the_screen(run):
    quiet, verbose = (
        run("none", "--limit", 2, "--panels", "recall", *flag).out for flag in ((), ["--verbose"])
    )
    assert ("near_ties" in quiet, "near_ties" in verbose) == (False, True)
    assert verbose.index("near_ties") < verbose.index("Typical replies")


@pytest.mark.parametrize("mechanisms", ["none", "none,perfect"])
def test_no_panel_can_push_the_screen_past_thirty_lines(run, mechanisms):
    lines = run(mechanisms, "--limit", 2, "--panels", "recall,flood").out.splitlines()
    assert len(lines) <= 30
    assert [line for line in lines if len(line) > 80 and "/" not in line] == []
    assert any("Recall" in line for line in lines)
    assert any("report.html" in line for line in lines)


def test_a_run_on_a_file_has_no_word_of_the_protocol(run, harness):
    Path("facts.csv").write_text(FACTS)
    done = run("perfect", "--world", "facts.csv", "--verbose", tokens=12)
    assert done.results["outcome"]["verdict"]["text"].startswith("It recalls 3 of 3 answers")
    assert "Read as facts" in done.err
    page = harness("compare", done.folder, "--format", "html").out
    files = [(done.folder / name).read_text("utf-8") for name in ("results.json", "report.html")]
    assert [text for text in (done.out, done.err, page, *files) if "GOAL" in text] == []


def test_a_world_is_read_once(run, harness, model_dir, monkeypatch):
    Path("facts.csv").write_text(FACTS)
    reads, read = [], worlds.read_file
    monkeypatch.setattr(worlds, "read_file", lambda *given: reads.append(1) or read(*given))
    assert run("none,bm25", "--world", "facts.csv", "--panels", "recall").status == 0
    assert len(reads) == 1
    Path("grid.toml").write_text(
        f"models = [{json.dumps(str(model_dir))}]\nseeds = [1, 2]\nmechanisms = ['none']\n"
        "[run]\nworld = 'facts.csv'\npanels = ['recall']\nmax_new_tokens = 2\n"
    )
    assert [harness("sweep", "grid.toml").status, len(reads)] == [0, 2]
    assert [harness("sweep", "grid.toml").status, len(reads)] == [0, 3]


def test_a_strangers_panel_is_shown_and_tested_like_the_rest(run, harness):
    done = run("none,perfect", "--limit", 8, "--panels", "hits,misses,recall", tokens=12)
    assert re.search(r"perfect +8/8 +8/8 +8$", done.out, re.MULTILINE)
    cells = compared(harness, done.folder)
    assert (cells["hits", "none", "hit_count"], cells["hits", "perfect", "hit_count"]) == ("0", "8")
    against = {key[2]: text for key, text in cells.items() if key[0] == "Against none"}
    assert against["hits: recall"] == against["Recall"] == "higher (+1.00, p = 0.0078)"
    assert against["misses: recall"] == "n/a: other questions"


def test_a_panel_may_declare_its_columns(run, harness):
    done = run("none,perfect", "--limit", 8, "--panels", "declared,recall", tokens=12)
    cells = compared(harness, done.folder)
    assert cells["declared", "perfect", "Hits"] == "8"
    assert cells["Against none", "perfect", "Hits"].startswith("higher")
    alone = run("by_rote", "--limit", 2, "--panels", "declared", tokens=12).out
    assert re.search(r"^Hits +2 \(n=2\) +how many$", alone, re.MULTILINE)


def test_an_untidy_panel_spoils_neither_the_examples_nor_the_files(run, harness):
    done = run("none", "--limit", 2, "--panels", "lenient,recall")
    assert re.search(r"^  Recall: .*\n    wrong: ", done.out, re.MULTILINE)
    assert compared(harness, done.folder)["lenient", "none", "half"] == "0.5"
    assert harness("compare", done.folder, "--format", "html").status == 0


@pytest.mark.parametrize("value", ["221 Baker Street", "St. Ives", "4821", "no"])
def test_forgetting_takes_a_value_out_of_the_verdict_and_keeps_what_it_can(run, harness, value):
    Path("facts.csv").write_text(FACTS.replace("river,Tull", f"river,{value}"))
    done = run("bm25", "--world", "facts.csv", "--panels", "recall,lenient")
    assert f"is {value} today" in done.results["outcome"]["verdict"]["text"]
    assert harness("forget", done.folder, "record-1").status == 0
    verdict = read_results(done.folder / "results.json").outcome.verdict.text
    assert (value in verdict, "It recalls" in verdict) == (False, value != "St. Ives")
    assert f"is {value} today" not in (done.folder / "report.html").read_text("utf-8")


def test_runs_that_differ_in_a_panels_setting_say_so(run, harness):
    folders = [
        run(name, "--limit", 1, "--panels", "flood", "--set", f"rows={rows}").folder
        for name, rows in (("none", 1), ("perfect", 2))
    ]
    assert "differ in the panel setting rows" in harness("compare", *folders).out


def test_portability_is_shown_and_tested(run, harness):
    asked = {"Subject_Aliasing": [{"prompt": "And Orvane's?", "ground_truth": "Tull"}]}
    row = {"subject": "Orvane", "prompt": "The river of Orvane is", "target_new": "Tull"}
    Path("edits.json").write_text(json.dumps([row | {"portability": asked}]))
    done = run("none,perfect", "--world", "edits.json", "--panels", "composition", tokens=12)
    cells = compared(harness, done.folder)
    assert cells["Knowledge", "perfect", "Portability"] == "1.0"
    assert cells["Against none", "perfect", "Portability"] == "within noise (+1.00, p = 1)"


def test_a_report_sets_a_run_only_among_results_that_it_can_be_compared_with(run, monkeypatch):
    def report(*arguments, **keywords):
        done = run("perfect", "--limit", 2, *HEADLINES, *arguments, **keywords)
        return (done.folder / "report.html").read_text("utf-8")

    path = run("none", "--limit", 2, *HEADLINES).folder / "results.json"
    monkeypatch.setattr(pairing, "shipped", lambda: {path: read_results(path)})
    page = report()
    order = ["It recalls", "Typical replies", "Among the shipped", "Recall against interference"]
    assert sorted(order, key=page.index) == order
    assert re.search(r"perfect \(this run\)</td>.*<td>none</td>", page, re.DOTALL)
    assert "other facts" not in page
    assert "other facts" in report("--seed", 2)
    for unlike in (report(tokens=5), report("--world", "admin")):
        assert ("Among the shipped" in unlike, "Recall against" in unlike) == (False, False)
