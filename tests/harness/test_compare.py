import csv
import io
import json
import os
import shutil
from pathlib import Path

import attrs
import pytest
from markdown_it import MarkdownIt
from scipy import stats

from memrig.panels import Metric
from memrig_harness.measure.stats import holm, rate
from memrig_harness.store.results import as_json
from toys import Parrot

HOSTILE = "=<script>alert(1)</script>|*a* _b_ [red]\x1b[31m [x](y) $\\frac$ 50% & `c`\n#"


def saved(name, recall="1100", control="1110", seed=1, given=None, valid=True, **changes):
    marks = {"recall": recall, "control_bank": control}
    config = {"model": "m", "dtype": "float32", "world": "default", "seed": seed, "limit": None}
    config |= {"max_new_tokens": 48, "given": given or {}, "settings": given or {}}
    config |= {
        "panel_settings": {},
        "overrides": [],
        "panels": ["recall", "interference", "reasoning"],
    }
    environment = dict.fromkeys(("model_fingerprint", "chat_fingerprint"), "same")
    environment["world_fingerprint"] = f"world {seed}"
    environment |= {"source": {"memrig": "old"}, "threads": 2}
    # With no `columns`, as 0.4.0 wrote it.
    results = {
        "format": 1,
        "mechanism": name,
        "config": config | {k: v for k, v in changes.items() if k in config},
        "environment": environment | {k: v for k, v in changes.items() if k in environment},
        "cost": {"parameters": 7, "seconds": {"write": seed}, "shared_seconds": {}},
        "outcome": {"valid": valid, "uses_gold": False, "checks": {}, "findings": {}}
        | {"verdict": {"letter": None, "text": "v", "within_rules": False}},
        "metrics": {own: rate(mark == "1" for mark in each) for own, each in marks.items()}
        | {
            "interference_bank": Metric(-0.25, 4, -0.5, 0.0),
            "paraphrase": Metric(),
            "reasoning_tokens": Metric(),
        },
        "tables": {},
        "correct": marks,
        "details": {},
    }
    folder = Path("runs", f"{len(list(Path().glob('runs/*'))):02}")
    folder.mkdir(parents=True)
    (folder / "results.json").write_text(as_json(results))
    return folder


def cells(harness, *arguments):
    done = harness("compare", "runs", "--format", "csv", *arguments)
    assert done.status == 0, done.err
    lines = csv.DictReader(io.StringIO(done.out))
    return {(each["table"], each["row"], each["column"].split(" (n=")[0]): each for each in lines}


def test_seeds_pool_facts_but_do_not_count_the_same_controls_twice(harness):
    for seed, recall in ((1, "1111"), (2, "1100")):
        saved("a", recall, seed=seed)
    found = cells(harness)
    recall, control = found["Knowledge", "a", "Recall"], found["Side effects", "a", "Control"]
    wilson = stats.binomtest(6, 8).proportion_ci(method="wilson")
    assert [float(recall[k]) for k in ("value", "n", "low")] == pytest.approx([0.75, 8, wilson.low])
    assert (control["n"], float(control["low"])) == ("4", rate([1, 1, 1, 0]).low)
    assert found["Cost", "a", "Write, s"]["value"] == "1.5"
    assert found["Side effects", "a", "Interference"]["value"] == "-0.25"
    assert ("Knowledge", "a", "Paraphrase") not in found  # no row has it


def test_verdicts_are_paired_corrected_and_call_noise_noise(harness):
    for seed in (1, 2):
        saved("worse", "0" * 8, "0000", seed)
        saved("none", "11110000", "1111", seed)
        saved("better", "1" * 8, "1111", seed, {"rank": 4})
    said = {key[1:]: each["text"] for key, each in cells(harness).items() if "Against none" in key}
    assert said["worse", "Recall"] == "lower (-0.50, p = 0.016)"  # twice 2 / 2**8
    assert said["better rank=4", "Recall"] == "higher (+0.50, p = 0.016)"
    assert said["worse", "Control"] == "within noise (-1.00, p = 0.25)"  # four questions, not eight
    assert ("worse", "Paraphrase") not in said
    assert ("Against worse", "none", "Recall") in cells(harness, "--against", "worse")


def test_sets_of_different_lengths_are_not_paired(harness):
    saved("none"), saved("b", recall="110")
    assert cells(harness)["Against none", "b", "Recall"]["text"] == "n/a: other questions"


