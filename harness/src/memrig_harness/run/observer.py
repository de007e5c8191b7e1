"""How a run says what it is doing. The command shows it; this base class ignores it."""

from memrig import Epoch


class Observer:
    label = ""
    """The run that the stages belong to."""

    def waiting(self, name: str) -> None:
        """Work that may still end in a one-line refusal, so it should leave no line behind."""

    def note(self, text: str) -> None:
        """Something that the user should know, such as how their file was read."""

    def stage(self, name: str) -> None:
        pass

    def epoch(self, epoch: Epoch) -> None:
        pass

    def progress(self, done: int, total: int) -> None:
        pass
