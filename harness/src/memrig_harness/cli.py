"""The `harness` command. torch is imported only by the commands that run a model."""

import json
import traceback
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import attrs
import typer
from typer import Argument, Option

from memrig import CheckError, InputError, MemrigError
from memrig.errors import brief
from memrig_harness import display, folder, listing
from memrig_harness.config import Job, RunConfig, plan
from memrig_harness.worlds import load_world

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
    world: Annotated[str | None, _flag("world", "NAME")] = None,
    limit: Annotated[int | None, _flag("limit", "N")] = None,
    panels: Annotated[list[str] | None, _flag("panels", "A,B")] = None,
    seed: Annotated[int | None, _flag("seed", "N")] = None,
    device: Annotated[str | None, _flag("device", "D")] = None,
    assignments: Assignments = None,
    config: Annotated[str | None, Option(metavar="FILE|PRESET", help="Settings in TOML.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Default: a new one in runs/.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in --out.")] = False,
) -> None:
    """Write a world's facts to a memory, and measure it."""
    flags = {"model": model, "world": world, "limit": limit, "seed": seed, "device": device}
    flags["panels"] = ",".join(panels) if panels else None
    names = [name.strip() for name in ",".join(mechanism).split(",")]
    jobs = plan(names, config, assignments or [], flags)
    if out is None:
        paths = [folder.unused(Path("runs", job.mechanism)) for job in jobs]
    else:
        out = out.expanduser()  # shells leave the ~ of --out=~/runs alone
        paths = [out / job.mechanism for job in jobs] if len(jobs) > 1 else [out]
    with ExitStack() as stack:
        folders = [stack.enter_context(folder.claim(path, overwrite=overwrite)) for path in paths]
        _execute(jobs, folders)


def _execute(jobs: Sequence[Job], folders: Sequence[folder.RunFolder]) -> None:
    from memrig import load_host
    from memrig_harness.models import source_of
    from memrig_harness.run import Run

    _quieten_libraries()
    config, finished, failures = jobs[0].config, {}, []
    with display.bars() as bars:
        bars.waiting(f"loading {config.model}")
        host = load_host(
            source_of(config.model, bars.epoch),
            revision=config.revision,
            device=config.device,
            dtype=config.dtype,
            tuned=config.tuned,
            batch_size=config.eval_batch_size,
        )
        for each, place in zip([Run(host, job, bars) for job in jobs], folders, strict=True):
            bars.label = name = each.job.mechanism
            try:
                finished[place.path] = each.execute(place)
            except CheckError as error:
                # A mechanism that failed a check may have left the model changed.
                skipped = [job.mechanism for job in jobs[len(finished) + 1 :]]
                failures = [f"{name}: {error}", *(f"{other} was not run" for other in skipped)]
                break
    if finished:
        display.show_results(finished)
    if failures:
        raise CheckError("; ".join(failures))


@app.command("list")
def list_(
    name: Annotated[str | None, Argument(metavar="[NAME]")] = None, as_json: AsJson = False
) -> None:
    """Show what is installed, or one mechanism's settings."""
    found = listing.overview() if name is None else listing.details(name)
    if as_json:
        print(json.dumps(found, indent=2))
    elif name is None:
        display.show_overview(found)
    else:
        display.show_mechanism(found)


@app.command()
def world(
    name: Annotated[str, Argument(metavar="NAME")],
    seed: Annotated[int, Option(metavar="N", min=0)] = RunConfig().seed,
    as_json: AsJson = False,
) -> None:
    """Show a world's facts, without loading a model."""
    loaded = load_world(name, seed)
    if as_json:
        facts = [
            {"id": record.id, "statement": record.text}
            | (attrs.asdict(record.triple) if record.triple else {})
            for record in loaded.records
        ]
        print(json.dumps(facts, indent=2))
        return
    display.show_table(["record", "statement"], [[each.id, each.text] for each in loaded.records])
    display.say("Probes: " + ", ".join(f"{len(v)} {k}" for k, v in loaded.probes.items()))


@app.command()
def check(name: Annotated[str, Argument(metavar="NAME")], assignments: Assignments = None) -> None:
    """Hold a mechanism to the hook spec, on a tiny built-in model."""
    (job,) = plan([name], None, assignments or [], {})
    from memrig import conformance

    _quieten_libraries()
    failed = []
    for each, function in conformance.CHECKS.items():
        try:
            conformance.check(each, name, job.settings)
            verdict, text = "ok", display.summary_of(function)
        except conformance.NotApplicableError as reason:
            verdict, text = "n/a", str(reason)
        except InputError:
            raise
        except MemrigError as error:
            verdict, text = "FAIL", str(error)
        except Exception as error:  # a fault in the plugin, which must not hide the other checks
            verdict, text = "FAIL", f"{type(error).__name__} in {_origin(error)}: {brief(error)}"
        failed += [each] * (verdict == "FAIL")
        display.say(f"{verdict:<5}{each:<16}{text}")
    if failed:
        raise CheckError(f"{name} fails: {', '.join(failed)}")


def _origin(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{Path(frame.filename).name}:{frame.lineno}"


def _quieten_libraries() -> None:
    """What matters in their messages is raised as an error of ours."""
    import huggingface_hub.utils
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    huggingface_hub.utils.logging.set_verbosity_error()


def main(arguments: Sequence[str]) -> int:
    """The exit status: 0 when done, 2 for bad input, 1 for a failed check or gate."""
    try:
        return app(arguments or ["--help"], prog_name="harness", standalone_mode=False) or 0
    except (MemrigError, typer.TyperException, OSError) as error:
        message = getattr(error, "format_message", error.__str__)()
        display.say(f"harness: {' '.join(message.splitlines())}", error=True)
        return 2 if isinstance(error, InputError | typer.TyperException) else 1
