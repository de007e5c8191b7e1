"""What a panel is given and what it returns. Panels are found in the group `memrig.panels`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from attrs import field, frozen

from memrig.spec.settings import NoSettings

if TYPE_CHECKING:
    from torch import Tensor

    from memrig.engine.decoding import Reply
    from memrig.engine.host import Host
    from memrig.engine.trace import Access
    from memrig.memory import Memory
    from memrig.spec.epoch import Epoch
    from memrig.spec.records import Example, Record


@frozen(kw_only=True)
class Probe:
    """A question with all that is needed to score it. A mechanism sees only the question."""

    id: str
    question: str
    answer: str
    aliases: tuple[str, ...] = ()
    rivals: Collection[str] = ()
    """The wrong answers: a reply that also names one of them is wrong."""
    records: tuple[str, ...] = ()
    """The ids of the records that answer it, hop by hop."""
    template: str = ""
    """The same for probes that differ only in their subject."""
    bridge: str | None = None
    """The first hop's answer, in a two-hop question."""
    case: str = ""
    """Probes that share one are wordings of one question, which passes if any of them does."""
    also: tuple[str, ...] = ()
    """Where the answer is a list, its other values. A reply must give them all."""
    passed_through: tuple[str, ...] = ()
    """The answers of any hops between the first and the last."""
    unwritten: int = 0
    """How many of its hops have no record, and so need the model's own knowledge."""
    kind: str = ""
    """What its file calls this sort of question, or its relation."""
    foils: tuple[str, ...] = ()
    """What the answer should be preferred to: an edit's old answers, or a neighbour's edit."""

    @property
    def expected(self) -> str:
        return ", ".join((self.answer, *self.also))


@frozen(kw_only=True)
class World:
    name: str
    records: tuple[Record, ...]
    probes: Mapping[str, tuple[Probe, ...]]
    """The sets that are asked, by name: recall, paraphrase, composition, control and so on."""
    phrasings: tuple[Probe, ...]
    """Every training question, for measuring the addresses that they form."""
    words: frozenset[str]
    """The invented words. One of them in a control reply is leakage."""
    development: bool = False
    """True if panels that bring their own facts should use the phrasings kept for tuning."""
    invented: bool = True
    """False for facts from a file. The model may know those, and no seed changes them."""
    notes: tuple[str, ...] = ()
    """Notes for the user on how its file was read."""

    def history(self, id: str) -> tuple[Record, Sequence[Record]]:
        """A record, and every record with its key."""
        return self._histories[id]

    @cached_property
    def _histories(self) -> dict[str, tuple[Record, list[Record]]]:
        by_key = defaultdict(list)
        for record in self.records:
            by_key[record.key or record.id].append(record)
        return {record.id: (record, history) for history in by_key.values() for record in history}


@frozen
class Metric:
    """`Metric()` is n/a. `low` and `high` bound a 95% interval, where the figure has one."""

    value: float | None = None
    n: int = 0
    low: float | None = None
    high: float | None = None


Table = Mapping[str, Mapping[str, Metric]]
"""Figures by row, then by column."""


@frozen
class Finding:
    """What the figures say, in a sentence. `passed` is None where nothing passes or fails."""

    text: str
    passed: bool | None = None
    code: str = field()
    """Which conclusion this is, for programs to read: by default passed, failed or noted."""

    @code.default
    def _from_passed(self) -> str:
        return "noted" if self.passed is None else "passed" if self.passed else "failed"


KNOWLEDGE, SIDE_EFFECTS, COST = "Knowledge", "Side effects", "Cost"
"""The tables of a comparison that panels share."""


@frozen
class Column:
    """How a metric appears in `harness compare`, and in the summary that ends a run."""

    metric: str
    title: str
    table: str = ""
    """Empty puts it in the panel's own table."""
    headline: str | None = field(default=None, kw_only=True)
    """A few words on what it counts. If set, the metric appears in the summary, beside
    `bare_METRIC` and `chance_METRIC` where those are measured."""
    paired_on: str = field(default="", kw_only=True)
    """The set of items used for paired tests between runs."""
    new_per_seed: bool = field(default=False, kw_only=True)
    """True for a rate whose questions differ by seed, so that counts can be pooled over seeds."""
    depends_on: tuple[str, ...] = field(default=(), kw_only=True)
    """The panel's settings in which compared runs must agree."""


@frozen(kw_only=True)
class Item:
    """One line of items.jsonl."""

    panel: str
    set: str
    id: str
    prompt: str
    expected: str
    output: str
    correct: bool
    truncated: bool
    near_tie: bool
    details: Mapping[str, Any] = field(factory=dict)
    variant: bool = False
    """True if it was not asked in the run's usual way, so `truncated` and `near_ties` skip it."""


