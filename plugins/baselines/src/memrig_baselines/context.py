"""No retrieval: the model's attention does the lookup."""

from memrig import Address, Query, current, hookimpl
from memrig_baselines.in_prompt import InPrompt, address_of


class Context(InPrompt):
    """Every current fact in the prompt, before every question."""

    preamble, separator = "{facts}\n\n", "\n"

    @hookimpl
    def address(self, query: Query) -> Address:
        ids = [record.id for record in current(self.records.values())]
        return address_of([ids] * len(query.mask))
