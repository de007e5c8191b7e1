"""The commands that work on a run's saved memory: ask, write and forget."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import attrs
import typer
from typer import Argument, Option

from memrig import InputError
from memrig.readers import Row
from memrig.spec.settings import build_settings
from memrig_harness.cli import display
from memrig_harness.cli.progress import bars
from memrig_harness.measure.accesses import merge_steps, summary
from memrig_harness.readers.files import FileOptions, read_file
from memrig_harness.run.config import REPLY_TOKENS, file_options
from memrig_harness.run.heap import seldom_collected
from memrig_harness.settings import RunConfig
from memrig_harness.store import folder
from memrig_harness.store.results import read_results
from memrig_harness.worlds.from_file import key_notes

if TYPE_CHECKING:
    from memrig_harness.run.saved import SavedRun

MOST_NAMED = 100
"""Corrections that are listed. All are counted."""

app = typer.Typer()
FileSettings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="How the file is read, such as columns. Repeatable."),
]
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
        reply = run.ask(question, tokens or run.results.config.max_new_tokens or REPLY_TOKENS)
        statements = {record.id: record.text for record in run.memory.written}
    accesses = merge_steps([summary(access) for access in reply.accesses if access.step >= 0])
    for access in accesses:
        access["reading"] = [statements.get(id, "") for id in access.get("records", ())]
    if as_json:
        answer = {"reply": reply.text, "truncated": reply.truncated, "input": reply.prompt}
        print(json.dumps(answer | {"accesses": accesses}, indent=2))
    else:
        display.show_answer(reply, accesses)


@app.command()
def write(
    path: Folder,
    file: Annotated[Path, Argument(metavar="FILE", help="Facts, as --world takes them.")],
    assignments: FileSettings = None,
    model: Model = None,
    device: Device = "auto",
) -> None:
    """Add records to a run's saved memory. One for a key that it holds is a correction."""
    options = FileOptions(**file_options(assignments or []))
    contents = read_file(Path(os.path.expanduser(file)), options)
    with _opened(path, model, device, changing=True) as run:
        written = run.write(contents)
    for note in (*contents.notes, *key_notes(written)):
        display.say(note)
    for id, records in islice(written.superseded.items(), MOST_NAMED):
        for old in records:
            display.say(f"{id} supersedes {old.id}: {old.text}")
    new = written.records
    ids = new[0].id + (f" to {new[-1].id}" if len(new) > 1 else "")
    display.say(
        f"Wrote {ids}. Records: {len(new):,}, of which corrections: {len(written.superseded):,}."
    )


@app.command()
def forget(
    path: Folder,
    records: Annotated[
        list[str] | None, Argument(metavar="[RECORD]...", help="Ids, or whole statements.")
    ] = None,
    subject: Annotated[
        str | None, Option(metavar="NAME", help="Every record with this subject or value.")
    ] = None,
    model: Model = None,
    device: Device = "auto",
) -> None:
    """Delete records from a run's saved memory and files, and print the certificate."""
    if not records and subject is None:
        raise InputError(f"name a record, or give --subject; {path / folder.RECORDS} lists them")
    with _opened(path, model, device, changing=True) as run:
        certificate = run.forget(records or (), subject)
    print(json.dumps(certificate, indent=2))
    warnings = {"same_key": "still answers for that key", "still_named": "still names the subject"}
    for field, warning in warnings.items():
        for record in certificate[field]:
            display.say(f"{record['id']} {warning}: {record['text']}", error=True)


@contextmanager
def _opened(path: Path, model: str | None, device: str, *, changing: bool) -> Iterator["SavedRun"]:
    folder.tidy(path := Path(os.path.expanduser(path)))
    if not (path / folder.RESULTS).is_file():
        raise InputError(f"{path} holds no finished run; give the folder that has results.json")
    with folder.locked(path) if changing else nullcontext(), seldom_collected():
        results = read_results(path / folder.RESULTS)
        if not (path / folder.MEMORY).is_file():
            raise InputError(f"{path} holds no saved memory")
        values = {name: getattr(results.config, name) for name in attrs.fields_dict(RunConfig)}
        values |= {"device": device, "revision": results.environment.model_revision}
        if values["bfloat16_training"]:  # this machine may not have it
            values["bfloat16_training"] = None
        if os.path.isdir(recorded := results.environment.model_folder or ""):
            values["model"] = recorded
        values |= {"model": model, "revision": None} if model else {}
        config = build_settings(RunConfig, values, "run setting")
        from memrig import Memory
        from memrig_harness.run.execution import host_for
        from memrig_harness.run.saved import SavedRun

        with bars() as observer:
            host = host_for(config, observer)
        with Memory.load(host, path / folder.MEMORY) as memory:
            yield SavedRun(path, results, memory)
