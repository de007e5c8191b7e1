"""The commands that work on a run's saved memory: ask, write and forget."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import attrs
import typer
from typer import Argument, Option

from memrig import InputError
from memrig.readers import Row
from memrig.settings import build_settings
from memrig_harness import display, folder
from memrig_harness.accesses import runs_of, summary
from memrig_harness.config import RunConfig, reader_in
from memrig_harness.readers.files import read_file
from memrig_harness.results import read_results

if TYPE_CHECKING:
    from memrig_harness.saved import SavedRun

app = typer.Typer()
Folder = Annotated[Path, Argument(metavar="DIR", help="A run's folder.")]
Model = Annotated[str | None, Option(metavar="ID|DIR", help="Where the run's model is now.")]
Device = Annotated[str, Option(metavar="D", help="auto, cpu, cuda or cuda:N.")]


@app.command()
def ask(
    path: Folder,
    question: Annotated[str, Argument(metavar='"QUESTION"')],
    model: Model = None,
    device: Device = "auto",
    tokens: Annotated[
        int | None, Option(metavar="N", min=1, help="Default: the run's cap.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
) -> None:
    """Answer from a run's saved memory, and show what was read."""
    question = Row({"question": question}).text("question")
    with _opened(path, model, device, changing=False) as run:
        reply = run.ask(question, tokens or run.results.config["max_new_tokens"])
        records = run.records()
        statements = {id: record.text for id, record in records.items() if record}
        for id in run.pending(records):
            display.say(f"The deletion of {id} was cut short; run it again.", error=True)
    accesses = runs_of([summary(each) for each in reply.accesses if each.step >= 0])
    for each in accesses:
        each["reading"] = [statements.get(id, "") for id in each.get("records", ())]
    if as_json:
        answer = {"reply": reply.text, "truncated": reply.truncated, "input": reply.prompt}
        print(json.dumps(answer | {"accesses": accesses}, indent=2))
    else:
        display.show_answer(reply, accesses)


@app.command()
def write(
    path: Folder,
    file: Annotated[Path, Argument(metavar="FILE", help="Facts, as --world takes them.")],
    assignments: Annotated[list[str] | None, Option("--set", metavar="reader=NAME")] = None,
    model: Model = None,
    device: Device = "auto",
) -> None:
    """Add records to a run's saved memory. One for a key that it holds is a correction."""
    contents = read_file(Path(os.path.expanduser(file)), reader_in(assignments or []))
    with _opened(path, model, device, changing=True) as run:
        new, updates = run.write(contents.facts)
    for note in contents.notes:
        display.say(note)
    ids = new[0].id + f" to {new[-1].id}" * (len(new) > 1)
    display.say(f"Wrote {ids}. Records: {len(new):,}, of which corrections: {updates:,}.")


@app.command()
def forget(
    path: Folder,
    record: Annotated[str, Argument(metavar="RECORD", help="Its id, or its whole statement.")],
    model: Model = None,
    device: Device = "auto",
) -> None:
    """Delete a record from a run's saved memory and files, and print the certificate."""
    with _opened(path, model, device, changing=True) as run:
        print(json.dumps(run.forget(record), indent=2))


@contextmanager
def _opened(path: Path, model: str | None, device: str, *, changing: bool) -> Iterator["SavedRun"]:
    path = Path(os.path.expanduser(path))
    if not (path / folder.RESULTS).is_file():
        raise InputError(f"{path} holds no finished run; give the folder that has results.json")
    with folder.locked(path) if changing else nullcontext():
        results = read_results(path / folder.RESULTS)
        if not (path / folder.MEMORY).is_file():
            raise InputError(f"{path} holds no saved memory")
        values = {n: results.config[n] for n in attrs.fields_dict(RunConfig) if n in results.config}
        values |= {"device": device, "revision": results.environment.get("model_revision")}
        values |= {"model": model, "revision": None} if model else {}
        config = build_settings(RunConfig, values, "run setting")
        from memrig import Memory
        from memrig_harness.execution import host_for
        from memrig_harness.saved import SavedRun

        with display.bars() as bars:
            host = host_for(config, bars)
        with Memory.load(host, path / folder.MEMORY) as memory:
            yield SavedRun(path, results, config, memory)
