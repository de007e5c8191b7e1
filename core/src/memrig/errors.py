"""The failures that memrig reports in one line."""

from collections.abc import Iterable


class MemrigError(Exception):
    """A failure whose message is enough to act on, without a traceback."""


class InputError(MemrigError):
    """The caller asked for something that does not exist or cannot be done."""


class TooLongError(InputError):
    """A question, with its reply, needs `excess` more tokens than the model takes."""

    def __init__(self, message: str, excess: int = 0) -> None:
        super().__init__(message)
        self.excess = excess


class MechanismError(MemrigError):
    """A mechanism broke the hook spec."""


class CheckError(MemrigError):
    """A check failed, so what follows it cannot be trusted."""


def unknown(kind: str, name: object, choices: Iterable[str]) -> InputError:
    return InputError(f"unknown {kind} {name!r}; choose from: {', '.join(choices) or '(none)'}")


def brief(error: BaseException) -> str:
    """The first line of a library's error."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
