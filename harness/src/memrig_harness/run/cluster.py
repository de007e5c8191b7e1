"""A sweep's cells on a Ray cluster. Workers need memrig and the model, and no shared folder."""

import hashlib
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from memrig import InputError
from memrig.errors import brief
from memrig.storage.cache import KEY_DIGITS
from memrig_harness.run.observer import Observer
from memrig_harness.run.sweep import Cell, Sweep
from memrig_harness.store import folder
from memrig_harness.worlds import WorldLoader

RETRIES = 3
"""How often a cell is started again when its worker dies. Its own errors are not retried."""
CLEANING_SECONDS = 60


def run_cells(
    cells: Sequence[Cell], out: Path, sweep: Sweep, address: str
) -> Iterator[tuple[Cell, str | None]]:
    """Each cell as it ends, with the cause if it failed. Its files come back to `out`."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    try:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as OnNode
    except ImportError as error:
        raise InputError("--address needs Ray; install memrig with its `ray` extra") from error
    try:
        ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise InputError(f"cannot reach a Ray cluster at {address}: {brief(error)}") from error
    run, waiting = os.urandom(8).hex(), dict[Any, Cell]()
    try:
        needs = {"CPU": sweep.cpus, "GPU": sweep.gpus}
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if not any(all(node.get(kind, 0) >= n for kind, n in needs.items()) for node in nodes):
            raise InputError(f"no node of the cluster has {sweep.cpus} CPUs and {sweep.gpus} GPUs")
        task = ray.remote(num_cpus=sweep.cpus, num_gpus=sweep.gpus, max_retries=RETRIES)(_work)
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
        try:
            for pending in waiting:
                ray.cancel(pending, force=True)
            # A worker that died has left its cell's files, on whichever node that was.
            clean = ray.remote(num_cpus=0)(_clean)
            places = (OnNode(node["NodeID"], soft=False) for node in ray.nodes() if node["Alive"])
            cleaning = [clean.options(scheduling_strategy=node).remote(run) for node in places]
            ray.wait(cleaning, num_returns=len(cleaning), timeout=CLEANING_SECONDS)
        finally:
            ray.shutdown()


def _work(
    run: str, place: str, mechanism: str, values: Mapping[str, Any]
) -> tuple[dict[str, bytes], str | None]:
    """A retry that lands on the same node finds the journal, and resumes."""
    from memrig_harness.run.execution import run_cells

    scratch = _scratch(run) / hashlib.sha256(place.encode()).hexdigest()[:KEY_DIGITS]
    scratch.parent.mkdir(mode=0o700, exist_ok=True)
    ((_, cause),) = run_cells([Cell("cell", mechanism, values)], scratch, WorldLoader(), Observer())
    files = folder.contents(scratch / "cell")
    shutil.rmtree(scratch, ignore_errors=True)
    return files, cause


def _scratch(run: str) -> Path:
    """Not in the cache: it holds a user's text, and `harness forget` cannot reach a worker."""
    return Path(tempfile.gettempdir(), f"memrig-{run}")


def _clean(run: str) -> None:
    shutil.rmtree(_scratch(run), ignore_errors=True)
