"""MEMIT (Meng et al., arXiv:2210.07229): least-squares corrections to a run of down projections.

    δ    for each fact, a learned change to the top layer's output h at the subject's last token
    K    a layer's inputs there          R = (h + δ - the present output) / layers left
    ΔW = R Kᵀ (λC + K Kᵀ)⁻¹              C = mean(k kᵀ) over general text

Deviations:
- C is taken over the model's own samples, which need no download, unless `corpus` names a file.
  They are far fewer than the paper's Wikipedia articles, so C has a small ridge.
- λ is a multiple of the projection's width, and the learning rate of the size of h's entries.
- Each question has two prefixed copies and not five. A fact's questions share one δ.
- Where a norm or a factor follows the MLP, as in Gemma, h is one projection's own output.
- Where a question does not name its record's subject, its last token stands in.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import torch
from attrs import evolve, frozen
from attrs.validators import ge, gt
from torch import Tensor
from torch.nn import functional

from memrig import (
    Address,
    Example,
    InputError,
    ProjectionSite,
    Reading,
    Record,
    ResidualSite,
    Scored,
    Site,
    Statistics,
    Tokens,
    Trainer,
    WeightsSite,
    finite,
    hookimpl,
    mean_cross_entropy,
    setting,
)
from memrig_editors.editor import CalibratedEditor, Edit, edits
from memrig_editors.general_text import general_text
from memrig_editors.scales import adds_directly

RIDGE = 0.01
"""As a share of C's median eigenvalue."""


@frozen
class LocatedSettings:
    layer: int | None = setting(None, "The highest edited layer. Unset: 17/48 of the way up", ge(0))
    layers: int | None = setting(None, "How many are edited. Unset: 5/48 of the depth", ge(1))
    prefixes: int = setting(2, "Further copies of each question, behind sampled text", ge(0))
    steps: int = setting(20, "The most steps for a fact's vector", ge(1))
    learning_rate: float = setting(0.3, "Adam's, over the size of a state's entries", gt(0))
    stop_below: float = setting(0.1, "A vector is done at this loss", ge(0))
    max_norm: float = setting(0.75, "A vector's longest, over its state's length", gt(0))
    kl: float = setting(0.0625, "Weight of the drift in what follows the subject alone", ge(0))
    decay: float = setting(0.5, "Weight of a vector's length, over its state's squared", ge(0))
    statistics: int = setting(10, "Tokens of general text, over the projection's width", ge(2))
    corpus: str | None = setting(None, "A UTF-8 file of that text. Unset: the model's own samples")


@frozen
class MemitSettings(LocatedSettings):
    preservation: float = setting(0.3, "The weight of C, over the projection's width", gt(0))


