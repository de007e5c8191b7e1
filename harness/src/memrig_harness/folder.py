"""A run's folder. It holds a finished run exactly when it holds results.json."""

import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import attrs
from filelock import FileLock, Timeout

from memrig import InputError
from memrig.files import write_atomically

RESULTS, ITEMS, MEMORY = "results.json", "items.jsonl", "memory.safetensors"


@attrs.frozen
class RunFolder:
    path: Path

    @property
    def draft(self) -> Path:
        """Where the files gather until all are whole."""
        return self.path / ".draft"

    def finish(self, results: Any, items: Sequence[Any]) -> None:
        lines = "".join(_json(item) + "\n" for item in items)
        write_atomically(self.draft / ITEMS, lines.encode())
        write_atomically(self.draft / RESULTS, (_json(results, indent=2) + "\n").encode())
        # results.json goes first and comes last, so it never stands beside another run's files.
        for name in (RESULTS, ITEMS, MEMORY):
            (self.path / name).unlink(missing_ok=True)
        for name in (MEMORY, ITEMS, RESULTS):
            if (self.draft / name).exists():
                (self.draft / name).replace(self.path / name)


def unused(path: Path) -> Path:
    """`path`, or the first of `path-2`, `path-3`, … that does not exist."""
    names = (path.with_name(f"{path.name}-{number}") if number > 1 else path for number in count(1))
    return next(name for name in names if not name.exists())


@contextmanager
def claim(path: Path, *, overwrite: bool) -> Iterator[RunFolder]:
    """Hold the folder for one run. An earlier run's files stay until the new ones are whole."""
    folder, lock = RunFolder(path), path / ".lock"
    with ExitStack() as cleanup:
        try:
            for made in reversed([each for each in (path, *path.parents) if not each.exists()]):
                made.mkdir(exist_ok=True)
                cleanup.callback(_remove_if_empty, made)
            if not path.is_dir():
                raise InputError(f"{path} is a file; --out takes a folder")
            cleanup.callback(_remove_if_free, lock)
            cleanup.enter_context(FileLock(lock, timeout=0))
            held = [name for name in (RESULTS, ITEMS, MEMORY) if (path / name).exists()]
            if held and not overwrite:
                raise InputError(
                    f"{path} already holds {held[0]}; pass --overwrite, or another --out"
                )
            shutil.rmtree(folder.draft, ignore_errors=True)  # left by a run that was killed
            folder.draft.mkdir()
            cleanup.callback(shutil.rmtree, folder.draft, ignore_errors=True)
        except Timeout as error:
            raise InputError(f"another run is writing to {path}; pass another --out") from error
        except OSError as error:
            raise InputError(f"cannot write to {path}: {error.strerror}") from error
        yield folder


def _remove_if_empty(path: Path) -> None:
    with suppress(OSError):
        path.rmdir()


def _remove_if_free(lock: Path) -> None:
    with suppress(OSError), FileLock(lock, timeout=0):
        lock.unlink()


def _json(value: Any, indent: int | None = None) -> str:
    """JSON has no NaN or infinity, so they become null."""
    plain = json.loads(json.dumps(attrs.asdict(value)), parse_constant=lambda name: None)
    return json.dumps(plain, indent=indent)
