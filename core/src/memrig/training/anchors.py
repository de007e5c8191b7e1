"""What the bare model says to generic prompts, and how far a memory has moved it from that."""

from collections.abc import Sequence

import safetensors.torch
import torch
from attrs import evolve, frozen
from torch import Tensor

from memrig.engine.bare_replies import bare_key
from memrig.engine.host import Host
from memrig.engine.runner import Runner
from memrig.engine.stream import Request
from memrig.storage.cache import Cache, source_digest
from memrig.training.generic_prompts import GENERIC_PROMPTS

ANCHORS = Cache("anchors")
REPLY_TOKENS = 12
TOP_TOKENS = 32
"""The bare model's likeliest tokens at each position. All others count as one more outcome."""
_BATCH_SIZE = 32
_NEGLIGIBLE = -1000.0
"""A log probability. An infinite one would make a rounding error in the rest infinite too."""


@frozen(eq=False)
class Anchors:
    """For N prompts, the R first tokens of the bare model's reply, and its K likeliest at each."""

    lengths: Tensor  # [N]
    replies: Tensor  # [N, R]
    tokens: Tensor  # [N, R, K]
    probabilities: Tensor  # [N, R, K]

    @classmethod
    def of(cls, host: Host) -> "Anchors":
        key = bare_key(host, host.bare(), GENERIC_PROMPTS, REPLY_TOKENS), source_digest(__name__)
        saved = ANCHORS.get(key, lambda: safetensors.torch.save(_record(host.bare())))
        return cls(**safetensors.torch.load(saved))

    def rows(self, runner: Runner, chosen: Sequence[int], first: int) -> dict[int, Request]:
        """By the prompts' places. Their indices count on from `first`."""
        rows = runner.rows([GENERIC_PROMPTS[n] for n in chosen], room=REPLY_TOKENS)
        return {
            n: evolve(
                row, index=first + n, reply=tuple(self.replies[n, : self.lengths[n]].tolist())
            )
            for n, row in zip(chosen, rows, strict=True)
        }

    def divergence(self, chosen: Sequence[int], scores: Tensor) -> Tensor:
        """KL(bare ‖ memory) in nats a token, from the logits of these prompts' replies in order."""
        scored = torch.arange(REPLY_TOKENS) < self.lengths[list(chosen), None]
        tokens, bare = (
            table[list(chosen)][scored].to(scores.device)
            for table in (self.tokens, self.probabilities)
        )
        logs = scores.float().log_softmax(-1)
        others = logs.scatter(-1, tokens, _NEGLIGIBLE).logsumexp(-1, keepdim=True)
        now = torch.cat([logs.gather(-1, tokens), others], dim=-1)
        bare = torch.cat([bare, (1 - bare.sum(-1, keepdim=True)).clamp(min=0)], dim=-1)
        return torch.nn.functional.kl_div(now, bare, reduction="batchmean")


def _record(bare: Runner) -> dict[str, Tensor]:
    replies = [reply.tokens for reply in bare.generate(GENERIC_PROMPTS, REPLY_TOKENS)]
    rows = [evolve(row, reply=replies[row.index]) for row in bare.rows(GENERIC_PROMPTS)]
    shape = len(rows), REPLY_TOKENS, TOP_TOKENS
    tokens, probabilities = torch.zeros(shape, dtype=torch.long), torch.zeros(shape)
    for start in range(0, len(rows), _BATCH_SIZE):
        for n, logits in enumerate(bare.score(rows[start : start + _BATCH_SIZE]), start=start):
            top = logits.float().softmax(-1).topk(TOP_TOKENS)
            tokens[n, : len(logits)], probabilities[n, : len(logits)] = top.indices, top.values
    return {
        "lengths": torch.tensor([len(reply) for reply in replies]),
        "replies": torch.tensor([[*r, *[0] * (REPLY_TOKENS - len(r))] for r in replies]),
        "tokens": tokens,
        "probabilities": probabilities,
    }