def test_other_code_and_other_machines_are_noted(harness):
    saved("a"), saved("b")
    assert "different" not in harness("compare", "runs").out
    saved("c", source={"memrig": "new"}, threads=8)
    assert harness("compare", "runs").out.count("different") == 2


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
    assert holm([]) == []


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"model_fingerprint": "other", "model": "big"}, "differ in model (m in float32"),
        ({"chat_fingerprint": "other"}, "tokenizer or chat template"),
        ({"world": "wide"}, "world (default; wide)"),
        ({"world_fingerprint": "other"}, "world's contents"),
        ({"limit": 4}, "limit (none; 4)"),
        ({"max_new_tokens": 9}, "max_new_tokens (48; 9)"),
        ({"panel_settings": {"reasoning": {"reasoning_tokens": 9}}}, "reasoning_tokens (128; 9)"),
        ({"seed": 2}, "seeds, and so worlds ([1]; [2])"),
        ({"valid": False}, "failed a check"),
        ({"name": "a"}, "are the same mechanism, settings and seed"),
    ],
)
def test_runs_that_cannot_be_paired_are_refused_by_name(harness, other, cause):
    saved("a", panel_settings={"reasoning": {"reasoning_tokens": 128}})
    saved(**{"name": "b"} | other)
    done = harness("compare", "runs")
    assert (done.status, done.out, done.err.count("\n"), cause in done.err) == (2, "", 1, True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[:50], "cannot read"),
        (lambda text: "[]", "cannot read"),
        (lambda text: text.replace('"format": 1', '"format": 9'), "has format 9"),
        (lambda text: text.replace('"given"', '"taken"'), "missing @ $.config.given"),
        (lambda text: text.replace('"value": 0.5', '"value": "half"'), "is damaged"),
        (lambda text: text.replace('"given": {}', '"given": null'), "@ $.config.given"),
        (lambda text: text.replace('"1100"', '"11x0"'), "is damaged"),
    ],
)
def test_a_damaged_file_gets_one_line(harness, change, cause):
    path = saved("a") / "results.json"
    path.write_text(change(path.read_text()))
    done = harness("compare", "runs")
    assert (done.status, done.err.count("\n"), cause in done.err) == (2, 1, True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_results_read_the_same_after_an_editor_saves_them(harness, encoding):
    path = saved("a", given={"label": "Zoë"}) / "results.json"
    before = cells(harness)
    text = json.dumps(json.loads(path.read_text()), indent=1, ensure_ascii=False)
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert cells(harness) == before


def test_a_missing_or_empty_folder_is_named(harness):
    Path("empty").mkdir()
    assert "no folder nowhere" in harness("compare", "nowhere").err
    assert "empty holds no finished run" in harness("compare", "empty").err


def test_users_text_stays_text_in_every_format(harness):
    saved(HOSTILE, model=HOSTILE)
    saved("b")
    out = {
        form: harness("compare", "runs", "--format", form).out
        for form in ("table", "markdown", "csv", "latex", "html")
    }
    shown = HOSTILE.replace("\x1b", "\\x1b").replace("\n", "\\n")
    assert not [form for form in out if "\x1b" in out[form] and form != "html"]
    assert shown in out["table"]
    assert ("Knowledge", f"'{shown}", "Recall") in cells(harness)
    inline = [t for t in MarkdownIt().enable("table").parse(out["markdown"]) if t.type == "inline"]
    named = [each.children for each in inline if "alert" in each.content]
    assert {child.type for own in named for child in own} <= {"text", "strong_open", "strong_close"}
    assert shown in ["".join(child.content for child in own) for own in named]
    row = next(line for line in out["latex"].splitlines() if line.startswith("="))
    assert row.split(" & ")[0] == (
        r"=\textless{}script\textgreater{}alert(1)\textless{}/script\textgreater{}\textbar{}"
        r"{*}a{*} \_b\_ {[}red{]}\textbackslash{}x1b{[}31m "
        r"{[}x{]}(y) \$\textbackslash{}frac\$ 50\% \& "
        r"`c`\textbackslash{}n\#"
    )
    assert (out["html"].count("<script"), "&lt;script&gt;alert" in out["html"]) == (1, True)


def test_history_is_marked_as_reported_with_its_source(harness):
    saved("a")
    found = cells(harness, "--history")
    assert "arXiv" in found["Reported elsewhere", "Kimi Linear 48B", "Source"]["text"]
    assert not [key for key in cells(harness) if "Reported" in key[0]]


@attrs.frozen
class Said:
    text: str = ""


class Rude(Parrot):
    Settings = Said

    def reply_to(self, prompt):
        return super().reply_to(prompt) or self.settings.text


def test_the_report_works_in_a_browser(run, harness, install, monkeypatch):
    if not (chromium := shutil.which("chromium")):
        assert not os.environ.get("CI"), "CI must install chromium"
        pytest.skip("there is no chromium on the path")
    from playwright.sync_api import sync_playwright

    monkeypatch.syspath_prepend(Path(__file__).parent)
    install(rude="test_compare:Rude")
    attack = "<img src=x onerror=alert(1)>"
    panels = ("--limit", 2, "--panels", "addressing,recall,interference,reasoning,gate_sweep")
    runs = [
        run("rude", *panels, "--set", f"text={attack}", tokens=30),
        run("kv_anticollapse", *panels, "--set", "epochs=2", tokens=30),
    ]
    both = harness("compare", *(each.folder for each in runs), "--format", "html").out
    Path("both.html").write_text(both, encoding="utf-8")
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with (
        sync_playwright() as tools,
        tools.chromium.launch(executable_path=chromium, args=flags) as browser,
    ):
        page, faults, fetched = browser.new_page(viewport={"width": 400, "height": 800}), [], []
        for event in ("dialog", "pageerror", "console"):
            page.on(event, lambda fault: faults.append(fault))
        page.on("request", lambda request: fetched.append(request.url.partition(":")[0]))

        def charts(path):
            page.goto(path.resolve().as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") <= 400
            return page.evaluate("[...document.images].filter(i => i.naturalWidth).map(i => i.alt)")

        assert charts(runs[1].folder / "report.html") == [
            *("Where composition fails", "Addressing over epochs", "Facts by slot")
        ]
        assert "The gate sweep" in charts(runs[0].folder / "report.html")
        verdict = runs[0].results["outcome"]["verdict"]["text"]
        assert page.locator(".verdict p").all_inner_texts() == verdict.splitlines()
        assert page.locator(".headline").bounding_box()["y"] < 600
        page.select_option("select", "control")
        page.check("input[name=wrong]")
        page.fill("input[name=text]", "capital")
        (item,) = page.locator(".item:visible").all()[:1]
        assert page.inner_text("output") == f"{page.locator('.item:visible').count()} shown"
        assert page.locator(".item:visible").count() < 12
        item.locator("summary").click()
        assert attack in item.locator("dl").inner_text()
        assert "step 0 to 28: logits" in item.locator("dl").inner_text()
        assert charts(Path("both.html")).count("Recall against interference") == 1
        assert page.locator(".item").count() == sum(len(each.items) for each in runs)
    assert (faults, set(fetched) - {"data"}) == ([], {"file"})


def test_chosen_metrics_make_one_table_with_the_spread_between_seeds(harness):
    for seed, marks in enumerate(("1100", "1111"), start=1):
        saved("none", "0000", seed=seed)
        saved("lora", marks, seed=seed, given={"rank": 4})
    done = harness(
        "compare", "runs", "--format", "csv", "--metrics", "parameters,paraphrase,recall"
    )
    lines = [line for line in csv.DictReader(io.StringIO(done.out)) if line["row"] == "lora rank=4"]
    shown = {(line["table"], line["column"]): line["value"] for line in lines}
    assert [column for table, column in shown if table == "Figures"][:2] == [
        "Parameters",
        "Recall (n=8)",
    ]
    assert float(shown["Between seeds", "Recall"]) == pytest.approx(0.5**1.5)
    assert "Paraphrase" not in done.out
    for metrics, cause in (("recal", "unknown metric"), ("paraphrase", "no row has a figure")):
        assert cause in harness("compare", "runs", "--metrics", metrics).err


def test_against_takes_a_mechanism_that_only_one_row_has(harness):
    saved("none")
    saved("lora", given={"rank": 4})
    assert "Against lora rank=4" in harness("compare", "runs", "--against", "lora").out
    saved("lora", given={"rank": 8})
    assert "several rows are of lora" in harness("compare", "runs", "--against", "lora").err
