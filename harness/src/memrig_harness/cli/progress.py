"""Progress bars, on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from memrig import Epoch
from memrig_harness.cli.display import say
from memrig_harness.run.observer import Observer


class Bars(Observer):
    """A bar for each stage. Where standard error is no terminal, a line for each."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def waiting(self, name: str) -> None:
        for task in self._progress.tasks:
            self._progress.update(task.id, total=1, completed=1)
        self._name = name
        self._task = self._progress.add_task(name, total=None)

    def note(self, text: str) -> None:
        say(text, error=True)

    def stage(self, name: str) -> None:
        self.waiting(f"{self.label}: {name}")
        self._log(self._name)

    def epoch(self, epoch: Epoch) -> None:
        if epoch.loss is not None:
            line = f"{self._name}, epoch {epoch.number}/{epoch.of}, loss {epoch.loss:.3f}"
            self._progress.update(
                self._task, total=epoch.of, completed=epoch.number, description=line
            )
            self._log(line)

    def progress(self, done: int, total: int) -> None:
        self._progress.update(self._task, total=total, completed=done)
        if done % 10 == 0:
            self._log(f"{self._name}, {done}/{total}")

    def _log(self, line: str) -> None:
        if self._progress.disable:
            say(line, error=True)


@contextmanager
def bars() -> Iterator[Bars]:
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(
        *columns,
        console=console,
        transient=True,
        disable=not console.is_terminal,
        refresh_per_second=2,
    ) as progress:
        yield Bars(progress)
