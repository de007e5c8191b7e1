"""The disk cache, in `$MEMRIG_CACHE` or the user's cache folder. Any of it may be deleted."""

import hashlib
import os
import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs
from attrs import frozen
from filelock import FileLock

from memrig.storage.files import write_atomically

KEY_DIGITS = 12
"""The length of a hash that names a folder. Windows allows a path only 260 characters."""


@frozen
class Cache:
    """One folder of the cache. A key's `repr` must cover all that its entry depends on."""

    name: str
    private: bool = False
    """True if entries may come from a user's text, so that only their owner may read them."""

    @property
    def folder(self) -> Path:
        root = os.environ.get("MEMRIG_CACHE") or platformdirs.user_cache_dir("memrig")
        return Path(root, self.name)

    def path(self, key: object) -> Path:
        return self.folder / _checksum(ascii(key).encode()).decode()

    def read(self, key: object) -> bytes | None:
        """None if the entry is missing or damaged."""
        with suppress(OSError):
            checksum, _, contents = self.path(key).read_bytes().partition(b"\n")
            if checksum == _checksum(contents):
                return contents
        return None

    def write(self, key: object, contents: bytes) -> None:
        self._make_folder()
        write_atomically(self.path(key), _checksum(contents) + b"\n" + contents)

    def get(self, key: object, make: Callable[[], bytes]) -> bytes:
        """The entry, which is made first if it is not there."""
        if (contents := self.read(key)) is None:
            contents = make()
            with suppress(OSError):  # a cache that cannot be written only costs time
                self.write(key, contents)
        return contents

    def get_folder(self, key: object, fill: Callable[[Path], None]) -> Path:
        """An entry of several files. One process fills it, while any others wait."""
        path = self.path(key)
        if not path.exists():
            self._make_folder()
            with FileLock(path.with_suffix(".lock")):
                if not path.exists():
                    draft = path.with_suffix(".draft")
                    shutil.rmtree(draft, ignore_errors=True)
                    draft.mkdir()
                    try:
                        fill(draft)
                        draft.rename(path)
                    finally:
                        shutil.rmtree(draft, ignore_errors=True)
        return path

    def clear(self) -> None:
        if self.folder.is_dir():
            for entry in self.folder.iterdir():
                entry.unlink(missing_ok=True)

    def _make_folder(self) -> None:
        self.folder.mkdir(mode=0o700 if self.private else 0o777, parents=True, exist_ok=True)
        if self.private:
            self.folder.chmod(0o700)


@cache
def source_digest(name: str) -> str:
    """A hash of an imported package's or module's source. Unlike a version, it tracks edits."""
    module = sys.modules[name]
    files = [file for top in getattr(module, "__path__", ()) for file in Path(top).rglob("*.py")]
    if not files and (source := getattr(module, "__file__", None)):
        files = [Path(source)]
    return hashlib.sha256(b"".join(file.read_bytes() for file in sorted(files))).hexdigest()


def package_of(plugin: object) -> str:
    """The top-level package that defines a class or a function."""
    return plugin.__module__.partition(".")[0]


def _checksum(contents: bytes) -> bytes:
    return hashlib.sha256(contents).hexdigest().encode()
