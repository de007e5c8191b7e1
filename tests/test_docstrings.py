"""Every exported class and function documents its arguments and has an example that runs."""

import doctest
import enum
import inspect
import re

import pytest
import torch

import memrig

EXPORTS = {name: getattr(memrig, name) for name in memrig.__all__}
PUBLIC = [
    name for name, value in EXPORTS.items() if inspect.isclass(value) or inspect.isfunction(value)
]
METHODS = {
    "Attached": ["write", "ask", "lookup", "forget", "save"],
    "Memory": ["write", "generate", "forget", "amend", "save", "load"],
    "Shared": ["get", "trainer", "runner", "samples", "statistics"],
    "Host": ["activations"],
    "Trainer": ["fit", "fit_vectors", "above", "activations"],
}


def section(documented, title):
    """The indented text under a heading of the object's own docstring, not an inherited one."""
    docstring = inspect.cleandoc(documented.__doc__ or "")
    match = re.search(rf"^{title}:\n((?:    .*\n|\n)*)", docstring + "\n", re.MULTILINE)
    return match[1] if match else ""


def parameters(documented):
    if inspect.isclass(documented):
        if issubclass(documented, enum.Enum) or not inspect.isfunction(documented.__init__):
            return set()
        documented = documented.__init__
        if documented.__module__ == "typing":  # a protocol's placeholder
            return set()
    return set(inspect.signature(documented).parameters) - {"self", "cls"}


@pytest.mark.parametrize(
    "path", PUBLIC + [f"{name}.{method}" for name in METHODS for method in METHODS[name]]
)
def test_every_argument_is_documented(path):
    name, _, method = path.partition(".")
    documented = getattr(EXPORTS[name], method) if method else EXPORTS[name]
    named = re.findall(r"^    \**(\w+):", section(documented, "Args"), re.MULTILINE)
    assert parameters(documented) <= set(named)


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name, host):
    scope = {"memrig": memrig, "torch": torch, "host": host, "model": host.model}
    scope |= EXPORTS | {"tokenizer": host.chat.tokenizer}
    example = doctest.DocTestParser().get_doctest(
        section(EXPORTS[name], "Example"), scope, name, filename=None, lineno=0
    )
    assert example.examples, f"{name} has no example"
    report = []
    outcome = doctest.DocTestRunner(verbose=False).run(example, out=report.append)
    assert not outcome.failed, "".join(report)
