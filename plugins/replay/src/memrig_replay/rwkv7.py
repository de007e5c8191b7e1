"""RWKV-7 as a `Machine`, in float32, since transformers lacks it.

Weights are named as in the official checkpoints. It serves replay and the study of receipts,
and is not a `Host`: it has no tokenizer, and runs no panel.
"""

from collections.abc import Iterator, Mapping, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from memrig_replay.active import Active, Tokens
from memrig_replay.receipts import Log

_MAX_DECAY = 0.606531  # e^-½, to the digits that the official package has
_RANK = 8


class Rwkv7:
    context: int | None = None

    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self.weights = {name: weight.float().squeeze() for name, weight in weights.items()}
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
        fixed, logs, first_values = dict(state.fixed), [], None
        x = self._normed("blocks.0.ln0", self.weights["emb.weight"][list(tokens)])  # [T, D]
        for layer in range(self.depth):
            mixed, log, first_values = self._time_mix(layer, x, fixed, first_values)
            x = x + mixed
            x = x + self._channel_mix(layer, x, fixed)
            logs.append(log)
        logits = self.weights["head.weight"] @ self._normed("ln_out", x[-1])
        return Active(fixed=fixed, length=state.length + len(tokens)), Log.joined(logs, 1), logits

    def _time_mix(
        self, layer: int, x: Tensor, fixed: dict[str, Tensor], first_values: Tensor | None
    ) -> tuple[Tensor, Log, Tensor]:
        w = self._weights_under(f"blocks.{layer}.att.")
        x = self._normed(f"blocks.{layer}.ln1", x)
        earlier = _shifted(x, fixed, f"{layer}.time_shift")
        mix = {name: torch.lerp(x, earlier, w[f"x_{name}"]) for name in "rwkvag"}
        receptance, key, value = (
            functional.linear(mix[name[0]], w[f"{name}.weight"])
            for name in ("receptance", "key", "value")
        )
        rate = (w["a0"] + mix["a"] @ w["a1"] @ w["a2"]).sigmoid()
        decay = (w["w0"] + (mix["w"] @ w["w1"]).tanh() @ w["w2"]).sigmoid()
        if first_values is None:
            first_values = value
        else:
            value = value.lerp(first_values, (w["v0"] + mix["v"] @ w["v1"] @ w["v2"]).sigmoid())

        def by_head(flat: Tensor) -> Tensor:
            return flat.view(len(x), 1, self.heads, self.size)

        removal = functional.normalize(by_head(key * w["k_k"]), dim=-1)
        log = Log(
            decay=by_head((-_MAX_DECAY * decay).exp()),
            key=by_head(key * (1 + (rate - 1) * w["k_a"])),
            value=by_head(value),
            erase=removal * by_head(rate),
            probe=-removal,
            transition_bytes=decay.nbytes + removal.nbytes + rate.nbytes,
        )
        matrix = fixed.get(f"{layer}.matrix", x.new_zeros(1, self.heads, self.size, self.size))
        queries, reads = by_head(receptance), []
        for t, query in enumerate(queries):
            matrix = log.step(t, matrix)
            reads.append((query[..., None, :] @ matrix).flatten())
        fixed[f"{layer}.matrix"] = matrix
        output = functional.group_norm(
            torch.stack(reads), self.heads, w["ln_x.weight"], w["ln_x.bias"], eps=64e-5
        )
        bonus = (queries * log.key * w["r_k"]).sum(-1, keepdim=True) * log.value
        gate = (mix["g"] @ w["g1"]).sigmoid() @ w["g2"]
        output = functional.linear((output + bonus.flatten(1)) * gate, w["output.weight"])
        return output, log, first_values

    def _channel_mix(self, layer: int, x: Tensor, fixed: dict[str, Tensor]) -> Tensor:
        w = self._weights_under(f"blocks.{layer}.ffn.")
        x = self._normed(f"blocks.{layer}.ln2", x)
        mix = torch.lerp(x, _shifted(x, fixed, f"{layer}.channel_shift"), w["x_k"])
        inner = functional.linear(mix, w["key.weight"]).relu().square()
        return functional.linear(inner, w["value.weight"])

    def _weights_under(self, prefix: str) -> dict[str, Tensor]:
        return {n.removeprefix(prefix): w for n, w in self.weights.items() if n.startswith(prefix)}

    def _normed(self, name: str, x: Tensor) -> Tensor:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return functional.layer_norm(x, weight.shape, weight, bias)


def _shifted(x: Tensor, fixed: dict[str, Tensor], name: str) -> Tensor:
    """Each token's predecessor. The last token is kept, for the next call."""
    before, fixed[name] = fixed.get(name, torch.zeros_like(x[:1])), x[-1:].clone()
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
    weights = {name: 0.2 * torch.randn(dims, generator=generator) for name, dims in shapes.items()}
    norms = [f"blocks.{n}.{name}" for n in range(depth) for name in ("ln1", "ln2", "att.ln_x")]
    for name in (*norms, "blocks.0.ln0", "ln_out"):
        scale, weights[f"{name}.bias"] = 0.2 * torch.randn(2, width, generator=generator)
        weights[f"{name}.weight"] = 1 + scale
    for layer in range(depth):
        weights[f"blocks.{layer}.att.w0"] -= 4
        weights[f"blocks.{layer}.att.a0"] -= 2
    return weights
