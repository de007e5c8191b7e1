"""A folder's files change together or not at all: real signals, at every file operation."""

import errno
import json
import os
import shutil
import signal
import stat
import subprocess
import sys
from functools import cache
from itertools import count, product
from pathlib import Path

import pytest

from memrig import discovery
from memrig_harness.cli import app
from memrig_harness.report import page
from memrig_harness.run import checks, execution
from memrig_harness.store import folder
from memrig_harness.store.commit import WORK, changing, settle

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="it kills forked processes")

CHANGES = ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "os.symlink", "os.link", "os.chmod")
FACTS = "subject,relation,object\nOrvane,river,Tull\nQuillon,password,Xyzzyplugh\n"
FAULTS = {"SIGKILL": -signal.SIGKILL, "SIGINT": 130, "ENOSPC": 1}
"""With the status that each ends a command with."""


def cut_short(work, fault, step):
    """The status of `work` in a process that meets the fault at that file operation.

    None if it has fewer operations.
    """
    if not (child := os.fork()):
        steps = count()

        def watch(event, arguments):
            writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
            elsewhere = os.path.isabs(path := str(arguments[0]) if arguments else "")
            elsewhere = elsewhere and not path.startswith(os.getcwd())
            if (writes or event in CHANGES) and not elsewhere and next(steps) == step:
                if fault == "ENOSPC":
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                signal.raise_signal(getattr(signal, fault))

        status = 99
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            sys.addaudithook(watch)
            status = work()
            status = status if next(steps) > step else 100 + status
        except KeyboardInterrupt:
            status = 130
        except OSError:
            status = 1
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, 2, 100, FAULTS[fault])
    return None if status == 100 else status


def shown(path):
    """What any program finds there."""
    files = (each for each in Path(path).iterdir() if each.name[0] != "." and each.exists())
    return {each.name: (each.read_bytes(), stat.S_IMODE(each.stat().st_mode)) for each in files}


def at_rest(path):
    return not (Path(path) / WORK).exists() and not any(
        e.is_symlink() for e in Path(path).iterdir()
    )


def each_cut(work, fault, source):
    """After each cut, with a new copy of `source` as "own"."""
    for step in count():
        shutil.rmtree("own", ignore_errors=True)
        shutil.copytree(source, "own")
        if (status := cut_short(work, fault, step)) is None:
            print(f"{step} cuts by {fault}")
            return
        yield status


def three_changes():
    with changing(Path("own")) as change:
        change.stage("replaced", b"new")
        change.stage("added", b"new", like="replaced")
        change.commit(removed=["removed"])
    return 0


@pytest.fixture
def plain():
    Path("source").mkdir()
    for name in ("replaced", "removed", "theirs"):
        Path("source", name).write_bytes(b"old")
        Path("source", name).chmod(0o640)
    new = {"replaced": (b"new", 0o640), "added": (b"new", 0o640), "theirs": (b"old", 0o640)}
    return [shown("source"), new]


@pytest.mark.parametrize("fault", FAULTS)
def test_every_program_finds_the_old_files_or_the_new(plain, fault):
    sides = []
    for _ in each_cut(three_changes, fault, "source"):
        sides.append(plain.index(shown("own")))
        # Tidying up can itself be killed.
        for step in count():
            if cut_short(lambda: settle(Path("own")) or 0, "SIGKILL", step) is None:
                break
            assert shown("own") == plain[sides[-1]]
        assert (shown("own"), at_rest("own")) == (plain[sides[-1]], True)
    assert (sides[0], sides[-1], shown("own")) == (0, 1, plain[1])
    assert fault == "ENOSPC" or sides == sorted(sides)


def test_without_links_memrig_still_finds_the_old_files_or_the_new(plain, monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.EPERM, "no links here")

    monkeypatch.setattr(os, "link", unsupported)
    sides = set()
    for _ in each_cut(three_changes, "SIGKILL", "source"):
        folder.tidy(Path("own"))
        sides.add(plain.index(shown("own")))
    assert sides == {0, 1}


