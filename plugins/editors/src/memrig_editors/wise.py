"""WISE (Wang et al., arXiv:2405.14768): side copies of one down projection, and a router.

    score    s = the mean over a question's tokens of ‖(W' - W) x‖
    loss     cross-entropy + max(0, s_u - α) + max(0, β - s) + max(0, γ - s + s_u), u unrelated
    reading  the side matrix W' of the highest score, if that is near the lowest of any edit; else W

Deviations:
- The router decides once, from the question alone. The authors' scores the whole sequence, and so
  sees the answer under teacher forcing.
- A side matrix applies from the question on, and leaves the system prompt alone.
- The margins and the learning rate are relative to the model's own scales.
- The unrelated texts are memrig's generic prompts, and not questions like the test's.
- Each edit has two prefixed copies and not ten, and stops early once it is learned.
- Only the difference W' - W is saved.
"""  # noqa: RUF002

from collections.abc import Sequence

import torch
from attrs import frozen
from attrs.validators import ge, gt, le
from torch import Tensor

from memrig import (
    GENERIC_PROMPTS,
    Address,
    Example,
    Query,
    Reading,
    Record,
    Status,
    Trainer,
    finite,
    hookimpl,
    mean_cross_entropy,
    setting,
)
from memrig_editors.editor import edits
from memrig_editors.routing import RoutedEditor


@frozen
class WiseSettings:
    layer: int | None = setting(None, "Unset: 27/32 of the way up", ge(0))
    prefixes: int = setting(2, "Further copies of each question, behind sampled text", ge(0))
    steps: int = setting(40, "The most steps for an edit", ge(1))
    learning_rate: float = setting(0.1, "SGD's, in the model's scale of weights", gt(0))
    stop_below: float = setting(0.1, "An edit is done at this loss", ge(0))
    mask: float = setting(0.2, "The share of a side matrix that learns", gt(0), le(1))
    margin: float = setting(
        0.4, "β, over a state's length. The others are 1/4 and 1/2 of it", gt(0)
    )
    max_change: float = setting(1.0, "The most that any weight may move", gt(0))
    threshold: float = setting(0.8, "The share of the edits' lowest score that routes", gt(0))
    shelve_every: int = setting(500, "Edits for each side matrix", ge(1))
    merge_every: int = setting(2, "Full side matrices that are merged into one", ge(2))
    density: float = setting(0.53, "The share of entries that a merge keeps", gt(0), le(1))


class Wise(RoutedEditor):
    """WISE: a trained side copy of one MLP matrix, used for the questions that it changes most."""

    Settings = WiseSettings
    settings: WiseSettings
    learned = ("sides",)

    def learn(self, records: Sequence[Record], trainer: Trainer) -> None:
        settings, size = self.settings, self.size
        prefixes, mask = self.prefixes(settings.prefixes), None
        fresh = torch.zeros(1, size.outputs, size.inputs, device=self.host.device)
        for example in (example for edit in edits(records) for example in edit.examples):
            done = self.data.get("edits", 0)
            shard, within = divmod(done, settings.shelve_every)
            if not within:
                self.tensors["sides"] = torch.cat([self.tensors.get("sides", fresh[:0]), fresh])
            if not within or mask is None:
                generator = torch.Generator().manual_seed(self.seed + shard)
                mask = (torch.rand(fresh.shape[1:], generator=generator) < settings.mask).to(fresh)
            score = self._train(trainer, example, prefixes, mask, done)
            self.data["edits"] = done + 1
            if score:  # an edit that the model already knew, and that moved nothing, sets no bar
                self.data["lowest"] = min(score, self.data.get("lowest", score))
            if (done + 1) % (settings.shelve_every * settings.merge_every) == 0:
                kept, full = self.tensors["sides"].tensor_split([-settings.merge_every])
                self.tensors["sides"] = torch.cat([kept, ties(full, settings.density)[None]])

    def _train(
        self, trainer: Trainer, example: Example, prefixes: list[str], mask: Tensor, number: int
    ) -> float:
        """Train the newest side matrix on one edit, and return the edit's score."""
        settings, chat = self.settings, self.host.chat
        unrelated = GENERIC_PROMPTS[number * 101 % len(GENERIC_PROMPTS)]  # a stride that meets all
        texts = [*self.copies(example, prefixes), chat.tokens(Example(unrelated, ""))]
        held = trainer.above(self.site, texts)
        own, other = (self.question(held.places[n], texts[n].prompt) for n in (0, -1))
        inputs, side = held.inputs.float(), self.tensors["sides"][-1].detach().requires_grad_()
        beta, rate = settings.margin, settings.learning_rate * self.scales.weight**2
        for _ in range(trainer.capped(settings.steps)):
            change = inputs @ side.T
            s, s_u = (change[n].norm(dim=1).mean() / self.scales.residual for n in (own, other))
            routing = (
                torch.stack([s_u - beta / 4, beta - s, beta / 2 - s + s_u]).relu().sum() / beta
            )
            scored = held.scores(change, range(len(prefixes)))
            loss = mean_cross_entropy(scored) + routing
            if finite(loss) < settings.stop_below:
                break
            (gradient,) = torch.autograd.grad(loss, side)
            side.detach().addcmul_(gradient, mask, value=-rate)
            side.detach().clamp_(-settings.max_change, settings.max_change)
        return float((inputs[own] @ side.detach().T).norm(dim=1).mean())

    def route(self, inputs: Tensor, shares: Tensor) -> Address:
        sides, asked = self.tensors["sides"], shares > 0
        scores = sides.new_zeros(len(sides), *shares.shape)
        scores[:, asked] = (inputs[asked] @ sides.mT).norm(dim=-1)
        best, chosen = (scores * shares).sum(-1).max(0)
        hits = (best >= self.settings.threshold * self.data.get("lowest", torch.inf)).tolist()
        keys = [[n if hit else None] for n, hit in zip(chosen.tolist(), hits, strict=True)]
        return Address(keys=keys, measures={"score": best[:, None]})

    @hookimpl
    def read(self, query: Query) -> Reading:
        routes = self.routes(query)
        if not (used := set(routes) - {None}):
            return Reading()
        assert query.hidden is not None
        sides = self.tensors["sides"]
        value = sides.new_zeros(*query.mask.shape, self.size.outputs)
        for n in used:
            rows = [b for b, route in enumerate(routes) if route == n]
            value[rows] = query.hidden[rows].float() @ sides[n].T
        statuses = [Status.NONE if route is None else Status.HIT for route in routes]
        return Reading(value, status=[[status] * query.mask.shape[1] for status in statuses])


def ties(differences: Tensor, density: float) -> Tensor:
    """Merge [n, …] by TIES: keep each one's largest entries, elect signs, average the agreeing."""
    flat = differences.flatten(1)
    largest = flat.abs().topk(max(round(density * flat.shape[1]), 1)).indices
    trimmed = torch.zeros_like(flat).scatter(1, largest, flat.gather(1, largest))
    agrees = trimmed * trimmed.sum(0).sign() > 0
    return ((trimmed * agrees).sum(0) / agrees.sum(0).clamp(min=1)).view(differences.shape[1:])
