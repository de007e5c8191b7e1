"""The one trainer that every learned mechanism shares."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, count, groupby, islice
from pathlib import Path

import torch
from attrs import astuple, evolve, frozen
from torch import Tensor
from torch.nn import functional
from torch.optim.lr_scheduler import LambdaLR

from memrig.engine.batching import state_group
from memrig.engine.host import Host
from memrig.engine.path import Activation, LowerStates
from memrig.engine.rerun import Rerun, Scored, by_text, rerun
from memrig.engine.runner import Runner
from memrig.engine.stream import Request
from memrig.errors import InputError, MechanismError
from memrig.spec.epoch import Epoch
from memrig.spec.records import Example
from memrig.spec.sites import LayerSite, StateSite, WeightsSite
from memrig.spec.tokens import Tokens
from memrig.storage.cache import KEY_DIGITS
from memrig.storage.memory_file import hash_tensors
from memrig.training.anchors import Anchors
from memrig.training.generic_prompts import GENERIC_PROMPTS
from memrig.training.journal import Journal
from memrig.training.losses import finite
from memrig.training.vectors import VectorLoss, VectorSearch, default_loss


@frozen
class Trainer:
    """Trains a memory through its own `address` and `read`. The `write` hook gets one.

    Args:
        host: The frozen model.
        runner: The model with the memory applied.
        seed: Seeds the order of the examples.
        announce: Called before training and after each epoch.
        max_epochs: A cap for the checks, which need a memory that has changed, not a good one.
        journal: A folder for each epoch's checkpoint, so that a killed run can resume.

    Example:
        >>> bias = torch.zeros(host.hidden_size, requires_grad=True)
        >>> shared = Shared(host, Plugin)
        >>> trainer = shared.trainer([ResidualSite(1)], lambda q: bias.expand_as(q.hidden))
        >>> trainer.fit([bias], [Example("Where?", "Oslo.")], epochs=1, learning_rate=0.1)
        >>> bool(bias.any())
        True
    """

    host: Host
    runner: Runner
    seed: int
    announce: Callable[[Epoch], None] = lambda epoch: None
    max_epochs: int | None = None
    journal: Path | None = None

    def fit(
        self,
        parameters: Iterable[Tensor],
        examples: Sequence[Example | str],
        *,
        epochs: int,
        learning_rate: float,
        batch_size: int = 8,
        weight_decay: float = 0.0,
        cooldown: float = 0.0,
        anchor: float | None = None,
        tables: Sequence[Tensor] = (),
        table_learning_rate: float | None = None,
        loss: Callable[[Sequence[Scored]], Tensor] | None = None,
        after_epoch: Callable[[Epoch], bool | None] = lambda epoch: None,
    ) -> None:
        """Minimise the replies' cross-entropy plus the addresses' penalties, with AdamW.

        Args:
            parameters: The tensors to train. Their gradients are clipped to norm 1.
            examples: Questions and their replies. A string is plain text, outside any chat format.
            epochs: Passes over the examples.
            learning_rate: AdamW's learning rate.
            batch_size: Examples per step.
            weight_decay: AdamW's weight decay.
            cooldown: The final share of the steps, over which the rate falls linearly to zero.
            anchor: The weight of a KL term that holds the model to the bare one on generic
                prompts, of which each step takes half a batch. None or 0 leaves it out.
            tables: Further parameters, whose gradients are sparse. A step changes only the rows
                that it read, by SparseAdam, unclipped.
            table_learning_rate: SparseAdam's learning rate, by default `learning_rate`.
            loss: Takes the place of the cross-entropy. It gets the scores of a step's examples.
            after_epoch: Stops the training by returning True.
        """
        parameters = list(parameters)
        if not examples:
            raise InputError("there are no examples to train on")
        self._check([*parameters, *tables])
        epochs = self.capped(epochs)
        self.announce(Epoch(0, epochs))
        if not epochs:
            return
        started = time.perf_counter()
        rows = self._rows(examples)
        steps = math.ceil(len(rows) / batch_size)
        anchors, draws, anchor_rows = None, [list[int]()] * (epochs * steps), {}
        if anchor:
            anchors = Anchors.of(self.host)
            draws = _draws(epochs * steps, math.ceil(batch_size / 2), [self.seed, examples])
            anchor_rows = anchors.rows(self.runner, sorted(set(chain(*draws))), len(rows))
        lower = self.runner.path.lower_states([*rows, *anchor_rows.values()], self.runner.sites)
        optimizers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(parameters, lr=learning_rate, weight_decay=weight_decay, fused=True)
        ]
        if tables:
            optimizers.append(torch.optim.SparseAdam(tables, table_learning_rate or learning_rate))
        generator = torch.Generator().manual_seed(self.seed)

        def train_epoch(number: int, order: Tensor) -> Epoch:
            losses = penalties = divergences = 0.0
            for step, batch in enumerate(order.split(batch_size), start=(number - 1) * steps):
                taught = [rows[index] for index in batch.tolist()]
                held = [anchor_rows[index] for index in draws[step]]
                with torch.enable_grad():
                    scores, penalty = self._score(taught + held, step / (epochs * steps), lower)
                    replies = [token for row in taught for token in row.reply]
                    targets = torch.tensor(replies, device=scores.device)
                    if loss:
                        error = loss(by_text(taught, scores[: len(targets)]))
                    else:
                        error = functional.cross_entropy(scores[: len(targets)].float(), targets)
                    total = error + penalty
                    if anchor and anchors:
                        divergence = anchors.divergence(draws[step], scores[len(targets) :])
                        total = total + anchor * divergence
                        divergences += divergence.item()
                    _optimizer_step(total, parameters, tables, optimizers)
                for scheduler in schedulers:
                    scheduler.step()
                losses += error.item() * len(targets)
                penalties += penalty.item()
            tokens = sum(len(row.reply) for row in rows)
            seconds = time.perf_counter() - started
            epoch = Epoch(number, epochs, losses / tokens, penalties / steps, seconds)
            return evolve(epoch, anchor_kl=divergences / steps) if anchor else epoch

        journal = None
        if self.journal:
            trained = [*parameters, *tables]
            texts = [evolve(row, state=None) for row in rows]
            recipe = [epochs, batch_size, cooldown, anchor, [o.defaults for o in optimizers], texts]
            key = hash_tensors({str(n): t.detach() for n, t in enumerate(trained)}, repr(recipe))
            journal = Journal(self.journal / key[:KEY_DIGITS], trained, optimizers)
        saved_epochs = journal.resume() if journal else 0

        def lr_factor(step: int) -> float:
            progress = (saved_epochs * steps + step) / (epochs * steps)
            return min(1.0, (1 - progress) / cooldown) if cooldown else 1.0

        schedulers = [LambdaLR(optimizer, lr_factor) for optimizer in optimizers]
        for number in range(1, epochs + 1):
            order = torch.randperm(len(rows), generator=generator)
            if journal and number <= saved_epochs:
                epoch = evolve(Epoch(*journal.load_epoch(number)), resumed=True)
            else:
                epoch = train_epoch(number, order)
                if journal:
                    started = time.perf_counter()
                    journal.save_epoch(number, astuple(epoch))
                    epoch = evolve(epoch, journal_seconds=time.perf_counter() - started)
            stop = after_epoch(epoch)
            self.announce(epoch)
            if stop:
                break
            started = time.perf_counter()

    def fit_vectors(
        self,
        site: LayerSite,
        texts: Sequence[Sequence[Tokens]],
        initial: Tensor,
        *,
        steps: int,
        learning_rate: float,
        loss: VectorLoss = default_loss,
        stop_below: float | None = None,
        max_norms: Tensor | None = None,
    ) -> Tensor:
        """Optimise N independent vectors with Adam, many at once, and return them.

        The model has the memory's weights site, if it has one, and none of its other sites.

        Args:
            site: Where each vector is added to the output, or replaces it if the site says so.
            texts: For each vector, the texts that it is trained on. It is put at their `start`.
            initial: [N, out] the vectors to start from.
            steps: The most steps for each vector.
            learning_rate: Adam's learning rate.
            loss: From a vector's number, the vector, and its texts' `Scored`, to a scalar. By
                default the mean of their cross-entropies.
            stop_below: A vector takes no more steps once its loss is under this.
            max_norms: [N] after each step, a longer vector is scaled down to this length.
        """
        if len(texts) != len(initial) or not all(texts):
            raise MechanismError("fit_vectors needs one or more texts for each initial vector")
        self._check([])
        self.host.check_sites([site])
        groups = [self.host.requests(group) for group in texts]
        runner, steps = self._weights_only(), self.capped(steps)
        search = VectorSearch(
            runner, site, groups, steps, learning_rate, loss, stop_below, max_norms
        )
        return search.run(initial)

    def above(self, site: LayerSite, texts: Sequence[Example | str | Tokens]) -> Rerun:
        """Hold a few texts at a site, for a training loop of the mechanism's own.

        The result has the site's `inputs` and `outputs`, [N, size], at the tokens from each text's
        start, and each text's `places` among the N. Its `scores(change)` adds [N, out] to the
        outputs, and runs only what follows. The model is as in `fit_vectors`.

        Args:
            site: A site in the layers.
            texts: As `host.chat.tokens` takes them. They are run as one batch.
        """
        self._check([])
        return rerun(self._weights_only(), site, self.host.requests(texts, [site]))

    def activations(
        self, texts: Sequence[Example | str | Tokens], sites: Sequence[LayerSite | str]
    ) -> Iterator[list[Activation]]:
        """As `Host.activations`, but with the memory's weights site as it now stands.

        Args:
            texts: As `host.chat.tokens` takes them.
            sites: Sites in the layers, or the full names of any modules.
        """
        return self._weights_only().activations(self.host.requests(texts, sites), sites)

    def capped(self, epochs: int) -> int:
        """So many epochs or steps, or `max_epochs` if that is fewer."""
        return epochs if self.max_epochs is None else min(epochs, self.max_epochs)

    def _weights_only(self) -> Runner:
        sites = tuple(site for site in self.runner.sites if isinstance(site, WeightsSite))
        link = self.runner.link
        return evolve(self.runner, link=evolve(link, sites=sites) if link and sites else None)

    def _rows(self, examples: Sequence[Example | str]) -> list[Request]:
        pairs = [x for x in examples if not isinstance(x, str)]
        asked = iter(self.runner.rows([x.question for x in pairs], [x.reply for x in pairs]))
        texts = self.host.requests([x for x in examples if isinstance(x, str)])
        plain = iter(self.runner.routed(texts))
        rows = (next(plain if isinstance(x, str) else asked) for x in examples)
        return [evolve(row, index=index) for index, row in enumerate(rows)]

    def _score(
        self, rows: list[Request], progress: float, lower: LowerStates | None
    ) -> tuple[Tensor, Tensor]:
        """[K, V] logits of the rows' replies, and the addresses' penalty."""
        runner, batches = self.runner, [rows]
        if StateSite() in runner.sites:
            alike = partial(state_group, shared=runner.path.shares_states)
            batches = [list(batch) for _, batch in groupby(runner.restated(rows), alike)]
        streams = [runner.stream(batch, progress) for batch in batches]
        parts = [runner.path.score(stream, lower) for stream in streams]
        penalties = (penalty for stream in streams for penalty in stream.penalties)
        zero = torch.zeros((), device=parts[0].device)
        return parts[0] if len(parts) == 1 else torch.cat(parts), sum(penalties, start=zero)

    def _check(self, parameters: list[Tensor]) -> None:
        if any(weight.is_inference() for weight in self.host.model.parameters()):
            raise InputError(
                "the model was loaded under torch.inference_mode(), so nothing can be trained "
                "through it; load it outside"
            )
        if parameters and self.host.owns(parameters):
            raise MechanismError("the base model is frozen; train only the memory's own tensors")


def _draws(steps: int, size: int, seed: object) -> list[list[int]]:
    """The generic prompts of each step. The seed covers the examples, so that writes differ."""
    rng, places = random.Random(repr(seed)), range(len(GENERIC_PROMPTS))
    order = chain.from_iterable(rng.sample(places, len(places)) for _ in count())
    return [list(dict.fromkeys(islice(order, size))) for _ in range(steps)]


def _optimizer_step(
    loss: Tensor,
    parameters: list[Tensor],
    tables: Sequence[Tensor],
    optimizers: Sequence[torch.optim.Optimizer],
) -> None:
    if not loss.requires_grad:
        raise MechanismError("no gradient reaches the memory; build readings from its parameters")
    torch.autograd.backward(loss, inputs=[*parameters, *tables])
    norm = torch.nn.utils.clip_grad_norm_(parameters, 1.0)
    finite(loss + norm)
    for optimizer in optimizers:
        optimizer.step()
        optimizer.zero_grad()
