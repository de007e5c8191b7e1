"""Timing the real command in a process of its own. Linux only."""

import os
import subprocess
import sys
import time
from pathlib import Path


def measured(arguments: list[str], folder: str | Path, **variables: str) -> tuple[float, float]:
    """Seconds, and the peak of resident memory in MB."""
    started = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, "-m", "memrig_harness", *arguments],
        cwd=folder,
        env=os.environ | {"MEMRIG_CACHE": f"{folder}/cache"} | variables,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    # Poll the child's peak while it runs, since `ru_maxrss` at exit is inherited from this process.
    peak = 0
    while child.poll() is None:
        lines = Path(f"/proc/{child.pid}/status").read_text().splitlines()
        peak = max([peak, *(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))])
        time.sleep(0.1)
    if child.returncode:
        raise SystemExit(f"harness {' '.join(arguments)} ended with {child.returncode}")
    return time.perf_counter() - started, peak * 1024 / 1e6
