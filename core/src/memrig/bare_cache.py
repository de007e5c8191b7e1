"""The bare model's replies, kept on disk: they depend on no mechanism."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress

import attrs
import torch
import transformers

import memrig.chat
import memrig.engine
from memrig.chat import Chat
from memrig.engine.decoding import Reply
from memrig.files import cache_folder, source_digest, write_atomically
from memrig.host import Host
from memrig.records import Example
from memrig.saving import hash_tensors


def bare_replies(
    host: Host, questions: Sequence[str], max_new_tokens: int, chat: Chat | None = None
) -> list[Reply]:
    """What the model says alone. `chat` is another mode of the host's format."""
    runner = attrs.evolve(host.bare(), chat=chat or host.chat)
    # A reply's low bits depend on its whole batch, so a list of questions is one entry.
    key = [
        host.fingerprint,
        host.model.config.to_json_string(),
        host.model.config._attn_implementation,
        host.chat.fingerprint,
        [runner.chat.prompt(question) for question in questions],
        [sorted(host.chat.stops), max_new_tokens, runner.batch_size],
        [runner.path.name, runner.path.kernel, str(host.device), torch.get_num_threads()],
        [torch.__version__, transformers.__version__],
        [source_digest(memrig.engine), source_digest(memrig.chat)],
        # Processors and kernels round differently, in more ways than could be listed here. This
        # also keeps a model that a faulty mechanism has changed from spoiling what is kept.
        hash_tensors({"logits": runner.logits([Example("Which?", "This.")])[0]}),
    ]
    path = cache_folder("bare") / _checksum(json.dumps(key).encode()).decode()
    with suppress(OSError):
        checksum, _, contents = path.read_bytes().partition(b"\n")
        if checksum == _checksum(contents):
            return [Reply(**r | {"tokens": tuple(r["tokens"])}) for r in json.loads(contents)]
    replies = runner.generate(questions, max_new_tokens)
    contents = json.dumps([_fields(reply) for reply in replies]).encode()
    with suppress(OSError):  # a cache that cannot be written only costs time
        write_atomically(path, _checksum(contents) + b"\n" + contents)
    return replies


def _checksum(contents: bytes) -> bytes:
    return hashlib.sha256(contents).hexdigest().encode()


def _fields(reply: Reply) -> dict[str, object]:
    return attrs.asdict(reply, filter=attrs.filters.exclude("accesses"))
