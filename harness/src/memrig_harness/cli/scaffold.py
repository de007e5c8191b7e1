"""`harness new`: a plugin that installs, passes the checks and runs, to start from."""

import re
from pathlib import Path

import jinja2

from memrig import InputError
from memrig.discovery import MECHANISMS, providers

_NAME = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")
_LONGEST = 40
_FILES = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "mechanism.py": "src/{package}/__init__.py",
    "tests.py": "tests/test_{name}.py",
}


def create(name: str, folder: Path) -> None:
    if not _NAME.fullmatch(name) or len(name) > _LONGEST:
        raise InputError(
            f"{name!r} cannot name a mechanism; use up to {_LONGEST} lower-case letters, digits "
            "and single underscores, such as my_memory"
        )
    # Its package would be memrig_NAME, and pip would put it over one of memrig's own.
    if name in providers(MECHANISMS) or name in ("core", "harness", "baselines"):
        raise InputError(f"the name {name!r} is taken; choose another")
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} already exists; choose another name or --out")
    title = name.title().replace("_", "")
    values = {"name": name, "package": f"memrig_{name}"}
    values["cls"] = title if title.endswith("Memory") else f"{title}Memory"
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("memrig_harness.cli", "template"),
        undefined=jinja2.StrictUndefined,
        keep_trailing_newline=True,
    )
    try:
        for source, target in _FILES.items():
            path = folder / target.format_map(values)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(templates.get_template(f"{source}.jinja").render(values), "utf-8")
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from error
