"""No retrieval: the model's attention does the lookup."""

from collections.abc import Sequence

from memrig import Address, Query, current, hookimpl
from memrig_baselines.in_prompt import InPrompt, address_of


class Context(InPrompt):
    """Every current fact in the prompt, before every question."""

    def worded(self, statements: Sequence[str]) -> str:
        facts = "\n".join(statements)
        return f"{facts}\n" if self.raw else f"{facts}\n\n"

    @hookimpl
    def address(self, query: Query) -> Address:
        ids = [record.id for record in current(self.records.values())]
        return address_of([ids] * len(query.mask))