@frozen(kw_only=True)
class Measurement:
    summary: str = ""
    """One plain sentence, for the run's verdict."""
    metrics: Mapping[str, Metric] = field(factory=dict)
    tables: Mapping[str, Table] = field(factory=dict)
    findings: Mapping[str, Finding] = field(factory=dict)
    checks: Mapping[str, Finding] = field(factory=dict)
    """Findings whose failure makes the whole run invalid."""
    items: Sequence[Item] = ()
    cost: Mapping[str, Any] = field(factory=dict)
    """Figures that have no interval, or that vary with the machine."""
    details: Mapping[str, Any] = field(factory=dict)


class Bench(Protocol):
    """A world and a memory. Panels ask only through it, so all share a decoder and scorer."""

    world: World
    memory: Memory
    seed: int
    max_new_tokens: int
    progress: Callable[[int, int], None]
    """Reports a long panel's progress, as (steps done, total steps)."""

    def ask(self, name: str, *, again: bool = False, known: bool = False) -> Sequence[Reply]:
        """The replies to a probe set, cached until the memory changes. `again` skips the cache.

        `known` substitutes the known-good address of each probe's records.
        """

    def bare(self, name: str, *, until_changed: bool = False) -> Sequence[Reply]:
        """The bare model's replies to that set, from the same path and batch layout.

        With `until_changed`, a large set's are only good for telling whether the memory changed
        their text: each stops where it parts from the memory's, and where the memory read nothing,
        its reply stands for the bare one.
        """

    def score(self, panel: str, name: str, replies: Sequence[Reply]) -> list[Item]:
        """The replies to a probe set, marked right or wrong. Its sample's have a `bare_output`."""

    def generate(
        self,
        probes: Sequence[Probe],
        *,
        max_new_tokens: int | None = None,
        known: bool = False,
        thinking: bool = False,
        sample_seed: int | None = None,
        trace: bool = True,
    ) -> list[Reply]:
        """Replies to any probes. They are greedy, or with `sample_seed` drawn at temperature 1.

        `thinking` uses the model's thinking mode, if it has one. The length limit defaults to the
        run's.
        """

    def generate_bare(
        self, probes: Sequence[Probe], *, max_new_tokens: int | None = None, thinking: bool = False
    ) -> list[Reply]:
        """The bare model's replies to them."""

    def unchanged(self, probes: Sequence[Probe], replies: Sequence[Reply]) -> list[bool]:
        """Whether each traced reply is the bare model's, which is generated only while it is."""

    def continuations(
        self, probes: Sequence[Probe], tokens: int, top_k: int, *, bare: bool = False
    ) -> list[str]:
        """Texts of exactly so many tokens, each drawn from the `top_k` best that end no reply."""

    def item(
        self, panel: str, name: str, probe: Probe, reply: Reply, bare: Reply | None = None
    ) -> Item:
        """One reply from `generate`, marked, as an item of the set `name`."""

    def accesses(self, probes: Sequence[Probe]) -> list[tuple[Access, ...]]:
        """The accesses that each prompt causes. Nothing is generated."""

    def logits(
        self,
        examples: Sequence[Example],
        records: Sequence[tuple[str, ...]] | None = None,
        *,
        bare: bool = False,
        stepwise: bool = False,
    ) -> list[Tensor]:
        """Each reply's teacher-forced logits, [R, V], from one pass or token by token.

        `records` are those that answer each example. Only a `uses_gold` mechanism is told them.
        """

    def likelihoods(self, examples: Sequence[Example], *, bare: bool = False) -> Iterator[Tensor]:
        """The log probability of each token of each reply, under teacher forcing."""

    def rate(self, outcomes: Iterable[bool]) -> Metric:
        """The share that are true, with its n and Wilson's interval."""

    def sampled(self) -> Bench:
        """This bench, with each of a file's large sets cut down to the run's `sample`."""

    def sample_of(self, count: int) -> Sequence[int]:
        """The places to ask about among so many: all, or for a file the run's `sample`."""

    def about(self, world: World) -> Bench:
        """This memory, with another world's questions."""

    def holding(self, memory: Memory) -> Bench:
        """This world, with another memory that has the same sites."""

    def fresh(self, world: World, **settings: Any) -> AbstractContextManager[Bench]:
        """Another world, with an empty memory of this mechanism that is detached afterwards."""


class Panel:
    """Measures and returns data. Each run makes its own instance."""

    Settings: ClassVar[type] = NoSettings
    """An attrs class, as for a mechanism. Users change them with `--set`."""
    columns: Sequence[Column] | None = None
    """None shows all its metrics in a table of its own, and pairs each set of its items. `measure`
    may add those that depend on the world."""
    settings: Any
    """Set by the run before it calls any method."""

    def check(self, host: Host, world: World) -> None:
        """Fires before any long work. Raise an `InputError` for what could not be measured."""

    def watch(self, bench: Bench, epoch: Epoch) -> None:
        """Fires as each training epoch ends, if the mechanism trains."""

    def wrote(self, bench: Bench, count: int) -> None:
        """Fires after each write of a run with a `write_size`. `count` records are now written."""

    def measure(self, bench: Bench) -> Measurement:
        """Fires once, after all writes. Leave the memory and its gate as they were."""
        raise NotImplementedError
