"""A disk cache of the bare model's replies, which depend on no mechanism.

Questions are not stored, but a reply may repeat one, so forgetting clears this cache.
"""

import json
from collections.abc import Sequence

import attrs
import torch
import transformers

from memrig.engine.chat import Chat
from memrig.engine.decoding import Decoded, Reply
from memrig.engine.host import Host
from memrig.engine.runner import Known, Runner
from memrig.spec.records import Example
from memrig.storage.cache import Cache, source_digest
from memrig.storage.memory_file import hash_tensors

BARE_REPLIES = Cache("bare", private=True)


def bare_replies(
    host: Host, questions: Sequence[str], max_new_tokens: int, chat: Chat | None = None
) -> list[Reply]:
    """The model's replies with no memory. `chat` selects another mode, such as thinking."""
    runner = attrs.evolve(host.bare(), chat=chat or host.chat)

    def generate() -> bytes:
        replies = runner.generate(questions, max_new_tokens)
        return json.dumps([(r.tokens, r.margin, not r.truncated) for r in replies]).encode()

    saved = BARE_REPLIES.get(bare_key(host, runner, questions, max_new_tokens), generate)
    cached = zip(runner.rows(questions), json.loads(saved), strict=True)
    return [runner.reply(row, Decoded(*fields), runner.chat.stop_texts) for row, fields in cached]


def continuations(
    runner: Runner,
    questions: Sequence[str],
    tokens: int,
    top_k: int,
    seed: int,
    known: Known | None,
) -> list[str]:
    replies = runner.sample(questions, tokens, top_k, seed, known)
    return [runner.chat.decode(reply.tokens) for reply in replies]


def bare_continuations(
    host: Host, questions: Sequence[str], tokens: int, top_k: int, seed: int
) -> list[str]:
    def generate() -> bytes:
        return json.dumps(continuations(host.bare(), questions, tokens, top_k, seed, None)).encode()

    key = bare_key(host, host.bare(), questions, tokens), top_k, seed
    return list(json.loads(BARE_REPLIES.get(key, generate)))


def bare_key(host: Host, runner: Runner, questions: Sequence[str], max_new_tokens: int) -> object:
    """All that the replies depend on. Rounding depends on the batch, so a list is one entry."""
    return [
        host.fingerprint,
        host.model.config.to_json_string(),
        host.model.config._attn_implementation,
        host.chat.fingerprint,
        [runner.chat.prompt(question) for question in questions],
        [sorted(runner.chat.stops), max_new_tokens, runner.batch_size, runner.batch_tokens],
        [runner.path.name, runner.path.kernel, str(host.device), torch.get_num_threads()],
        [torch.__version__, transformers.__version__],
        source_digest("memrig.engine"),
        # Processors and kernels round differently, in more ways than could be listed here. This
        # also keeps a model that a faulty mechanism has changed from corrupting the cache.
        hash_tensors({"logits": runner.logits([Example("Which?", "This.")])[0]}),
    ]
