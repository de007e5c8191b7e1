"""The process's own memory: when it is collected, and when it goes back to the system."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

BULK_THRESHOLD = 200_000
"""New objects between collections. Python's own is 700."""


def trim() -> None:
    """glibc keeps the holes that tensors of ever-changing sizes leave: 40 MB for each epoch."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def seldom_collected() -> Iterator[None]:
    """For reading many records. Not for long work with tensors, whose garbage would pile up."""
    before = gc.get_threshold()
    gc.set_threshold(BULK_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*before)
