"""The `harness` command. torch is imported only by the commands that run a model."""

import json
import os
import shlex
import traceback
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import attrs
import typer
from typer import Argument, Option

from memrig import CheckError, InputError, MemrigError
from memrig.discovery import summary_of
from memrig.errors import brief
from memrig_harness.cli import comparing, display, listing, saved, scaffold
from memrig_harness.cli.progress import bars
from memrig_harness.run.config import file_options, plan
from memrig_harness.run.sweep import Cell, read_sweep, summarise
from memrig_harness.settings import RunConfig
from memrig_harness.store import folder
from memrig_harness.worlds import WorldLoader, load_world

app = typer.Typer(
    help="Measure memory mechanisms on a frozen language model.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]


def _flag(name: str, metavar: str) -> object:
    """An option that overrides the run setting of the same name."""
    field = attrs.fields_dict(RunConfig)[name]
    default = ",".join(field.default) if isinstance(field.default, tuple) else field.default
    shown = "" if default is None else f" Default: {default}"
    return Option(f"--{name}", metavar=metavar, help=f"{field.metadata['help']}.{shown}")


@app.command()
def run(
    mechanism: Annotated[list[str], Option(metavar="NAME", help="One, or several with commas.")],
    model: Annotated[str | None, _flag("model", "ID|DIR")] = None,
    world: Annotated[str | None, _flag("world", "NAME|FILE")] = None,
    limit: Annotated[int | None, _flag("limit", "N")] = None,
    panels: Annotated[list[str] | None, _flag("panels", "A,B")] = None,
    seed: Annotated[int | None, _flag("seed", "N")] = None,
    device: Annotated[str | None, _flag("device", "D")] = None,
    assignments: Assignments = None,
    config: Annotated[str | None, Option(metavar="FILE|PRESET", help="Settings in TOML.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: a new one in runs/.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in --out.")] = False,
    verbose: Annotated[bool, Option("--verbose", help="Print every figure too.")] = False,
) -> None:
    """Write a world's facts to a memory, and measure it."""
    flags = {"model": model, "world": world, "limit": limit, "seed": seed, "device": device}
    flags["panels"] = ",".join(panels) if panels else None
    names = [name.strip() for name in ",".join(mechanism).split(",")]
    jobs = plan(names, config, assignments or [], flags)
    loaded = WorldLoader()(jobs[0].config)  # a bad file is refused before the model loads
    if out is None and jobs[0].out is None:
        paths = [folder.unused(Path("runs", job.mechanism)) for job in jobs]
    else:
        out = _at_home(out or str(jobs[0].out))
        paths = [out / job.mechanism for job in jobs] if len(jobs) > 1 else [out]
    with ExitStack() as stack:
        folders = [stack.enter_context(folder.claim(path, overwrite=overwrite)) for path in paths]
        from memrig_harness.run.execution import run_jobs

        with bars() as observer:
            finished, failures = run_jobs(jobs, loaded, folders, observer)
    if finished:
        from memrig_harness.cli import screen

        if verbose:
            screen.show_everything(finished)
        screen.show_summary(finished)
    if failures:
        raise CheckError("; ".join(failures))


app.command()(comparing.compare)


@app.command()
def sweep(
    file: Annotated[Path, Argument(metavar="FILE.toml")],
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: runs/FILE.")] = None,
    address: Annotated[str | None, Option(metavar="HOST:PORT", help="A Ray cluster's.")] = None,
) -> None:
    """Run every cell of a sweep that is not finished."""
    plans, cells = read_sweep(file)
    out = _at_home(out or plans.out or f"runs/{file.stem}")
    failed: list[Cell] = []
    waiting, worlds = [], WorldLoader()

    def ended(cell: Cell, cause: str | None, word: str = "done") -> None:
        if cause:
            failed.append(cell)
        display.say(f"{'FAILED' if cause else word:<8}{cell.place}{f': {cause}' if cause else ''}")

    for cell in cells:
        try:
            if cell.finished(out, worlds):
                ended(cell, None, "skipped")
            else:
                waiting.append(cell)
        except InputError as error:
            ended(cell, str(error))
    if waiting and address:
        from memrig_harness.run import cluster

        for cell, cause in cluster.run_cells(waiting, out, plans, address):
            ended(cell, cause)
    elif waiting:
        from memrig_harness.run import execution

        with bars() as observer:
            for cell, cause in execution.run_cells(waiting, out, worlds, observer):
                ended(cell, cause)
    if plans.summaries and not summarise(cells, failed, out, file.parent / plans.summaries):
        display.say("The summaries are left as they were, since a failed cell's would be lost.")
    if failed:
        raise CheckError(f"{len(failed)} of {len(cells)} cells failed; the rest are in {out}")
    display.say(f"All {len(cells)} cells are in {out}. Compare one model's at a time.")


@app.command("list")
def list_(
    name: Annotated[str | None, Argument(metavar="[NAME]")] = None, as_json: AsJson = False
) -> None:
    """Show what is installed, or one mechanism's settings."""
    listed = listing.overview() if name is None else listing.details(name)
    if as_json:
        print(json.dumps(listed, indent=2))
    elif name is None:
        display.show_overview(listed)
    else:
        display.show_mechanism(listed)


@app.command()
def world(
    name: Annotated[str, Argument(metavar="NAME|FILE")],
    seed: Annotated[int, Option(metavar="N", min=0)] = RunConfig().seed,
    limit: Annotated[int | None, Option(metavar="N", min=1, help="The first N records.")] = None,
    assignments: saved.FileSettings = None,
    as_json: AsJson = False,
) -> None:
    """Show a world's facts, or what is read from a file, without loading a model."""
    loaded = load_world(name, seed, limit, **file_options(assignments or []))
    if as_json:
        print(json.dumps(listing.facts(loaded), indent=2))
    else:
        display.show_world(loaded)
    for note in loaded.notes:
        display.say(note, error=as_json)


@app.command()
def check(name: Annotated[str, Argument(metavar="NAME")], assignments: Assignments = None) -> None:
    """Hold a mechanism to the hook spec, on a tiny built-in model."""
    (job,) = plan([name], None, assignments or [], {})
    from memrig import conformance
    from memrig_harness.run.execution import quieten_libraries

    quieten_libraries()
    failed = []
    for check_name, function in conformance.CHECKS.items():
        try:
            conformance.check(check_name, name, job.settings)
            verdict, text = "ok", summary_of(function)
        except conformance.NotApplicableError as reason:
            verdict, text = "n/a", str(reason)
        except InputError:
            raise
        except MemrigError as error:
            verdict, text = "FAIL", str(error)
        except Exception as error:  # a fault in the plugin, which must not hide the other checks
            verdict, text = "FAIL", f"{type(error).__name__} in {_origin(error)}: {brief(error)}"
        if verdict == "FAIL":
            failed.append(check_name)
        display.say(f"{verdict:<5}{check_name:<16}{text}")
    if failed:
        raise CheckError(f"{name} fails: {', '.join(failed)}")


@app.command()
def new(
    name: Annotated[str, Argument(metavar="NAME")],
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: ./NAME.")] = None,
) -> None:
    """Write an installable plugin with a small working mechanism, and its tests."""
    scaffold.create(name, path := _at_home(out or name))
    where = shlex.quote(os.path.join(".", path))
    display.say(f"Wrote {path}. Next: pip install -e {where} && harness check {name}")


app.add_typer(saved.app)


def _at_home(path: str | Path) -> Path:
    """Shells leave the ~ of --out=~/runs alone. An unknown user's stays as it is."""
    return Path(os.path.expanduser(path))


def _origin(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{Path(*Path(frame.filename).parts[-2:])}:{frame.lineno}"


def main(arguments: Sequence[str]) -> int:
    """The exit status: 0 when done, 2 for bad input, 1 for a failed check."""
    try:
        return app(arguments or ["--help"], prog_name="harness", standalone_mode=False) or 0
    except (MemrigError, typer.TyperException, OSError) as error:
        message = getattr(error, "format_message", error.__str__)()
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
        display.say(f"harness: {' '.join(message.splitlines())}", error=True)
        return 2 if isinstance(error, InputError | typer.TyperException) else 1
