"""The bare model's replies, kept on disk: they depend on no mechanism.

The questions are not kept. A reply's tokens may still echo one, so forgetting clears this cache.
"""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress

import attrs
import torch
import transformers

import memrig.chat
import memrig.engine
import memrig.template
from memrig.chat import Chat
from memrig.engine.decoding import Decoded, Reply
from memrig.files import cache_folder, private_cache, source_digest, write_atomically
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
        [sorted(runner.chat.stops), max_new_tokens, runner.batch_size],
        [runner.path.name, runner.path.kernel, str(host.device), torch.get_num_threads()],
        [torch.__version__, transformers.__version__],
        [source_digest(each) for each in (memrig.engine, memrig.chat, memrig.template)],
        # Processors and kernels round differently, in more ways than could be listed here. This
        # also keeps a model that a faulty mechanism has changed from spoiling what is kept.
        hash_tensors({"logits": runner.logits([Example("Which?", "This.")])[0]}),
    ]
    name = _checksum(json.dumps(key).encode()).decode()
    with suppress(OSError):
        checksum, _, contents = (cache_folder("bare") / name).read_bytes().partition(b"\n")
        if checksum == _checksum(contents):
            kept = zip(runner.rows(questions), json.loads(contents), strict=True)
            return [runner.reply(row, Decoded(*each), runner.chat.stop_texts) for row, each in kept]
    replies = runner.generate(questions, max_new_tokens)
    contents = json.dumps(
        [Decoded([*r.tokens], r.margin, not r.truncated) for r in replies]
    ).encode()
    with suppress(OSError):  # a cache that cannot be written only costs time
        write_atomically(private_cache("bare") / name, _checksum(contents) + b"\n" + contents)
    return replies


def _checksum(contents: bytes) -> bytes:
    return hashlib.sha256(contents).hexdigest().encode()
