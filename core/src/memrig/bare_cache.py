"""The bare model's replies, kept on disk: they depend on no mechanism."""

import hashlib
import json
import os
import platform
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import attrs
import platformdirs
import torch
import transformers

from memrig.engine.decoding import Reply
from memrig.files import write_atomically
from memrig.host import Host
from memrig.sites import Site


def bare_replies(
    host: Host, questions: Sequence[str], max_new_tokens: int, sites: Sequence[Site] = ()
) -> list[Reply]:
    """What the model says alone, on the path that a memory with these sites takes.

    Call it while no memory is attached: one that broke the spec could spoil what is kept.
    """
    runner = host.bare(host.path_for(sites))
    # A reply's low bits depend on its whole batch, so a list of questions is one entry.
    key = [
        host.fingerprint,
        host.model.config.to_json_string(),
        host.model.config._attn_implementation,
        host.chat.fingerprint,
        [host.chat.prompt(question) for question in questions],
        [sorted(host.chat.stops), max_new_tokens, runner.batch_size],
        [runner.path.name, runner.path.kernel, str(host.device), torch.get_num_threads()],
        [torch.get_float32_matmul_precision(), torch.backends.cpu.get_cpu_capability()],
        [platform.node(), torch.__version__, transformers.__version__, _source()],
        torch.cuda.get_device_name(host.device) if host.device.type == "cuda" else None,
    ]
    root = Path(os.environ.get("MEMRIG_CACHE") or platformdirs.user_cache_dir("memrig"))
    path = root / "bare" / f"{hashlib.sha256(json.dumps(key).encode()).hexdigest()}.json"
    with suppress(OSError, ValueError, TypeError, KeyError):
        kept = json.loads(path.read_bytes())
        if len(kept) == len(questions):
            return [Reply(**fields | {"tokens": tuple(fields["tokens"])}) for fields in kept]
    replies = runner.generate(questions, max_new_tokens)
    with suppress(OSError):  # a cache that cannot be written only costs time
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, json.dumps([_fields(reply) for reply in replies]).encode())
    return replies


def _fields(reply: Reply) -> dict[str, object]:
    return attrs.asdict(reply, filter=attrs.filters.exclude("accesses"))


@cache
def _source() -> str:
    """A digest of core itself. A version number does not change when a checkout is edited."""
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
