"""RWKV-7 as a `Machine`, in float32, since transformers lacks it.

Weights go by the names of the official checkpoints. It serves replay and the study of receipts,
and is no `Host`: it has no tokenizer, and runs no panel.
"""

from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from memrig_replay.active import Active, Tokens
from memrig_replay.receipts import Log

_MOST_DECAY = 0.606531  # e^-½, to the digits that the official package has
_RANK = 8


class Rwkv7:
    context: int | None = None

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self.weights = {name: each.float().squeeze() for name, each in weights.items()}
        self.heads, self.size = weights["blocks.0.att.r_k"].shape
        self.depth = sum(name.endswith(".att.r_k") for name in weights)

    def advance(self, state: Active, tokens: Tokens) -> Active:
        return self._forward(state, tokens)[0]

    def logged(self, state: Active, tokens: Tokens) -> tuple[Active, Log]:
        return self._forward(state, tokens)[:2]

    def logits(self, state: Active, tokens: Tokens) -> Tensor:
        return self._forward(state, tokens)[2]

    def matrices(self, state: Active) -> Tensor:
        return torch.cat([state.fixed[f"{layer}.matrix"] for layer in range(self.depth)])

    def rebuild(self, chunks: Sequence[Tokens], probe: Tokens) -> Iterator[Active | Tensor]:
        state = Active()
        for chunk in chunks:
            yield (state := self.advance(state, chunk))
        yield self.logits(state, probe)

    def _forward(self, state: Active, tokens: Tokens) -> tuple[Active, Log, Tensor]:
        held, logs, first_values = dict(state.fixed), [], None
        x = self._normed("blocks.0.ln0", self.weights["emb.weight"][list(tokens)])  # [T, D]
        for layer in range(self.depth):
            mixed, log, first_values = self._time_mix(layer, x, held, first_values)
            x = x + mixed
            x = x + self._channel_mix(layer, x, held)
            logs.append(log)
        logits = self.weights["head.weight"] @ self._normed("ln_out", x[-1])
        return Active(fixed=held, length=state.length + len(tokens)), Log.joined(logs, 1), logits

    def _time_mix(
        self, layer: int, x: Tensor, held: dict[str, Tensor], first_values: Tensor | None
    ) -> tuple[Tensor, Log, Tensor]:
        own = self._part(f"blocks.{layer}.att.")
        x = self._normed(f"blocks.{layer}.ln1", x)
        earlier = _shifted(x, held, f"{layer}.time_shift")
        seen = {name: torch.lerp(x, earlier, own[f"x_{name}"]) for name in "rwkvag"}
        receptance, key, value = (
            functional.linear(seen[name[0]], own[f"{name}.weight"])
            for name in ("receptance", "key", "value")
        )
        rate = (own["a0"] + seen["a"] @ own["a1"] @ own["a2"]).sigmoid()
        decay = (own["w0"] + (seen["w"] @ own["w1"]).tanh() @ own["w2"]).sigmoid()
        if first_values is None:
            first_values = value
        else:
            value = value.lerp(
                first_values, (own["v0"] + seen["v"] @ own["v1"] @ own["v2"]).sigmoid()
            )

        def by_head(flat: Tensor) -> Tensor:
            return flat.view(len(x), 1, self.heads, self.size)

        removal = functional.normalize(by_head(key * own["k_k"]), dim=-1)
        log = Log(
            decay=by_head((-_MOST_DECAY * decay).exp()),
            key=by_head(key * (1 + (rate - 1) * own["k_a"])),
            value=by_head(value),
            erase=removal * by_head(rate),
            probe=-removal,
            transition_bytes=decay.nbytes + removal.nbytes + rate.nbytes,
        )
        matrix = held.get(f"{layer}.matrix", x.new_zeros(1, self.heads, self.size, self.size))
        queries, reads = by_head(receptance), []
        for t, query in enumerate(queries):
            matrix = log.step(t, matrix)
            reads.append((query[..., None, :] @ matrix).flatten())
        held[f"{layer}.matrix"] = matrix
        output = functional.group_norm(
            torch.stack(reads), self.heads, own["ln_x.weight"], own["ln_x.bias"], eps=64e-5
        )
        bonus = (queries * log.key * own["r_k"]).sum(-1, keepdim=True) * log.value
        gate = (seen["g"] @ own["g1"]).sigmoid() @ own["g2"]
        output = functional.linear((output + bonus.flatten(1)) * gate, own["output.weight"])
        return output, log, first_values

    def _channel_mix(self, layer: int, x: Tensor, held: dict[str, Tensor]) -> Tensor:
        own = self._part(f"blocks.{layer}.ffn.")
        x = self._normed(f"blocks.{layer}.ln2", x)
        seen = torch.lerp(x, _shifted(x, held, f"{layer}.channel_shift"), own["x_k"])
        inner = functional.linear(seen, own["key.weight"]).relu().square()
        return functional.linear(inner, own["value.weight"])

    def _part(self, prefix: str) -> dict[str, Tensor]:
        return {n.removeprefix(prefix): w for n, w in self.weights.items() if n.startswith(prefix)}

    def _normed(self, name: str, x: Tensor) -> Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return functional.layer_norm(x, weight.shape, weight, bias)


def _shifted(x: Tensor, held: dict[str, Tensor], name: str) -> Tensor:
    """Each token's predecessor. The last token is kept, for the next call."""
    before, held[name] = held.get(name, torch.zeros_like(x[:1])), x[-1:].clone()
    return torch.cat([before, x[:-1]])


def random_weights(
    vocabulary: int, heads: int = 2, size: int = 16, depth: int = 4
) -> dict[str, Tensor]:
    """A tiny model, whose decay is slow enough for a record to outlast a suffix."""
    generator, width = torch.Generator().manual_seed(0), heads * size
    block: dict[str, tuple[int, ...]] = {
        **{
            f"att.{name}.weight": (width, width)
            for name in ("receptance", "key", "value", "output")
        },
        **{f"att.{name}1": (width, _RANK) for name in "wavg"},
        **{f"att.{name}2": (_RANK, width) for name in "wavg"},
        **{f"att.{name}": (width,) for name in ("w0", "a0", "v0", "k_k", "k_a")},
        **{f"att.x_{name}": (width,) for name in "rwkvag"},
        "att.r_k": (heads, size),
        "ffn.x_k": (width,),
        "ffn.key.weight": (2 * width, width),
        "ffn.value.weight": (width, 2 * width),
    }
    shapes = {f"blocks.{n}.{name}": shape for n in range(depth) for name, shape in block.items()}
    shapes |= dict.fromkeys(("emb.weight", "head.weight"), (vocabulary, width))
    weights = {name: 0.2 * torch.randn(each, generator=generator) for name, each in shapes.items()}
    norms = [f"blocks.{n}.{name}" for n in range(depth) for name in ("ln1", "ln2", "att.ln_x")]
    for name in (*norms, "blocks.0.ln0", "ln_out"):
        scale, weights[f"{name}.bias"] = 0.2 * torch.randn(2, width, generator=generator)
        weights[f"{name}.weight"] = 1 + scale
    for layer in range(depth):
        weights[f"blocks.{layer}.att.w0"] -= 4
        weights[f"blocks.{layer}.att.a0"] -= 2
    return weights
