"""Running the same texts many times, while only the output at one site changes.

Nothing below the site can change, and nor can a text's tokens before its start. On the tuned path
both are computed once, so that a step runs only the later tokens through the upper layers.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from attrs import frozen
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from memrig.engine.attention import PartAttention, Rule, TreeAttention
from memrig.engine.layers import decoder_layers, module_at, unaffected_layers
from memrig.engine.path import captured
from memrig.engine.plain import Padded
from memrig.engine.runner import Runner
from memrig.engine.stream import Request
from memrig.engine.tuned import TunedPath, forwards_replaced
from memrig.engine.wiring import main_output, this_thread, wired, with_main
from memrig.spec.sites import LayerSite


@frozen(eq=False)
class Scored:
    """The model's predictions for one text, as a loss of a plugin's own receives them.

    Args:
        index: The text's place among those that were given.
        logits: [R, V] before each token of the reply, or after the prompt if there is no reply.
        targets: [R] the reply's tokens.
        initial: In `fit_vectors`, the logits of the first step.

    Example:
        >>> Scored(0, torch.zeros(1, 2), torch.tensor([1])).cross_entropy()
        tensor(0.6931)
    """

    index: int
    logits: Tensor
    targets: Tensor
    initial: Tensor | None = None

    def cross_entropy(self) -> Tensor:
        """The mean over the reply's tokens."""
        return functional.cross_entropy(self.logits.float(), self.targets)


def by_text(rows: Sequence[Request], logits: Tensor) -> list[Scored]:
    parts = logits.split([len(row.reply) or 1 for row in rows])
    targets = torch.tensor([token for row in rows for token in row.reply], dtype=torch.long)
    replies = targets.to(logits.device).split([len(row.reply) for row in rows])
    return [Scored(row.index, *pair) for row, *pair in zip(rows, parts, replies, strict=True)]


class Rerun(ABC):
    """Texts held at one site. N counts their tokens from each one's start, shared ones once."""

    inputs: Tensor
    """[N, in] what the site's module takes."""
    outputs: Tensor
    """[N, out] what it gives."""
    places: list[Tensor]
    """For each text, where its tokens from its start are among the N."""

    def __init__(self, runner: Runner, site: LayerSite, rows: Sequence[Request]) -> None:
        self._runner, self._site, self._rows = runner, site, rows
        self._module = module_at(runner.path.model, site)
        with runner.lock, torch.no_grad():
            self._prepare()

    def scores(self, change: Tensor, texts: Sequence[int] | None = None) -> list[Scored]:
        """Add `change`, [N, out], to the site's output, and score these texts or all."""
        chosen = tuple(range(len(self._rows)) if texts is None else texts)
        with self._runner.lock:
            logits = self._logits(change.to(self.outputs.dtype), chosen)
        return by_text([self._rows[n] for n in chosen], logits)

    @abstractmethod
    def _prepare(self) -> None: ...

    @abstractmethod
    def _logits(self, change: Tensor, texts: tuple[int, ...]) -> Tensor: ...

    def _adding(self, packed: Tensor) -> Any:
        def add(module: nn.Module, inputs: Any, output: Any) -> Any:
            return with_main(output, main_output(output) + packed)

        return self._module.register_forward_hook(this_thread(add))


def rerun(runner: Runner, site: LayerSite, rows: Sequence[Request]) -> Rerun:
    kind = _TunedRerun if isinstance(runner.path, TunedPath) else _PlainRerun
    return kind(runner, site, rows)


class _PlainRerun(Rerun):
    """The reference: it runs the whole model on every token, each time."""

    def _prepare(self) -> None:
        stream = self._runner.stream(self._rows)
        (activation,), _ = self._runner.path.capture(stream, [self._module])
        self.inputs, self.outputs = (side[stream.addressed] for side in activation)
        counts = [len(row.tokens) - row.start for row in self._rows]
        self.places = list(torch.arange(sum(counts), device=self.inputs.device).split(counts))

    def _logits(self, change: Tensor, texts: tuple[int, ...]) -> Tensor:
        stream = self._runner.stream([self._rows[n] for n in texts])
        own = [change.index_select(0, self.places[n]) for n in texts]
        padded = pad_sequence(own, batch_first=True, padding_side="left")
        with self._adding(functional.pad(padded, (0, 0, stream.new - padded.shape[1], 0))):
            return self._runner.path.score(stream)


