import json
import re
import runpy
import shlex
import tomllib
from pathlib import Path
from textwrap import indent

import attrs
import pytest

from memrig.conformance import CHECKS, check
from memrig.discovery import MECHANISMS, providers
from memrig_harness.report.pairing import gather
from memrig_harness.run.config import plan
from memrig_harness.run.sweep import read_sweep
from memrig_harness.settings import RunConfig

ROOT = Path(__file__).parents[1]


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def block(name, language):
    return blocks(name, language)[0]


def follow(commands, harness, model_dir):
    """On the tiny model. pip's part is left to the caller, and to .ci/installs."""
    for line in commands.splitlines():
        command, *arguments = shlex.split(line, comments=True)
        if command == "echo":
            Path(arguments[2]).write_text(arguments[0])
        elif command == "harness":
            if arguments[0] == "run":
                arguments += ["--model", model_dir, "--limit", 4, "--set", "max_new_tokens=4"]
                arguments += ["--set", "rehearsals=8"] * ("addressed" in arguments)
            done = harness(*arguments)
            assert done.status == 0, done.err
            yield done.out


def test_the_tutorial_goes_from_nothing_to_a_row(harness, install, model_dir, monkeypatch):
    start, measure, extend = blocks("docs/tutorial.md", "sh")
    best, panel, reader = blocks("docs/tutorial.md", "python")
    steps = follow(start, harness, model_dir)
    next(steps)
    source = Path("rare_words/src/memrig_rare_words/__init__.py")
    text = re.sub(
        r"    def best\(.*?\n\n",
        lambda _: indent(best, "    ") + "\n",
        source.read_text(),
        flags=re.S,
    )
    assert "holders" in text
    source.write_text("\n\n".join([text, panel, reader]))
    project = Path("rare_words/pyproject.toml").read_text() + block("docs/tutorial.md", "toml")
    monkeypatch.syspath_prepend("rare_words/src")
    for group, points in tomllib.loads(project)["project"]["entry-points"].items():
        install(group.replace(".", "-"), group, **points)
    assert "FAIL" not in next(steps)
    assert re.search(r"rare_words +0\.\d+ \[", [*follow(measure, harness, model_dir)][-1])
    assert re.search(r"added_words +12 \(n=1\)", [*follow(extend, harness, model_dir)][-1])
    tests = runpy.run_path("rare_words/tests/test_rare_words.py")
    tests["test_it_reads_the_record_that_is_asked_about"]()


def test_the_commands_on_a_facts_file_run(harness, model_dir):
    Path("facts.csv").write_text(block("docs/files.md", "csv"))
    *_, certificate = follow(block("docs/files.md", "sh"), harness, model_dir)
    assert json.loads(certificate)["records"] == ["record-1", "record-2"]


@pytest.mark.parametrize(("name", "replies"), [("README.md", 1), ("docs/python.md", 2)])
def test_the_python_examples_run(host, capsys, name, replies):
    code = block(name, "python").replace('"addressed"', '"addressed", rehearsals=8')
    exec(code, {"model": host.model, "tokenizer": host.chat.tokenizer})
    assert capsys.readouterr().out == "Tull.\n" * replies


def test_the_example_config_is_read():
    Path("run.toml").write_text(block("docs/harness.md", "toml"))
    assert plan(["lora"], "run.toml", [], {})[0].settings == {"rank": 16}


def test_the_example_sweep_is_read():
    Path("grid.toml").write_text(block("docs/comparing.md", "toml"))
    assert len(read_sweep(Path("grid.toml"))[1]) == 6


def test_the_example_of_forgetting_runs(model_dir, capsys):
    code = block("docs/forgetting.md", "python")
    exec(code.replace(RunConfig().model, model_dir.as_posix()))
    assert capsys.readouterr().out == "True\n"


def test_the_results_page_has_the_table_of_the_shipped_sweep(harness):
    assert harness("compare", "--format", "markdown").out in page("docs/results.md")
    Path("data").mkdir()
    for name in ("CounterFact", "zsRE"):
        Path(f"data/{name}.json").touch()
    cells = read_sweep(ROOT / "benchmarks" / "all.toml")[1]
    assert [(cell.mechanism, cell.job().settings) for cell in cells] == [
        (run.mechanism, run.config.given) for run in gather([]).values()
    ]
    for name in ("editors_smollm2", "inborn"):
        cells += read_sweep(ROOT / "benchmarks" / f"{name}.toml")[1]
    assert {cell.mechanism for cell in cells} == set(providers(MECHANISMS))


def test_every_run_setting_and_check_is_documented():
    assert [
        n for n in attrs.fields_dict(RunConfig) if f"| `{n}` |" not in page("docs/harness.md")
    ] == []
    assert [name for name in CHECKS if f"| `{name}` |" not in page("docs/plugins.md")] == []


def test_the_example_of_a_module_plugin_conforms():
    defined = {"__name__": __name__}
    exec(block("docs/plugins.md", "python"), defined)
    for name in CHECKS.keys() - {"forget", "amend", "footprint"}:
        check(name, defined["Bottleneck"])


@pytest.mark.parametrize(
    "path", [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")], ids=lambda p: p.stem
)
def test_every_link_leads_somewhere(path):
    def anchors(target):
        headings = re.findall(r"^#+ (.*)", page(target), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    for link in re.findall(r"\]\(([^) ]+)\)", page(path)):
        name, _, anchor = link.partition("#")
        target = path.parent / name if name else path
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_ci_runs_the_readmes_test_command():
    command = re.search(r"^pip install .*pytest$", page("README.md"), re.MULTILINE)[0]
    assert command in page(".ci/run").splitlines()


def test_the_readme_has_the_table_of_the_headline_sweep(harness):
    (command,) = re.findall(
        r"harness (compare benchmarks/results/headline .*)", page("docs/results.md")
    )
    arguments = [str(ROOT / a) if "/" in a else a for a in shlex.split(command)]
    table = harness(*arguments).out.split("\n\n")[1]
    assert table in page("README.md")
    Path("data").mkdir()
    for name in ("CounterFact", "zsRE", "QAEdit", "MQuAKE-hard"):
        Path(f"data/{name}.json").touch()
    for summaries in (ROOT / "benchmarks" / "results").iterdir():
        cells = read_sweep(ROOT / "benchmarks" / f"{summaries.name}.toml")[1]
        assert [(cell.mechanism, cell.job().settings) for cell in cells] == [
            (run.mechanism, run.config.given) for run in gather([summaries]).values()
        ]
