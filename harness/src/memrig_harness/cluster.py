"""A sweep's cells on a Ray cluster. Workers need memrig and the model, and no shared folder."""

import logging
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from memrig import InputError
from memrig.errors import brief
from memrig.files import cache_folder
from memrig_harness import folder
from memrig_harness.sweep import Cell, Sweep

RETRIES = 3
"""How often a cell is started again when its worker dies. Its own errors are not retried."""


def run_cells(
    cells: Sequence[Cell], out: Path, sweep: Sweep, address: str
) -> Iterator[tuple[Cell, str | None]]:
    """Each cell as it ends, with the cause if it failed. Its files come back to `out`."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
    except ImportError as error:
        raise InputError("--address needs Ray; install memrig with its `ray` extra") from error
    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise InputError(f"cannot reach a Ray cluster at {address}: {brief(error)}") from error
    try:
        needs = {"CPU": sweep.cpus, "GPU": sweep.gpus}
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if not any(all(own.get(kind, 0) >= n for kind, n in needs.items()) for own in nodes):
            raise InputError(f"no node of the cluster has {sweep.cpus} CPUs and {sweep.gpus} GPUs")
        task = ray.remote(num_cpus=sweep.cpus, num_gpus=sweep.gpus, max_retries=RETRIES)(_work)
        run = os.urandom(8).hex()
        waiting = {task.remote(run, c.place, c.mechanism, c.values): c for c in cells}
        while waiting:
            (done,), _ = ray.wait(list(waiting))
            cell = waiting.pop(done)
            try:
                files, cause = ray.get(done)
                if files:
                    with folder.claim(out / cell.place, overwrite=True) as place:
                        place.receive(files)
            except (ray.exceptions.RayError, InputError, OSError) as error:
                cause = brief(error)
            yield cell, cause
    finally:
        ray.shutdown()


def _work(
    run: str, place: str, mechanism: str, values: Mapping[str, Any]
) -> tuple[dict[str, bytes], str | None]:
    """A retry that lands on the same node finds the journal, and resumes."""
    from memrig_harness.execution import run_cells

    scratch = cache_folder("cells") / f"{run}-{place.replace('/', '-')}"
    ((_, cause),) = run_cells([Cell("cell", mechanism, values)], scratch)
    files = folder.RunFolder(scratch / "cell").contents()
    shutil.rmtree(scratch, ignore_errors=True)
    return files, cause