class _TunedRerun(Rerun):
    def _prepare(self) -> None:
        assert isinstance(self._runner.path, TunedPath)
        self._path = path = self._runner.path
        self._stream = stream = self._runner.stream(self._rows)
        self._tree = tree = path.layout(stream)
        self._tokens = tree.from_rows(stream.tokens)[0]
        self._nodes, places = tree.nodes[stream.addressed].unique(return_inverse=True)
        self.places = list(places.split([len(row.tokens) - row.start for row in self._rows]))
        self._kept: dict[int, tuple[Tensor, Tensor]] = {}
        self._settled: dict[nn.Module, Any] = {}
        """The output of each module that has finished by the time that the site's has."""
        self._parts: dict[tuple[int, ...], tuple[Tensor, Tensor, PartAttention]] = {}

        layers = list(decoder_layers(path.model))
        self._lower = layers[: unaffected_layers(self._site, len(layers))]
        whole, has_earlier = TreeAttention(tree, None), len(self._nodes) < len(self._tokens)

        def attend(layer: int, q: Tensor, k: Tensor, v: Tensor, rule: Rule) -> Tensor:
            if has_earlier and layer >= len(self._lower):
                self._kept[layer] = k.contiguous(), v.contiguous()
            return whole(layer, q, k, v, rule)

        def settle(module: nn.Module, inputs: Any, output: Any) -> None:
            hidden = main_output(output)
            by_token = hidden.shape[:-1] == (1, len(self._tokens))  # a norm of each head's is not
            if by_token and self._module not in self._settled:
                self._settled[module] = with_main(output, hidden[:, self._nodes])

        wanted = [self._module, layers[-1]] if has_earlier else [self._module]
        with wired(path.model, stream, Padded), captured(wanted) as seen, ExitStack() as stack:
            for module in {*self._lower[-1:], *_on_the_way(layers[self._site.layer], self._module)}:
                # First, since a weights site adds its part again at each step.
                stack.enter_context(module.register_forward_hook(settle, prepend=True))
            path.forward(stream, self._tokens, tree.positions, attend)
        self.inputs, self.outputs = (side[0, self._nodes] for side in seen[0])

    def _logits(self, change: Tensor, texts: tuple[int, ...]) -> Tensor:
        if texts not in self._parts:
            self._parts = {texts: self._part(texts)}
        (places, scored, attention), path = self._parts[texts], self._path
        forwards: dict[nn.Module, Callable[..., Any]] = {
            module: partial(_constant, with_main(output, main_output(output)[:, places]))
            for module, output in self._settled.items()
        }
        if self._lower:
            forwards |= dict.fromkeys(self._lower, forwards[self._lower[-1]])
        nodes = self._nodes[places]
        with (
            wired(path.model, self._stream, Padded),
            forwards_replaced(forwards),
            path.pruning_last_mlp([self._site], scored),
            self._adding(change.index_select(0, places)[None]),
        ):
            tokens, positions = self._tokens[nodes], self._tree.positions[nodes]
            return path.forward(self._stream, tokens, positions, attention, scored)

    def _part(self, texts: tuple[int, ...]) -> tuple[Tensor, Tensor, PartAttention]:
        """The places of these texts' tokens, which of those are scored, and how they attend."""
        places = torch.cat([self.places[n] for n in texts]).unique()
        scored = torch.cat([self.places[n][-(len(self._rows[n].reply) or 1) :] for n in texts])
        narrow = self._path.bfloat16_training
        attention = PartAttention(self._tree, self._nodes[places], self._kept, narrow)
        return places, torch.searchsorted(places, scored), attention


def _on_the_way(parent: nn.Module, target: nn.Module) -> list[nn.Module]:
    """The target, and each module with weights that sits beside it or beside a module around it."""
    if parent is target:
        return [target]
    modules = []
    for child in parent.children():
        if target in child.modules():
            modules += _on_the_way(child, target)
        elif any(True for _ in child.parameters()):
            modules.append(child)
    return modules


def _constant(value: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return value