class Memit(CalibratedEditor):
    """MEMIT: a closed-form update of several MLPs, at the subject's last token."""

    Settings: ClassVar[type] = MemitSettings
    settings: Any
    given = ("examples", "triple")
    learned = ("update",)
    presets = {"single_layer": {"settings": {"layers": 1}}}  # noqa: RUF012

    def sites(self) -> list[Site]:
        top = self.layer_at(self.settings.layer, 17 / 48)
        self.site = ProjectionSite(top, "mlp.down")
        direct = adds_directly(self.shared, self.site)
        self.top: ResidualSite | ProjectionSite = ResidualSite(top) if direct else self.site
        most = top + 1 if direct else 1
        count = self.settings.layers or min(math.ceil(5 / 48 * self.host.depth), most)
        if count > most:
            cause = f"up to layer {top}" if direct else "where an MLP's output is rescaled"
            raise InputError(f"`layers` can be at most {most} {cause}")
        self.settings = evolve(self.settings, layer=top, layers=count)
        self.edited = [evolve(self.site, layer=n) for n in range(top + 1 - count, top + 1)]
        self.names = {site: self.host.projection(site).name for site in self.edited}
        return [WeightsSite(tuple(self.names.values()))]

    @cached_property
    def statistics(self) -> dict[ProjectionSite, Statistics]:
        tokens = self.settings.statistics * self.host.projection(self.site).inputs
        text = general_text(self.shared, self.settings.corpus, tokens)
        return dict(zip(self.edited, self.shared.statistics(text, self.edited), strict=True))

    def warm_up(self) -> object:
        return super().warm_up(), self.statistics

    def learn(self, records: Sequence[Record], trainer: Trainer) -> None:
        facts, prefixes = edits(records), self.prefixes(self.settings.prefixes)
        # By fact, then by question, the question alone and behind each prefix.
        texts = [[self._at_subject(f, example, prefixes) for example in f.examples] for f in facts]
        questions = [copies for fact in texts for copies in fact]
        plain, counts = [copies[0] for copies in questions], [len(fact) for fact in texts]

        states = _activations(trainer, plain, self.top)[1]  # [Q, D]
        norms = torch.stack([part.norm(dim=1).mean() for part in states.split(counts)])
        deltas = self._deltas(trainer, facts, texts, norms)
        targets = states + deltas.repeat_interleave(torch.tensor(counts, device=deltas.device), 0)
        for done, site in enumerate(self.edited):
            inputs = _activations(trainer, [t for copies in questions for t in copies], site)[0]
            own, behind = inputs.view(len(plain), len(prefixes), -1).tensor_split([1], dim=1)
            keys = (own[:, 0] + behind.mean(1)) / 2 if behind.numel() else own[:, 0]
            now = _activations(trainer, plain, self.top)[1] if done else states
            change = self.correction(site, keys, (targets - now) / (len(self.edited) - done))
            self.tensors[_update(site)] = change + self.tensors.get(_update(site), 0)

    def correction(self, site: ProjectionSite, keys: Tensor, residuals: Tensor) -> Tensor:
        """[out, in] from [Q, in] keys and the [Q, out] changes that are wanted at them."""
        moments = self.statistics[site]
        values = moments.eigenvalues + RIDGE * moments.eigenvalues.median()
        weight = self.settings.preservation * len(values)
        return least_squares(keys, residuals, moments.eigenvectors * (weight * values).rsqrt())

    def _at_subject(self, fact: Edit, example: Example, prefixes: Sequence[str]) -> list[Tokens]:
        """Each copy starts at the subject's last token. As published, the reply has no end."""
        span, copies = self.host.chat.span, self.copies(example, prefixes)
        subject = fact.subject if span(copies[0].prompt, fact.subject) else None
        return [
            Tokens(
                t.prompt, t.reply[:-1] or t.reply, (span(t.prompt, subject) or span(t.prompt))[-1]
            )
            for t in copies
        ]

    def _deltas(
        self, trainer: Trainer, facts: list[Edit], texts: list[list[list[Tokens]]], norms: Tensor
    ) -> Tensor:
        settings: LocatedSettings = self.settings
        chat, size = self.host.chat, self.host.hidden_size

        def loss(number: int, delta: Tensor, scored: Sequence[Scored]) -> Tensor:
            *copies, alone = scored
            assert alone.initial is not None
            before, now = (
                logits.float().log_softmax(-1) for logits in (alone.initial, alone.logits)
            )
            drift = functional.kl_div(before, now, log_target=True, reduction="batchmean")
            error = mean_cross_entropy(copies)
            length: Tensor = delta.norm() / norms[number] ** 2
            return error + settings.kl * drift + settings.decay * length

        groups = []
        for fact, questions in zip(facts, texts, strict=True):
            prompt = chat.prompt(fact.subject or fact.examples[0].question)
            end = chat.span(prompt)[-1]
            alone = Tokens(tuple(prompt[: end + 1]), start=end)
            groups.append([*(text for copies in questions for text in copies), alone])
        unit = (self.scales.output if self.top == self.site else self.scales.residual) / size**0.5
        return trainer.fit_vectors(
            self.top,
            groups,
            torch.zeros(len(facts), size),
            steps=settings.steps,
            learning_rate=settings.learning_rate * unit,
            loss=loss,
            stop_below=settings.stop_below,
            max_norms=settings.max_norm * norms,
        )

    @hookimpl
    def address(self) -> Address:
        return Address()

    @hookimpl
    def read(self) -> Reading:
        if not self.tensors:
            return Reading()
        lowest = self.tensors[_update(self.edited[0])]
        updates = (self.tensors.get(_update(site)) for site in self.edited)
        ready = (torch.zeros_like(lowest) if update is None else update for update in updates)
        return Reading(dict(zip(self.names.values(), ready, strict=True)))


def least_squares(keys: Tensor, residuals: Tensor, root: Tensor) -> Tensor:
    """R (Kᵀ G K + I)⁻¹ Kᵀ G in float64, where G = root · rootᵀ. Keys and residuals are rows.

    With G = (λC)⁻¹ this is MEMIT's update, by Woodbury's identity. It solves a system as large as
    the number of keys, and not as the projection's width.
    """
    root = root.to(keys.device, torch.float64)
    whitened = keys.double() @ root
    gram = whitened @ whitened.T + torch.eye(len(keys), device=keys.device)
    weights = torch.linalg.solve(gram, residuals.double())
    update: Tensor = torch.linalg.multi_dot([weights.T, whitened, root.T])
    finite(update.norm())
    return update.float()


def _update(site: ProjectionSite) -> str:
    return f"update.{site.layer}"


def _activations(trainer: Trainer, texts: list[Tokens], site: Any) -> tuple[Tensor, Tensor]:
    """The site's inputs and outputs at each text's start, with the edits so far."""
    openings = [Tokens(text.prompt[: text.start + 1]) for text in texts]
    last = [[x[-1].float().clone() for x in a] for (a,) in trainer.activations(openings, [site])]
    inputs, outputs = map(torch.stack, zip(*last, strict=True))
    return inputs, outputs
