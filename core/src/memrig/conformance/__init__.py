"""Named invariants that every mechanism must keep, checked on a tiny model with no download.

In a plugin's tests:

    from memrig.conformance import as_pytest

    test_conformance = as_pytest("my_mechanism")
"""

from collections.abc import Callable, Mapping
from typing import Any

from memrig.conformance.checks import CHECKS, ISOLATION, READING, NotApplicableError
from memrig.conformance.tiny import RECORDS, tiny_host
from memrig.conformance.trial import Trial
from memrig.errors import unknown
from memrig.plugin import Plugin

__all__ = [
    "CHECKS",
    "ISOLATION",
    "READING",
    "NotApplicableError",
    "Trial",
    "as_pytest",
    "check",
    "tiny_host",
]


def check(
    name: str, mechanism: str | type[Plugin], settings: Mapping[str, Any] | None = None
) -> None:
    """Run one check on a tiny model.

    Args:
        name: A key of `CHECKS`.
        mechanism: An installed mechanism's name, or a `Plugin` subclass.
        settings: Overrides of the mechanism's settings.

    Raises:
        MemrigError: The check failed. The message says what to fix.
        NotApplicableError: The mechanism lacks the ability that the check is about.
    """
    if name not in CHECKS:
        raise unknown("check", name, CHECKS)
    # A fresh model for each check, since a broken mechanism may leave its model changed.
    CHECKS[name](Trial(tiny_host(), mechanism, settings or {}, RECORDS, epochs=2))


def as_pytest(
    mechanism: str | type[Plugin], settings: Mapping[str, Any] | None = None
) -> Callable[[str], None]:
    """A pytest function with one case for each check. Checks that do not apply are skipped.

    Args:
        mechanism: An installed mechanism's name, or a `Plugin` subclass.
        settings: Overrides of the mechanism's settings.
    """
    import pytest

    @pytest.mark.parametrize("name", CHECKS)
    def test(name: str) -> None:
        try:
            check(name, mechanism, settings)
        except NotApplicableError as reason:
            pytest.skip(str(reason))

    return test
