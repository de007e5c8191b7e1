"""What import-linter cannot say about the source's shape."""

import re
from pathlib import Path

import pytest

import memrig
import memrig_harness

CORE, HARNESS = (Path(package.__file__).parent for package in (memrig, memrig_harness))


def files_matching(folder, pattern):
    return [
        file.name for file in folder.rglob("*.py") if re.search(pattern, file.read_text("utf-8"))
    ]


@pytest.mark.parametrize("package", [CORE, HARNESS])
def test_a_package_has_at_most_twelve_loose_modules(package):
    assert len(list(package.glob("*.py"))) <= 12


def test_panels_ask_only_through_the_bench():
    direct = r"memory\.runner\b|memory\.generate\(|host\.bare\("
    assert files_matching(HARNESS / "panels", direct) == []
    assert files_matching(HARNESS / "measure", direct) == ["bench.py"]


def test_core_knows_no_experiment():
    assert files_matching(CORE, r"(?i)goal_?[456]") == []


def test_a_new_plugin_is_at_most_forty_lines(harness):
    assert harness("new", "mine").status == 0
    assert len(Path("mine/src/memrig_mine/__init__.py").read_text().splitlines()) <= 40
