"""Perfect retrieval: what the model can do when it is handed exactly the facts that it needs."""

from collections.abc import Sequence

from memrig import Address, hookimpl
from memrig_baselines.in_prompt import InPrompt, address_of


class Oracle(InPrompt):
    """The gold facts in the prompt. It is told which records answer each question."""

    uses_gold = True

    @hookimpl
    def address(self) -> Address:
        """Empty: the oracle retrieves only through `locate`."""
        return Address()

    @hookimpl
    def locate(self, ids: Sequence[tuple[str, ...]]) -> Address:
        return address_of(ids)
