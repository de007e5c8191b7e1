import re
from pathlib import Path

import attrs

from memrig.conformance import CHECKS
from memrig.discovery import MECHANISMS, providers
from memrig_harness.config import RunConfig, plan
from memrig_harness.pairing import gather
from memrig_harness.sweep import read_sweep

ROOT = Path(__file__).parents[1]


def page(name):
    return (ROOT / name).read_text(encoding="utf-8")


def block(name, language):
    return re.search(rf"```{language}\n(.*?)```", page(name), re.DOTALL)[1]


def test_the_example_plugin_passes_the_checks_and_runs(
    harness, run, install, tmp_path, monkeypatch
):
    (tmp_path / "my_package.py").write_text(block("docs/plugins.md", "python"))
    monkeypatch.syspath_prepend(tmp_path)
    install(notebook="my_package:Notebook")
    assert harness("check", "notebook").status == 0
    done = run("notebook", "--limit", 2, "--panels", "recall", "--set", "label=Memo:")
    assert all("Memo: " in item["details"]["input"] for item in done.items)
    assert (done.status, len(done.items)) == (0, 4)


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
    cells = read_sweep(ROOT / "benchmarks" / "all.toml")[1]
    assert [(cell.mechanism, cell.job().settings) for cell in cells] == [
        (run.mechanism, run.config["given"]) for run in gather([]).values()
    ]
    assert {cell.mechanism for cell in cells} == set(providers(MECHANISMS))


def test_every_run_setting_and_check_is_documented():
    assert [
        n for n in attrs.fields_dict(RunConfig) if f"| `{n}` |" not in page("docs/harness.md")
    ] == []
    assert [name for name in CHECKS if f"| `{name}` |" not in page("docs/plugins.md")] == []


def test_ci_runs_the_readmes_test_command():
    command = re.search(r"^pip install .*pytest$", page("README.md"), re.MULTILINE)[0]
    assert command in page(".ci/run").splitlines()
