"""MEMOIR (Wang et al., arXiv:2506.07899): a side matrix, of which each edit uses its own columns.

    mask     m = π(the k largest |mean input over the question - centre|), for a fixed permutation π
    reading  W a + M (m' ⊙ a), where m' is the stored mask that overlaps m most, if by τ k or more

Deviations:
- The mean leaves out the chat template, which would dilute it, and M applies from the question on.
- τ, the learning rate and the clipping are relative to the model's own scales. Unrelated prompts'
  masks overlap by more than the published τ on some models.
- The centre comes from memrig's generic prompts.
- k is 5% of the width and not 29%, at which a narrow model's later edits overwrite earlier ones.
- Each edit has two prefixed copies and not ten, and stops early once it is learned.
"""

from collections.abc import Sequence

import torch
from attrs import frozen
from attrs.validators import ge, gt, le, lt
from torch import Tensor

from memrig import (
    Address,
    Query,
    Reading,
    Record,
    Tokens,
    Trainer,
    finite,
    hookimpl,
    mean_cross_entropy,
    setting,
)
from memrig_editors.editor import edits
from memrig_editors.routing import RoutedEditor


@frozen
class MemoirSettings:
    layer: int | None = setting(None, "Unset: 27/32 of the way up", ge(0))
    active: float = setting(0.05, "k, as a share of the projection's width", gt(0), le(1))
    threshold: float = setting(
        0.35, "τ, from unrelated prompts' overlap (0) to a full one (1)", ge(0), lt(1)
    )
    prefixes: int = setting(2, "Further copies of each question, behind sampled text", ge(0))
    steps: int = setting(30, "The most steps for an edit", ge(1))
    learning_rate: float = setting(1.0, "SGD's, in the model's scale of weights", gt(0))
    stop_below: float = setting(0.02, "An edit is done at this loss", ge(0))


class Memoir(RoutedEditor):
    """MEMOIR: a side matrix read through sparse masks, which a prompt's activations choose."""

    Settings = MemoirSettings
    settings: MemoirSettings
    learned = ("matrix",)

    @property
    def active(self) -> int:
        return max(round(self.settings.active * self.size.inputs), 1)

    def learn(self, records: Sequence[Record], trainer: Trainer) -> None:
        if not self.tensors:
            width, generator = self.size.inputs, torch.Generator().manual_seed(self.seed)
            empty = {
                "matrix": torch.zeros(width, self.size.outputs),  # Mᵀ, so that a mask takes rows
                "masks": torch.zeros(0, width, dtype=torch.bool),
                "permutation": torch.randperm(width, generator=generator),
                "centre": self.scales.means.mean(0),
            }
            self.tensors = {name: tensor.to(self.host.device) for name, tensor in empty.items()}
            generic = self._masks(self.scales.means).float()
            pairs = torch.triu_indices(len(generic), len(generic), offset=1).unbind()
            self.data["chance"] = (generic @ generic.T)[pairs].median().item() / self.active
        prefixes, masks = self.prefixes(self.settings.prefixes), [self.tensors["masks"]]
        for edit in edits(records):
            for example in edit.examples:
                masks.append(self._train(trainer, self.copies(example, prefixes)))
                self.data.setdefault("records", []).append([*edit.ids])
        self.tensors["masks"] = torch.cat(masks)

    def _train(self, trainer: Trainer, copies: list[Tokens]) -> Tensor:
        """Train M on one edit, and return its [1, in] mask. The prefixed copies share it."""
        settings, unit = self.settings, self.scales.weight
        held = trainer.above(self.site, copies)
        question = self.question(held.places[0], copies[0].prompt)
        mask = self._masks(held.inputs[question].float().mean(0, keepdim=True))
        inputs = held.inputs[:, mask[0]].float()
        rows = self.tensors["matrix"][mask[0]].requires_grad_()
        for _ in range(trainer.capped(settings.steps)):
            loss = mean_cross_entropy(held.scores(inputs @ rows))
            if finite(loss) < settings.stop_below:
                break
            gradient = unit * torch.autograd.grad(loss, rows)[0]
            rows.detach().sub_(
                gradient * (settings.learning_rate * unit / gradient.norm().clamp(1))
            )
        self.tensors["matrix"][mask[0]] = rows.detach()
        return mask

    def _masks(self, means: Tensor) -> Tensor:
        """[B, in] from each question's mean input."""
        largest = (means - self.tensors["centre"]).abs().topk(self.active).indices
        masks = torch.zeros_like(means, dtype=torch.bool)
        return masks.scatter(1, self.tensors["permutation"][largest], True)

    def route(self, inputs: Tensor, shares: Tensor) -> Address:
        masks, stored = self._masks((shares[:, None] @ inputs)[:, 0]), self.tensors["masks"]
        # Newest first, so that a correction wins a tie with what it corrects.
        overlap, age = (masks.float() @ stored.float().T / self.active).flip(1).max(1)
        tau = self.data["chance"] + self.settings.threshold * (1 - self.data["chance"])
        pairs = zip(age.tolist(), (overlap >= tau).tolist(), strict=True)
        keys = [[len(stored) - 1 - n if hit else None] for n, hit in pairs]
        return Address(keys=keys, measures={"overlap": overlap[:, None]})

    @hookimpl
    def read(self, query: Query) -> Reading:
        routes = self.routes(query)
        if not (rows := [b for b, route in enumerate(routes) if route is not None]):
            return Reading()
        assert query.hidden is not None
        masks, matrix = self.tensors["masks"][[routes[b] for b in rows]], self.tensors["matrix"]
        value = matrix.new_zeros(*query.mask.shape, self.size.outputs)
        value[rows] = (query.hidden[rows].float() * masks[:, None]) @ matrix
        ids = [() if route is None else (*self.data["records"][route],) for route in routes]
        return Reading(value, records=[[row] * query.mask.shape[1] for row in ids])
