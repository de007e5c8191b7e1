"""Files that memrig keeps: where the cache is, what dates it, and writing in one step."""

import glob
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from types import ModuleType

import platformdirs

KEY_DIGITS = 12
"""Of a hash that names a folder. Windows allows a path only 260 characters."""


def cache_folder(kind: str) -> Path:
    return Path(os.environ.get("MEMRIG_CACHE") or platformdirs.user_cache_dir("memrig"), kind)


def private_cache(kind: str) -> Path:
    """A cache folder that only its owner can read, for what may come from a user's text."""
    folder = cache_folder(kind)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    return folder


def clear_replies() -> None:
    """Kept replies are not indexed by what they say, so forgetting anything removes them all."""
    if (folder := cache_folder("bare")).is_dir():
        for entry in folder.iterdir():
            entry.unlink(missing_ok=True)


@cache
def source_digest(module: ModuleType) -> str:
    """Of a package or a lone module. A version number does not change when a checkout is edited."""
    own = [Path(file)] if (file := getattr(module, "__file__", None)) else []
    below = [file for top in getattr(module, "__path__", ()) for file in Path(top).rglob("*.py")]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(below) or own)).hexdigest()


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """An OSError names this path. On a full disk it would name none, or else a draft."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def write_new(path: Path, contents: bytes, like: Path | None = None) -> None:
    """A new file, on the disk. It takes the mode and group of `like`, if that exists, first."""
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
    """Those that a killed `write_atomically` left, which may hold what has since been forgotten."""
    path = Path(os.path.realpath(path))
    for digits in (8, 32):  # 0.3.0 gave them longer names
        for draft in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * digits}"):
            draft.unlink(missing_ok=True)
