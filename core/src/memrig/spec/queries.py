"""One access to a memory: the query, the address it forms, and the reading found there.

B counts rows, S the tokens so far, T the positions asked about (the last T of the S), D the hidden
size and V the vocabulary. Rows are padded on the left. At a site that is asked once, T is 1.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from attrs import field, frozen

if TYPE_CHECKING:
    from torch import Tensor

    from memrig.spec.sites import Site

    Carry = Tensor | Sequence[Any]

ABSTENTION = "I do not know"
"""What a memory has the model say when a fact is absent or evicted."""


class Status(StrEnum):
    """The outcome of a lookup.

    Example:
        >>> Reading().status
        <Status.NONE: 'none'>
    """

    NONE = "none"  # nothing was looked up
    HIT = "hit"
    ABSENT = "absent"  # never written
    EVICTED = "evicted"  # written, then displaced


@frozen(eq=False, kw_only=True)
class Query:
    """What the model has seen, as the hooks `address` and `read` receive it.

    An address may depend on its own row's past, and on nothing else. The tensors may be the
    model's own, so never change them in place. Shapes are B rows, S tokens so far, the last T of
    them asked about, hidden size D and vocabulary size V.

    Args:
        site: Where the memory is being read.
        tokens: [B, S] token history.
        token_mask: [B, S] False on padding.
        mask: [B, T] the positions to address. What is read elsewhere is ignored.
        step: [B, T] 0 at the last prompt token, then 1, 2, … along the reply; -1 before it.
        hidden: [B, T, D] a layer's output, or the input of an MLP, a projection or the output
            head, by site. At a router site it covers all S tokens.
        output: [B, T, out] a projection's own output. At a router site, that of its source.
        question_mask: [B, S] the tokens of the user's turn, at a router site.
        scores: [B, T, V] the model's own logits, at the logits site.
        questions: Each row's question, at the prompt and state sites.
        carry: The carry that `address` last returned at this site, for these rows. None at first.
        upstream: The addresses that earlier token sites formed in this forward pass. Every
            token site also gets a router's keys, and the prompt site's. The latter depend on the
            whole question, so read by them only from step 0.
        hop: 0, or the number of follow-ups that led here.
        progress: The share of training steps done, from 0 to 1. None outside training.

    Example:
        >>> site, ids, step = LogitsSite(), torch.tensor([[5, 6, 7]]), torch.tensor([[-1, 0, 1]])
        >>> query = Query(site=site, tokens=ids, token_mask=ids > 0, mask=step >= 0, step=step)
        >>> query.tokens[query.mask]
        tensor([6, 7])
    """

    site: Site
    tokens: Tensor
    token_mask: Tensor
    mask: Tensor
    step: Tensor
    hidden: Tensor | None = None
    output: Tensor | None = None
    question_mask: Tensor | None = None
    scores: Tensor | None = None
    questions: tuple[str, ...] = ()
    carry: Carry | None = None
    upstream: Mapping[Site, Address] = field(factory=dict)
    hop: int = 0
    progress: float | None = None


@frozen(eq=False, kw_only=True)
class Address:
    """Where to read: weighted slots or exact keys. `Address()` is a miss for every row.

    Args:
        weights: [B, T, K] how much each slot is read.
        slots: [B, T, K] the slots that `weights` refers to. None means 0 … K - 1.
        keys: [B][T] exact keys, None for a miss.
        carry: Per-sequence state, as a tensor or a sequence indexed by row. The host reorders it
            with the rows.
        penalty: A scalar that the trainer adds to the loss.
        measures: Named [B, T] figures to trace beside the address, such as a query's norm.

    Example:
        >>> soft = Address(weights=torch.randn(2, 1, 16).softmax(-1))
        >>> exact = Address(keys=[[("Ada", "city")], [None]])  # the second row misses
    """

    weights: Tensor | None = None
    slots: Tensor | None = None
    keys: Sequence[Sequence[Hashable | None]] | None = None
    carry: Carry | None = None
    penalty: Tensor | None = None
    measures: Mapping[str, Tensor] = field(factory=dict)


@frozen(eq=False)
class Reading:
    """What a memory returns for an address.

    Args:
        value: What the site applies, as its class describes. None leaves the model alone.
        status: One for all positions, or [B][T]. By default HIT, or NONE without a value.
        records: [B][T] ids of the records behind the value, where the memory knows them.
        mask: [B, T] at a projection site, the positions where the value applies. By default all.
        follow_up: A further hop. Where its mask is set, what it reads replaces this reading.

    Example:
        >>> Reading(torch.zeros(1, 1, host.hidden_size), records=[[("r1",)]]).status
        <Status.HIT: 'hit'>
    """

    value: Any = None
    status: Status | Sequence[Sequence[Status]] = field(kw_only=True)
    records: Sequence[Sequence[tuple[str, ...]]] | None = field(default=None, kw_only=True)
    mask: Tensor | None = field(default=None, kw_only=True)
    follow_up: Query | None = field(default=None, kw_only=True)

    @status.default
    def _from_value(self) -> Status:
        return Status.NONE if self.value is None else Status.HIT


@frozen(eq=False)
class Snapshot:
    """Everything that a memory holds, in a form that is saved without pickle.

    Args:
        tensors: Tensors by name.
        data: Anything that JSON can hold. Tuples are loaded as lists.

    Example:
        >>> snapshot = Snapshot({"values": torch.zeros(16, 4)}, data={"slots_used": 3})
    """

    tensors: Mapping[str, Tensor] = field(factory=dict)
    data: Any = None


@frozen(kw_only=True)
class Footprint:
    """What one token's lookup uses: `address`, `read`, and applying the reading.

    Args:
        touched: The most parameters that take part.
        softmax: Whether it takes a softmax.
        matrix_products: Whether it multiplies matrices.
        floats: Whether it uses floating point. Rounding the model's state on the way in, and
            scaling the result, do not count.

    Example:
        >>> dense = Footprint(touched=4096, softmax=True, matrix_products=True, floats=True)
    """

    touched: int
    softmax: bool
    matrix_products: bool
    floats: bool
