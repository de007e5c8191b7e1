"""What `wise` and `memoir` share: a router that decides from a mean over the question."""

from typing import Any

from attrs import evolve
from torch import Tensor

from memrig import Address, ProjectionSite, Query, RouterSite, Site, hookimpl
from memrig_editors.editor import CalibratedEditor


class RoutedEditor(CalibratedEditor):
    """A subclass defines `learn`, `route` and `read`. It edits one down projection."""

    def sites(self) -> list[Site]:
        layer = self.layer_at(self.settings.layer, 27 / 32)
        self.settings = evolve(self.settings, layer=layer)
        self.site = ProjectionSite(layer, "mlp.down")
        self.router = RouterSite(self.site, from_question=True)
        self.size = self.host.projection(self.site)
        return [self.router, self.site]

    def route(self, inputs: Tensor, shares: Tensor) -> Address:
        """From [B, S, in] inputs, and each token's [B, S] share in its question's mean."""
        raise NotImplementedError

    @hookimpl
    def address(self, query: Query) -> Address:
        if not self.tensors:
            return Address()
        if query.site == self.site:
            return Address(keys=[[key] * query.mask.shape[1] for key in self.routes(query)])
        assert query.hidden is not None
        assert query.question_mask is not None
        asked = query.question_mask
        inputs = query.hidden.float().where(asked[..., None], 0)
        return self.route(inputs, asked / asked.sum(1, keepdim=True))

    def routes(self, query: Query) -> list[Any]:
        """Each row's key, at the projection. Nothing is read at the router itself."""
        keys = query.upstream[self.router].keys if query.site == self.site else None
        return [key for (key,) in keys or ()]

    def question(self, places: Tensor, prompt: tuple[int, ...]) -> Tensor:
        """Of a text's places from its start, those of its question."""
        return places[: len(self.host.chat.span(prompt))]
