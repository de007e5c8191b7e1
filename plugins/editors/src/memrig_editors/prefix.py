"""Prefix tuning (Li and Liang, arXiv:2101.00190): trained keys and values before every question.

As in Cartridges (Eyuboglu et al., arXiv:2506.06266), they start as the model's real cache of the
first records' text, and position 0, the attention sink, is frozen.

Deviations:
- The loss is cross-entropy on the records' examples. Cartridges distils from the model with the
  text in its context, which needs a model that answers well so.
- The cache is trained directly, with no network to generate it.
- A later write trains on its own records alone.
- A record with no examples is trained on as plain text, which teaches reciting and not answering.
"""

from collections.abc import Sequence
from itertools import cycle, islice

import torch
from attrs import frozen
from attrs.validators import ge, gt
from transformers import DynamicCache

from memrig import (
    Address,
    InputError,
    ModelState,
    Query,
    Reading,
    Record,
    Site,
    StateSite,
    Trainer,
    current,
    hookimpl,
    setting,
)
from memrig_editors.editor import Editor, lessons

OPENING = "Remember these facts."


@frozen
class PrefixSettings:
    tokens: int = setting(64, "The cache's length, after the chat template's opening", ge(1))
    epochs: int = setting(25, "The most passes over the examples", ge(1))
    batch_size: int = setting(16, "Examples in a training step", ge(1))
    learning_rate: float = setting(0.05, "AdamW's learning rate", gt(0))
    stop_below: float = setting(0.02, "It is done after an epoch of this mean loss", ge(0))
    anchor: float | None = setting(None, "Weight of a KL term on generic prompts", ge(0))


class Prefix(Editor):
    """Prefix tuning: a trained cache of keys and values, which every question follows."""

    Settings = PrefixSettings
    settings: PrefixSettings
    given = ("text", "examples")
    learned = ("trained",)

    def sites(self) -> list[Site]:
        cache = DynamicCache(config=self.host.config)
        if any(cache.is_linear):
            raise InputError("prefix trains attention's cache, and this model has recurrent layers")
        return [StateSite()]

    def learn(self, records: Sequence[Record], trainer: Trainer) -> None:
        settings = self.settings
        if not self.tensors:
            self._start(" ".join(record.text for record in current(records)))
        trainer.fit(
            [tensor.requires_grad_() for tensor in self.parameters()],
            lessons(records),
            epochs=settings.epochs,
            learning_rate=settings.learning_rate,
            batch_size=settings.batch_size,
            cooldown=0.3,
            anchor=settings.anchor,
            after_epoch=lambda epoch: (epoch.loss or 0) < settings.stop_below,
        )

    @torch.no_grad()
    def _start(self, text: str) -> None:
        """The cache of one exchange, whose reply is the text, repeated or cut to length."""
        host = self.host
        host.check_fits([OPENING], self.settings.tokens)
        reply = host.chat.reply(OPENING, text[: 32 * self.settings.tokens].strip() or OPENING)[:-1]
        tokens = [*host.chat.prompt(OPENING), *islice(cycle(reply), self.settings.tokens)]
        cache = DynamicCache()  # with no configuration, a sliding window drops nothing
        host.model(
            input_ids=torch.tensor([tokens], device=host.device), cache=cache, use_cache=True
        )
        for n, (keys, values, *_) in enumerate(cache):
            for kind, whole in (("keys", keys.float()), ("values", values.float())):
                self.tensors[f"sink.{n}.{kind}"] = whole[:, :, :1].clone()
                self.tensors[f"trained.{n}.{kind}"] = whole[:, :, 1:].clone()
        self.data |= {"tokens": tokens, "layers": len(cache)}

    @hookimpl
    def address(self) -> Address:
        return Address()

    @hookimpl
    def read(self, query: Query) -> Reading:
        if not self.tensors:
            return Reading()

        def whole(name: str) -> torch.Tensor:
            parts = self.tensors[f"sink.{name}"], self.tensors[f"trained.{name}"]
            return torch.cat(parts, dim=2).to(self.host.dtype)

        layers = [(whole(f"{n}.keys"), whole(f"{n}.values")) for n in range(self.data["layers"])]
        state = ModelState(DynamicCache(layers, self.host.config), tuple(self.data["tokens"]))
        return Reading([state] * len(query.mask))
