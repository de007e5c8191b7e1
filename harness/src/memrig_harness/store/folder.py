"""A run's folder. It holds a finished run exactly when it holds results.json."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

import attrs
from filelock import FileLock, Timeout

from memrig import InputError
from memrig.panels import Item
from memrig.storage import records_file
from memrig_harness.store.commit import WORK, Change, changing, settle
from memrig_harness.store.results import Results, read_results

RESULTS, ITEMS, REPORT, JOURNAL = "results.json", "items.jsonl", "report.html", ".journal"
MEMORY, RECORDS = records_file.MEMORY, records_file.RECORDS
DELIVERABLES = (
    *("experiment_006_report.md", "methods.md", "architecture.md", "anti_collapse_recipe.md"),
    *("base_isolation_validation.md", "detachability_validation.md", "training_log.jsonl"),
    *("addressing_checkpoints.json", "memory_slot_analysis.json", "memory_access_analysis.json"),
    *("memory_access_trace.json", "trace_analysis.json", "composition_failure_taxonomy.json"),
    *("behavioral_churn.json", "leakage_analysis.json", "gate_sweep.json"),
)
OWNED = (RESULTS, ITEMS, MEMORY, RECORDS, REPORT, *DELIVERABLES)
SUMMARIES = "[0-9]*-seed-[0-9]*.json"
"""What a sweep calls the small copies of its results."""
_CHECKPOINT = re.compile(r"memory-epoch-\d+\.safetensors")


@attrs.frozen
class FinishedRun:
    results: Results
    items: Sequence[Item]


@attrs.frozen
class RunFolder:
    path: Path
    _change: Change

    def stage(self, name: str, contents: bytes) -> Path:
        """Where the file lies until the run is whole."""
        if name not in OWNED and not _CHECKPOINT.fullmatch(name):
            raise InputError(f"a run has no file {name!r}")
        return self._change.stage(name, contents, like=RESULTS)

    def receive(self, files: Mapping[str, bytes]) -> None:
        """These and the staged files take the place of any earlier run's."""
        for name, contents in files.items():
            self.stage(name, contents)
        self._change.commit(removed=_run_files(self.path))


def contents(path: Path) -> dict[str, bytes]:
    return {name: (path / name).read_bytes() for name in _run_files(path)}


def checkpoint(epoch: int) -> str:
    return f"memory-epoch-{epoch}.safetensors"


def checkpoints(path: Path) -> list[str]:
    return [p.name for p in path.glob("memory-*") if _CHECKPOINT.fullmatch(p.name)]


def _run_files(path: Path) -> list[str]:
    """The files of a run that are there."""
    return [name for name in (*OWNED, *checkpoints(path)) if (path / name).exists()]


def unused(path: Path) -> Path:
    """`path`, or the first of `path-2`, `path-3`, … that does not exist."""
    names = (path.with_name(f"{path.name}-{number}") if number > 1 else path for number in count(1))
    return next(name for name in names if not name.exists())


def leftovers(path: Path) -> list[Path]:
    """A killed training's journal, and the drafts of a killed 0.3.0. Any can hold a record."""
    drafts = re.compile(rf"\.draft|\.({'|'.join(map(re.escape, OWNED))})\.[0-9a-f]+")
    return [p for p in path.iterdir() if p.name == JOURNAL or drafts.fullmatch(p.name)]


def tidy(path: Path) -> None:
    """Before reading: settle what a killed command left, unless one is at work there."""
    if (path / WORK).exists():
        with suppress(InputError, OSError), locked(path):
            pass


@contextmanager
def locked(path: Path) -> Iterator[None]:
    lock = path / ".lock"
    with ExitStack() as cleanup:
        cleanup.callback(_remove_if_free, lock)
        try:
            cleanup.enter_context(FileLock(lock, timeout=0))
        except Timeout as error:
            raise InputError(f"another run is writing to {path}; wait, or use another") from error
        except OSError as error:
            raise InputError(f"cannot write to {path}: {error.strerror}") from error
        settle(path)
        yield


@contextmanager
def claim(path: Path, *, overwrite: bool) -> Iterator[RunFolder]:
    """Hold the folder for one run. An earlier run's files stay until the new ones are whole."""
    with ExitStack() as cleanup:
        try:
            for made in reversed([p for p in (path, *path.parents) if not p.exists()]):
                made.mkdir(exist_ok=True)
                cleanup.callback(_remove_if_empty, made)
        except OSError as error:
            raise InputError(f"cannot write to {path}: {error.strerror}") from error
        if not path.is_dir():
            raise InputError(f"{path} is a file; --out takes a folder")
        cleanup.enter_context(locked(path))
        if (files := _run_files(path)) and not overwrite:
            raise InputError(f"{path} already holds {files[0]}; pass --overwrite, or another --out")
        if _was_changed(path):
            raise InputError(
                f"the memory in {path} has been changed by `harness write` or `harness forget`, "
                "which a new run would undo; choose another --out, or delete that folder"
            )
        yield RunFolder(path, cleanup.enter_context(changing(path)))


def _was_changed(path: Path) -> bool:
    try:
        return bool(read_results(path / RESULTS).details.changes)
    except InputError:  # there is none, or it is damaged
        return False


def _remove_if_empty(path: Path) -> None:
    with suppress(OSError):
        path.rmdir()


def _remove_if_free(lock: Path) -> None:
    with suppress(OSError), FileLock(lock, timeout=0):
        lock.unlink()
