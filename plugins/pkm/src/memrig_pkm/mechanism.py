"""The product-key memory's hooks."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import attrs

from memrig import (
    Address,
    Footprint,
    Host,
    InputError,
    MlpSite,
    ModulePlugin,
    Query,
    Reading,
    Record,
    Site,
    Trainer,
    hookimpl,
    training_examples,
)
from memrig_pkm.codebooks import CODEBOOKS
from memrig_pkm.module import IntegerKeys, ProductKeys
from memrig_pkm.settings import FAT, LEAN, PkmSettings


class Pkm(ModulePlugin):
    """Product-key memory: a large table beside a layer's MLP, or in its place."""

    Settings = PkmSettings
    settings: PkmSettings
    module: ProductKeys
    lists = "in one write"
    given = ("examples",)
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "lean": {"settings": LEAN},
        "fat": {"settings": FAT},
        "anchored": {"settings": {"anchor": 1.0}},
    }

    @hookimpl
    def attach(self, host: Host, seed: int) -> list[Site]:
        layer = 4 * host.depth // 5 if self.settings.layer is None else self.settings.layer
        self.settings = attrs.evolve(self.settings, layer=layer, **_sizes(self.settings))
        self.module = ProductKeys(host.hidden_size, self.settings, seed).to(host.device)
        self._export: tuple[list[int], IntegerKeys] | None = None
        return [MlpSite(layer, self.settings.replace)]

    @hookimpl
    def write(self, records: Sequence[Record], trainer: Trainer) -> None:
        table = self.module.table
        trainer.fit(
            [parameter for parameter in self.parameters() if parameter is not table],
            training_examples(records),
            epochs=self.settings.epochs,
            learning_rate=self.settings.learning_rate,
            batch_size=self.settings.batch_size,
            cooldown=0.3,
            anchor=self.settings.anchor,
            tables=[table],
            table_learning_rate=self.settings.table_learning_rate,
        )

    @hookimpl
    def address(self, query: Query) -> Address:
        assert query.hidden is not None
        rows, weights = self._float_or_integer_keys(query).address(query.hidden)
        return Address(slots=rows, weights=weights)

    @hookimpl
    def read(self, address: Address, query: Query) -> Reading:
        assert address.slots is not None
        assert address.weights is not None
        return Reading(self._float_or_integer_keys(query).read(address.slots, address.weights))

    @hookimpl
    def footprint(self) -> Footprint:
        settings, table = self.settings, self.module.table
        rows = settings.heads * (1 if settings.mix == "hard" else settings.top_k)
        addressing = sum(parameter.numel() for parameter in self.parameters()) - table.numel()
        return Footprint(
            touched=addressing + min(rows, len(table)) * table.shape[1],
            softmax=settings.mix == "softmax",
            matrix_products=True,
            floats=not settings.integer,
        )

    def _float_or_integer_keys(self, query: Query) -> ProductKeys | IntegerKeys:
        if not self.settings.integer or query.progress is not None:
            return self.module
        # `_version` counts a tensor's in-place changes, so a stale export is rebuilt.
        versions = [parameter._version for parameter in self.parameters()]
        if self._export is None or self._export[0] != versions:
            self._export = versions, IntegerKeys(self.module)
        return self._export[1]


def _sizes(settings: PkmSettings) -> dict[str, Any]:
    if settings.codebook == "learned":
        sizes = {name: getattr(settings, name) or LEAN[name] for name in ("sub_keys", "query_size")}
    else:
        count, width = CODEBOOKS[settings.codebook]().shape
        sizes = {"sub_keys": count, "query_size": 2 * width}
        for name, size in sizes.items():
            if getattr(settings, name) not in (None, size):
                raise InputError(
                    f"the {settings.codebook} codebook has {name}={size}; leave it unset"
                )
    if settings.top_k > sizes["sub_keys"]:
        raise InputError(f"top_k is {settings.top_k}, but there are {sizes['sub_keys']} sub-keys")
    return sizes