@pytest.fixture
def quick(monkeypatch):
    """Each command runs a hundred times, and these write no file."""
    monkeypatch.setattr(execution, "load_host", cache(execution.load_host))
    monkeypatch.setattr(discovery, "entry_points", cache(discovery.entry_points))
    monkeypatch.setattr(checks, "final", lambda trial, bench, saved: {})
    monkeypatch.setattr(page.charts, "trade_off", lambda *rows, **highlighted: None)
    monkeypatch.setattr(checks, "isolation", lambda trial: {})


def command(*arguments):
    return lambda: app.main([str(each) for each in arguments])


def timeless(files):
    """A run's results and report hold the times that it took."""
    results = json.loads(files.pop("results.json")[0])
    page = files.pop("report.html")[0]
    return files, results["mechanism"], results["details"], b"<h1>sieve" in page, b"Xyzzy" in page


@pytest.mark.parametrize(
    ("name", "fault"),
    [("forget", "ENOSPC"), *product(["forget", "write", "run"], ["SIGKILL", "SIGINT"])],
)
def test_a_runs_files_change_together(harness, model_dir, quick, name, fault):
    Path("facts.csv").write_text(FACTS)
    Path("more.csv").write_text("subject,relation,object\nSkel,flag,Red\n")
    fixed = ["--model", model_dir, "--world", "facts.csv", "--panels", "recall"]
    fixed += ["--set", "max_new_tokens=1"]
    assert harness("run", "--mechanism", "bm25", "--out", "source", *fixed).status == 0
    for each in Path("source").iterdir():
        each.chmod(0o600)
    work = {
        "forget": command("forget", "own", "record-2"),
        "write": command("write", "own", "more.csv"),
        "run": command("run", "--mechanism", "sieve", "--out", "own", "--overwrite", *fixed),
    }[name]
    found = []
    for status in each_cut(work, fault, "source"):
        found.append((status, timeless(shown("own"))))
        folder.tidy(Path("own"))
        assert (timeless(shown("own")), at_rest("own")) == (found[-1][1], True)
    sides = [timeless(shown("source")), timeless(shown("own"))]
    assert {mode for _, mode in shown("own").values()} == {0o600}
    assert {sides.index(each) for _, each in found} == {0, 1}
    assert all(each == sides[1] for status, each in found if status == 0)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_sweeps_summaries_change_together(harness, model_dir, quick, fault):
    def grid(mechanisms, summaries):
        lines = [f"models = [{json.dumps(str(model_dir))}]", f"mechanisms = {mechanisms}"]
        lines += ['run = { limit = 1, max_new_tokens = 1, panels = ["recall"] }']
        Path("grid.toml").write_text("\n".join([*lines, f'summaries = "{summaries}"']))
        assert harness("sweep", "grid.toml").status == 0
        return shown(summaries)

    sides = [grid(["none", "bm25"], "source"), grid(["bm25", "none"], "own")]
    cuts = each_cut(command("sweep", "grid.toml"), fault, "source")
    assert {sides.index(shown("own")) for _ in cuts} == {0, 1}


def test_on_a_full_disk_nothing_changes_and_the_file_is_named(run):
    apart = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*apart, "true"], check=False).returncode:
        pytest.skip("it mounts a small disk, in a namespace of its own")
    Path("facts.csv").write_text(FACTS)
    source = run("bm25", "--world", "facts.csv", "--panels", "recall").folder
    script = """mkdir disk && mount -t tmpfs -o size=1m small disk && cp -r "$1" disk/run || exit 77
        cat /dev/zero >disk/filler 2>/dev/null; truncate -s -8K disk/filler
        "$2" -m memrig_harness forget disk/run record-2; status=$?
        cp -a disk/run after; exit $status"""
    done = subprocess.run(
        [*apart, "sh", "-c", script, "sh", source, sys.executable],
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode == 77:
        pytest.skip("no disk can be mounted here")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert done.stderr.startswith("harness: disk/run/")
    assert "No space left" in done.stderr
    assert (shown("after"), at_rest("after")) == (shown(source), True)
