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
    NONE = "none"  # nothing was looked up
    HIT = "hit"
    ABSENT = "absent"  # never written
    EVICTED = "evicted"  # written, then displaced


@frozen(eq=False, kw_only=True)
class Query:
    """What the model has seen. An address may depend on its own row's past, and on nothing else.

    Its tensors may be the model's own, so a mechanism never changes them in place.
    """

    site: Site
    tokens: Tensor
    """[B, S] token history."""
    token_mask: Tensor
    """[B, S] False on padding."""
    mask: Tensor
    """[B, T] the positions to address. What is read elsewhere is ignored."""
    step: Tensor
    """[B, T] 0 at the last prompt token, then 1, 2, … along the reply; -1 before it."""
    hidden: Tensor | None = None
    """[B, T, D] a layer's output, an MLP's input or the output head's input, as the site has it."""
    scores: Tensor | None = None
    """[B, T, V] the model's own logits, at the logits site."""
    questions: tuple[str, ...] = ()
    """Each row's question, at the prompt and state sites."""
    carry: Carry | None = None
    """What `address` last returned as its carry at this site, for these rows. None at first."""
    upstream: Mapping[Site, Address] = field(factory=dict)
    """The addresses that earlier token sites formed in this forward pass.

    The logits site also gets the keys that the prompt site formed.
    """
    hop: int = 0
    """0, or the number of follow-ups that led here."""
    progress: float | None = None
    """The share of training steps done, from 0 to 1. None outside training."""


@frozen(eq=False, kw_only=True)
class Address:
    """Weighted slots or exact keys. `Address()` is a miss for every row."""

    weights: Tensor | None = None
    """[B, T, K] how much each slot is read."""
    slots: Tensor | None = None
    """[B, T, K] the slots that `weights` refers to. None means 0 … K - 1."""
    keys: Sequence[Sequence[Hashable | None]] | None = None
    """[B][T] exact keys, None for a miss."""
    carry: Carry | None = None
    """Per-sequence state: a tensor or a sequence, indexed by row. The host keeps it in step."""
    penalty: Tensor | None = None
    """A scalar that the trainer adds to the loss."""
    measures: Mapping[str, Tensor] = field(factory=dict)
    """[B, T] each: figures to trace beside the address, such as a query's norm."""


@frozen(eq=False)
class Reading:
    value: Any = None
    """What the site applies (see `memrig.sites`). None leaves the model alone."""
    status: Status | Sequence[Sequence[Status]] = field(kw_only=True)
    """One for all positions, or [B][T]."""
    records: Sequence[Sequence[tuple[str, ...]]] | None = field(default=None, kw_only=True)
    """[B][T] ids of the records behind the value, where the memory knows them."""
    follow_up: Query | None = field(default=None, kw_only=True)
    """A further hop. Where its mask is set, what it reads replaces this reading."""

    @status.default
    def _from_value(self) -> Status:
        return Status.NONE if self.value is None else Status.HIT


@frozen(eq=False)
class Snapshot:
    """Everything that a memory holds, in a form that is saved without pickle."""

    tensors: Mapping[str, Tensor] = field(factory=dict)
    data: Any = None
    """Anything that JSON can hold. It comes back as JSON gives it: tuples as lists."""


@frozen(kw_only=True)
class Footprint:
    """What `address` and `read` use at one token, with the applying of what they read."""

    touched: int
    """The most parameters that take part."""
    softmax: bool
    matrix_products: bool
    floats: bool
    """Rounding the model's state on the way in, and scaling the result, do not count."""
