"""Atomic file writes that keep the file's mode."""

import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Make an OSError name this path, instead of a temporary file or, on a full disk, none."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def write_new(path: Path, contents: bytes, like: Path | None = None) -> None:
    """Create a file and fsync it. It first takes the mode and group of `like`, if that exists."""
    with path.open("xb") as file:
        if like and like.exists():
            shutil.copymode(like, path)
            if hasattr(os, "chown"):
                with suppress(PermissionError):
                    os.chown(path, -1, like.stat().st_gid)
        file.write(contents)
        file.flush()
        os.fsync(file.fileno())


def write_atomically(path: Path, contents: bytes) -> None:
    """A reader finds the old contents or the new, whole. The file's mode is kept."""
    with naming(path):
        path = Path(os.path.realpath(path))
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
        try:
            write_new(draft, contents, like=path)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def remove_drafts(path: Path) -> None:
    """Delete a killed `write_atomically`'s temporary files, which may hold forgotten records."""
    path = Path(os.path.realpath(path))
    for digits in (8, 32):  # 0.3.0 gave them longer names
        for draft in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * digits}"):
            draft.unlink(missing_ok=True)
