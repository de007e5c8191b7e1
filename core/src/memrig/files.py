"""Files that memrig keeps: where the cache is, what dates it, and writing in one step."""

import hashlib
import os
import uuid
from functools import cache
from pathlib import Path
from types import ModuleType

import platformdirs


def cache_folder(kind: str) -> Path:
    return Path(os.environ.get("MEMRIG_CACHE") or platformdirs.user_cache_dir("memrig"), kind)


@cache
def source_digest(module: ModuleType) -> str:
    """Of a package or a lone module. A version number does not change when a checkout is edited."""
    own = [Path(file)] if (file := getattr(module, "__file__", None)) else []
    below = [file for top in getattr(module, "__path__", ()) for file in Path(top).rglob("*.py")]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(below) or own)).hexdigest()


def write_atomically(path: Path, contents: bytes) -> None:
    """A reader finds the old contents or the new, whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
