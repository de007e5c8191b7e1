"""Carrying out jobs in this process: those of one command, or a sweep's cells."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs
import huggingface_hub.utils
import transformers

from memrig import CheckError, Host, MemrigError, load_host
from memrig.errors import brief
from memrig.panels import World
from memrig_harness.run.config import Job
from memrig_harness.run.models import source_of
from memrig_harness.run.observer import Observer
from memrig_harness.run.single import Run
from memrig_harness.run.sweep import Cell
from memrig_harness.settings import RunConfig
from memrig_harness.store import folder
from memrig_harness.worlds import WorldLoader


def quieten_libraries() -> None:
    """What matters in their messages is raised as an error of ours."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    huggingface_hub.utils.logging.set_verbosity_error()


def host_for(config: RunConfig, observer: Observer) -> Host:
    quieten_libraries()
    observer.waiting(f"loading {config.model}")
    return load_host(
        source_of(config.model, observer.epoch),
        revision=config.revision,
        device=config.device,
        dtype=config.dtype,
        attention=config.attention,
        tuned=config.tuned,
        batch_size=config.eval_batch_size,
        bfloat16_training=config.bfloat16_training,
        format=config.format,
    )


def run_jobs(
    jobs: Sequence[Job], world: World, folders: Sequence[folder.RunFolder], observer: Observer
) -> tuple[dict[Path, folder.FinishedRun], list[str]]:
    """On one host. The finished runs, and what went wrong."""
    finished: dict[Path, folder.FinishedRun] = {}
    host = host_for(jobs[0].config, observer)
    runs = [Run(host, job, world, observer) for job in jobs]
    for note in world.notes:
        observer.note(note)
    for run, place in zip(runs, folders, strict=True):
        observer.label = name = run.job.mechanism
        try:
            finished[place.path] = run.execute(place)
        except CheckError as error:
            # A mechanism that failed a check may have left the model changed.
            skipped = [job.mechanism for job in jobs[len(finished) + 1 :]]
            return finished, [f"{name}: {error}", *(f"{n} was not run" for n in skipped)]
    return finished, []


def run_cells(
    cells: Sequence[Cell], out: Path, worlds: WorldLoader, observer: Observer
) -> Iterator[tuple[Cell, str | None]]:
    """Each cell as it ends, with the cause if it failed."""
    loaded: tuple[RunConfig, Host] | None = None
    for cell in cells:
        observer.label, job = cell.place, cell.job()
        loading, cause = attrs.evolve(job.config, seed=0, write_size=None), None
        try:
            with folder.claim(out / cell.place, overwrite=True) as place:
                if not cell.finished(out, worlds):  # another sweep may have got there first
                    if loaded is None or loaded[0] != loading:
                        loaded = None  # so that two models are never in memory together
                        loaded = loading, host_for(job.config, observer)
                    run = Run(loaded[1], job, worlds(job.config), observer)
                    run.execute(place, place.path / folder.JOURNAL)
                shutil.rmtree(place.path / folder.JOURNAL, ignore_errors=True)
        except Exception as error:  # a plugin can raise anything, and may have changed the model
            loaded, cause = None, described(error)
        yield cell, cause


def described(error: BaseException) -> str:
    ours = isinstance(error, MemrigError)
    return str(error) if ours else f"{type(error).__name__}: {brief(error)}"
