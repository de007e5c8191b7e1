"""A run's folder. It holds a finished run exactly when it holds results.json."""

import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

import attrs
from filelock import FileLock, Timeout

from memrig import InputError
from memrig.files import write_atomically

RESULTS, ITEMS, MEMORY, REPORT = "results.json", "items.jsonl", "memory.safetensors", "report.html"
RECORDS = "records.jsonl"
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
class RunFolder:
    path: Path

    @property
    def draft(self) -> Path:
        """Where the files gather until all are whole."""
        return self.path / ".draft"

    def receive(self, files: Mapping[str, bytes]) -> None:
        """Add these to the draft, and put all of it in place of any earlier run."""
        for name, contents in files.items():
            if name not in OWNED and not _CHECKPOINT.fullmatch(name):
                raise InputError(f"a run has no file {name!r}")
            write_atomically(self.draft / name, contents)
        # results.json goes first and comes last, so it never stands beside another run's files.
        for name in _held(self.path):
            (self.path / name).unlink()
        for name in reversed(_held(self.draft)):
            (self.draft / name).replace(self.path / name)

    def contents(self) -> dict[str, bytes]:
        return {name: (self.path / name).read_bytes() for name in _held(self.path)}


def checkpoint(epoch: int) -> str:
    return f"memory-epoch-{epoch}.safetensors"


def _held(path: Path) -> list[str]:
    """The files of a run that are there."""
    saved = [each.name for each in path.glob("memory-*") if _CHECKPOINT.fullmatch(each.name)]
    return [name for name in (*OWNED, *saved) if (path / name).exists()]


def unused(path: Path) -> Path:
    """`path`, or the first of `path-2`, `path-3`, … that does not exist."""
    names = (path.with_name(f"{path.name}-{number}") if number > 1 else path for number in count(1))
    return next(name for name in names if not name.exists())


def leftovers(path: Path) -> list[Path]:
    """Checkpoints, and what a killed command may have left. Any of them can hold a record."""
    drafts = (f".{name}.*" for name in OWNED)
    patterns = ".draft", ".journal", *drafts
    saved = [path / name for name in _held(path) if name not in OWNED]
    return saved + [each for pattern in patterns for each in path.glob(pattern)]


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
        yield


@contextmanager
def claim(path: Path, *, overwrite: bool) -> Iterator[RunFolder]:
    """Hold the folder for one run. An earlier run's files stay until the new ones are whole."""
    folder = RunFolder(path)
    with ExitStack() as cleanup:
        try:
            for made in reversed([each for each in (path, *path.parents) if not each.exists()]):
                made.mkdir(exist_ok=True)
                cleanup.callback(_remove_if_empty, made)
            if not path.is_dir():
                raise InputError(f"{path} is a file; --out takes a folder")
            cleanup.enter_context(locked(path))
            if (held := _held(path)) and not overwrite:
                raise InputError(
                    f"{path} already holds {held[0]}; pass --overwrite, or another --out"
                )
            shutil.rmtree(folder.draft, ignore_errors=True)  # left by a run that was killed
            folder.draft.mkdir()
            cleanup.callback(shutil.rmtree, folder.draft, ignore_errors=True)
        except OSError as error:
            raise InputError(f"cannot write to {path}: {error.strerror}") from error
        yield folder


def _remove_if_empty(path: Path) -> None:
    with suppress(OSError):
        path.rmdir()


def _remove_if_free(lock: Path) -> None:
    with suppress(OSError), FileLock(lock, timeout=0):
        lock.unlink()
