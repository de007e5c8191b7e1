"""Which files a model's name stands for, found without loading it."""

import hashlib
import os
from functools import cache
from pathlib import Path

_SUFFIXES = (".safetensors", ".json", ".jinja", ".model", ".txt")


def folder_of(model: str) -> Path | None:
    """As an absolute path. None for a model from the hub."""
    return Path(model).absolute() if os.path.isdir(model) else None


def files_digest(model: str, revision: str | None) -> str | None:
    """Of a folder's weights, configuration and tokenizer, or the commit of a downloaded model."""
    if folder := folder_of(model):
        files = sorted(file for file in folder.iterdir() if file.suffix in _SUFFIXES)
        stats = ((file, file.stat()) for file in files if file.is_file())
        digests = (f"{f.name} {_digest(f, s.st_size, s.st_ctime_ns)}" for f, s in stats)
        return hashlib.sha256("".join(digests).encode(errors="replace")).hexdigest()
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(model, "config.json", revision=revision)
    except ValueError:  # no hub id
        return None
    return Path(config).parent.name if isinstance(config, str) else None


@cache
def _digest(file: Path, *version: int) -> str:
    with file.open("rb") as contents:
        return hashlib.file_digest(contents, "sha256").hexdigest()
