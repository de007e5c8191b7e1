"""Carrying out jobs in this process: those of one command, or a sweep's cells."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs
import huggingface_hub.utils
import transformers

from memrig import CheckError, Host, MemrigError, load_host
from memrig.errors import brief
from memrig_harness import display, folder
from memrig_harness.config import Job, RunConfig
from memrig_harness.models import source_of
from memrig_harness.results import Results
from memrig_harness.run import Run
from memrig_harness.sweep import Cell


def quieten_libraries() -> None:
    """What matters in their messages is raised as an error of ours."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    huggingface_hub.utils.logging.set_verbosity_error()


def host_for(config: RunConfig, bars: display.Bars) -> Host:
    quieten_libraries()
    bars.waiting(f"loading {config.model}")
    return load_host(
        source_of(config.model, bars.epoch),
        revision=config.revision,
        device=config.device,
        dtype=config.dtype,
        attention=config.attention,
        tuned=config.tuned,
        batch_size=config.eval_batch_size,
    )


def run_jobs(
    jobs: Sequence[Job], folders: Sequence[folder.RunFolder]
) -> tuple[dict[Path, Results], list[str]]:
    """On one host. The finished runs, and what went wrong."""
    finished: dict[Path, Results] = {}
    with display.bars() as bars:
        host = host_for(jobs[0].config, bars)
        for each, place in zip([Run(host, job, bars) for job in jobs], folders, strict=True):
            bars.label = name = each.job.mechanism
            try:
                finished[place.path] = each.execute(place)
            except CheckError as error:
                # A mechanism that failed a check may have left the model changed.
                skipped = [job.mechanism for job in jobs[len(finished) + 1 :]]
                return finished, [f"{name}: {error}", *(f"{n} was not run" for n in skipped)]
    return finished, []


def run_cells(cells: Sequence[Cell], out: Path) -> Iterator[tuple[Cell, str | None]]:
    """Each cell as it ends, with the cause if it failed."""
    held: tuple[RunConfig, Host] | None = None
    with display.bars() as bars:
        for cell in cells:
            bars.label, job = cell.place, cell.job()
            loading, cause = attrs.evolve(job.config, seed=0), None
            try:
                with folder.claim(out / cell.place, overwrite=True) as place:
                    if not cell.finished(out):  # another sweep may have got there first
                        if held is None or held[0] != loading:
                            held = None  # so that two models are never in memory together
                            held = loading, host_for(job.config, bars)
                        Run(held[1], job, bars).execute(place, place.path / folder.JOURNAL)
                    shutil.rmtree(place.path / folder.JOURNAL, ignore_errors=True)
            except (
                Exception
            ) as error:  # a plugin can raise anything, and may have changed the model
                held, cause = None, described(error)
            yield cell, cause


def described(error: BaseException) -> str:
    ours = isinstance(error, MemrigError)
    return str(error) if ours else f"{type(error).__name__}: {brief(error)}"
