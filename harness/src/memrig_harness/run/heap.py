"""Giving freed memory back to the system."""

import ctypes
import platform


def trim() -> None:
    """glibc keeps the holes that tensors of ever-changing sizes leave: a gigabyte in one run."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
