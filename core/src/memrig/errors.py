"""The failures that memrig reports in one line."""

from collections.abc import Iterable


class MemrigError(Exception):
    """The base of memrig's errors, whose messages are enough to act on without a traceback.

    Example:
        >>> issubclass(InputError, MemrigError)
        True
    """


class InputError(MemrigError):
    """The caller asked for something that does not exist or cannot be done.

    Example:
        >>> Memory(host, "bm25").forget(["r1"])
        Traceback (most recent call last):
        memrig.errors.InputError: the memory holds no record 'r1'
    """


class TooLongError(InputError):
    """A question, with its reply, needs `excess` more tokens than the model takes."""

    def __init__(self, message: str, excess: int = 0) -> None:
        super().__init__(message)
        self.excess = excess


class MechanismError(MemrigError):
    """A mechanism broke the hook spec.

    Example:
        >>> Memory(host, Plugin)
        Traceback (most recent call last):
        memrig.errors.MechanismError: Plugin has no 'address' hook; define it under @hookimpl
    """


class CheckError(MemrigError):
    """A check failed, so what follows it cannot be trusted.

    Example:
        >>> raise CheckError("training diverged")
        Traceback (most recent call last):
        memrig.errors.CheckError: training diverged
    """


def unknown(kind: str, name: object, choices: Iterable[str]) -> InputError:
    return InputError(f"unknown {kind} {name!r}; choose from: {', '.join(choices) or '(none)'}")


def brief(error: BaseException) -> str:
    """The first line of a library's error."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
