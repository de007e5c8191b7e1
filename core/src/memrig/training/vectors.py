"""Optimising many independent vectors at once, each on texts of its own.

Adam treats every coordinate apart, and no text sees another's vector. So the sum of the vectors'
losses gives each the steps that it would take alone.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise

import torch
from attrs import evolve, frozen
from torch import Tensor

from memrig.engine.rerun import Scored, rerun
from memrig.engine.runner import Runner
from memrig.engine.stream import Request
from memrig.spec.sites import LayerSite
from memrig.training.losses import finite, mean_cross_entropy

STEP_TOKENS = {"cpu": 768, "cuda": 8192}
"""The most tokens in a step. On a CPU, more are no faster, since they outgrow its caches."""

VectorLoss = Callable[[int, Tensor, Sequence[Scored]], Tensor]
"""From a vector's number, the vector and its texts' scores, to its loss."""


def default_loss(number: int, vector: Tensor, texts: Sequence[Scored]) -> Tensor:
    return mean_cross_entropy(texts)


@frozen(eq=False)
class VectorSearch:
    runner: Runner
    site: LayerSite
    groups: Sequence[Sequence[Request]]
    steps: int
    learning_rate: float
    loss: VectorLoss
    stop_below: float | None
    max_norms: Tensor | None

    def run(self, initial: Tensor) -> Tensor:
        vectors = initial.detach().to(self.runner.path.model.device, torch.float32, copy=True)
        for numbers in self._batches():
            vectors[numbers] = self._optimise(numbers, vectors[numbers])
        return vectors

    def _batches(self) -> Iterator[list[int]]:
        path, batch, stepped, held = self.runner.path, list[int](), 0, 0
        for number, rows in enumerate(self.groups):
            whole = sum(len(row.tokens) for row in rows)
            later = whole - sum(row.start for row in rows) if path.shares_states else whole
            stepped, held = stepped + later, held + whole
            full = stepped > STEP_TOKENS[path.model.device.type] or held > self.runner.batch_tokens
            if batch and full:
                yield batch
                batch, stepped, held = [], later, whole
            batch.append(number)
        if batch:
            yield batch

    @torch.enable_grad()
    def _optimise(self, numbers: list[int], initial: Tensor) -> Tensor:
        rows = [evolve(row, route=n) for n in numbers for row in self.groups[n]]
        bounds = accumulate((len(self.groups[n]) for n in numbers), initial=0)
        texts = [range(*pair) for pair in pairwise(bounds)]
        held = rerun(self.runner, self.site, rows)
        # Texts of one vector that agree up to their start share that token.
        owners = {int(held.places[t][0]): v for v, own in enumerate(texts) for t in own}
        places, owner = torch.tensor([*owners.items()], device=initial.device).T
        replaced = held.outputs[places].float() if getattr(self.site, "replace", False) else 0.0

        vectors, best = initial.clone().requires_grad_(), initial.clone()
        optimizer = torch.optim.Adam([vectors], self.learning_rate, fused=True)
        active, first = list(range(len(numbers))), dict[int, Tensor]()
        for _ in range(self.steps):
            change = vectors.new_zeros(held.outputs.shape)
            change = change.index_copy(0, places, vectors.index_select(0, owner) - replaced)
            chosen = [t for v in active for t in texts[v]]
            scored = dict(zip(chosen, held.scores(change, chosen), strict=True))
            first = first or {t: text.logits.detach() for t, text in scored.items()}
            each = vectors.unbind()
            losses = [
                self.loss(
                    numbers[v], each[v], [evolve(scored[t], initial=first[t]) for t in texts[v]]
                )
                for v in active
            ]
            stacked = torch.stack(losses)
            finite(stacked.sum())
            if self.stop_below is not None:
                values = stacked.tolist()
                active = [
                    v for v, loss in zip(active, values, strict=True) if loss >= self.stop_below
                ]
            if not active:
                break
            (vectors.grad,) = torch.autograd.grad(stacked.sum(), vectors)
            optimizer.step()
            with torch.no_grad():
                if self.max_norms is not None:
                    limits = self.max_norms[numbers].to(vectors)
                    vectors *= (limits / vectors.norm(dim=1).clamp(min=1e-30)).clamp(max=1)[:, None]
                best[active] = vectors[active]
        return best
