"""Changing several files of a folder together. At rest they are plain files.

    1. stage    the new files are written to .commit/new
    2. link     each NAME becomes a link to .commit/live/NAME, where live is .commit/old
    3. switch   one rename makes live .commit/new: THE COMMIT POINT
    4. settle   each link is replaced by the file that it points to, and .commit goes

Only step 3 changes what any name reads as. So after a kill, every program finds the old files or
the new, and step 4 alone tidies up, whichever they are. On a file system without links, step 2 is
left out, and programs other than memrig may see a mixture until it has next opened the folder.
"""

import errno
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from memrig.storage.files import naming, write_new

WORK = ".commit"
_NAMES = ".names"
"""In `old` and `new`: each name that the change concerns, and whether that side has the file."""


class Change:
    def __init__(self, folder: Path) -> None:
        self._folder, self._work = folder, folder / WORK
        self._staged: dict[str, Path] = {}

    def stage(self, name: str, contents: bytes, like: str = "") -> Path:
        """Where it lies until the commit. It takes the mode of what it replaces, or of `like`."""
        model = self._folder / (name if (self._folder / name).exists() else like or name)
        with naming(self._folder / name):
            (path := self._work / "new" / name).parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            write_new(path, contents, like=model)
        return self._staged.setdefault(name, path)

    def commit(self, removed: Iterable[str] = ()) -> None:
        """Put the staged files in place, and remove those of `removed` that are not among them."""
        folder, work = self._folder, self._work
        names = dict.fromkeys(removed, False) | dict.fromkeys(self._staged, True)
        with naming(folder):
            _list(work / "new", names)
            if self._link(names):
                _point(work / "live", "new", work)
            else:
                (work / "new").rename(work / "live")
            _sync(work)
            settle(folder)

    def _link(self, names: Iterable[str]) -> bool:
        folder, work = self._folder, self._work
        present = {name: (folder / name).exists() for name in names}
        try:
            (work / "old").mkdir()
            for name in filter(present.get, present):
                os.link((folder / name).resolve(), work / "old" / name)
            _list(work / "old", present)
            if os.name != "posix":  # Windows cannot rename one link to a folder over another
                return False
            _point(work / "live", "old", work)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO):
                raise
            return False
        _sync(work)
        for name in present:
            _point(folder / name, f"{WORK}/live/{name}", work)
        _sync(folder)
        return True


@contextmanager
def changing(folder: Path) -> Iterator[Change]:
    """What is not committed inside is dropped. The caller has locked and settled the folder."""
    try:
        yield Change(folder)
    finally:
        settle(folder)


def settle(folder: Path) -> None:
    """It can be cut short, and run again."""
    work = folder / WORK
    if (names := work / "live" / _NAMES).exists():
        for listed, present in json.loads(names.read_bytes()).items():
            name = Path(listed).name
            if not present:
                (folder / name).unlink(missing_ok=True)
            elif (work / "live" / name).exists():
                (work / "live" / name).replace(folder / name)
        _sync(folder)
        names.unlink()
    if work.exists():
        shutil.rmtree(work)


def _list(side: Path, names: dict[str, bool]) -> None:
    side.mkdir(parents=True, exist_ok=True)
    write_new(side / _NAMES, json.dumps(names).encode())
    _sync(side)


def _point(link: Path, target: str, work: Path) -> None:
    (work / "link").symlink_to(target)
    (work / "link").replace(link)


def _sync(folder: Path) -> None:
    """So that the steps reach the disk in their order. Not every system can sync a folder."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
