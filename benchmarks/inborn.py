"""`inborn` against its twin: python benchmarks/inborn.py [--panel frozen] [--seeds 0 1 2]

The twin has the same size, data and steps, and no store. Both get one conversation: three facts,
small talk, and a question. `inborn` also has each turn written. The twin sees as much of the end as
it was trained on. A row is right if greedy decoding gives exactly the reply.
"""

import argparse
import json
import math
import random
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, islice
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import torch
from torch.nn import functional

from memrig import (
    ABSTENTION,
    Host,
    Memory,
    Record,
    Status,
    Tokens,
    Triple,
    load_host,
    plain_text,
)
from memrig.storage.cache import source_digest
from memrig_inborn import phrasings
from memrig_inborn.dialogues import NOTED
from memrig_inborn.mechanism import Entry, Inborn
from memrig_inborn.store import folded
from memrig_inborn.training import CONTEXT, Recipe, train

NEAR, DISTANCES, DISTANT_STEP = 16, (16, 64, CONTEXT, 10 * CONTEXT), 5
CAPACITY = 32
TRAINED_BY = "training", "dialogues", "phrasings", "heads"


class Row(NamedTuple):
    turns: list[Record]
    question: str
    fact: Triple
    reply: str


class Oracle(Inborn):
    """Stores each fact under its true address."""

    given = ("text", "triple")

    def entries(self, records: Sequence[Record]) -> Iterator[Entry]:
        for record in records:
            if fact := record.triple:
                yield Entry(record.id, folded(fact.subject), folded(fact.relation), fact.object)


class Panel:
    def __init__(self, name: str, host: Host) -> None:
        self.data = json.loads(
            (Path(__file__).parent / "data" / f"inborn_{name}.json").read_bytes()
        )
        self.facts, self.host = [Triple(*fact) for fact in self.data["facts"]], host
        for kind in ("statements", "questions"):
            self.data[kind] = [text for text in self.data[kind] if not is_trained(kind, text)]
        self._prose = " ".join(text for document in plain_text("test") for text in document).split()

    def worded(self, kind: str, fact: Triple, rng: random.Random, *, new: bool) -> str:
        if new:
            template = rng.choice(self.data[kind])
        else:
            text = phrasings.drawn(getattr(phrasings, kind.upper()), rng)
            template = phrasings.PART.sub(lambda m: _FIELDS[m[0]], text[0].upper() + text[1:])
        return str(template.format(subject=fact.subject, relation=fact.relation, value=fact.object))

    def rows(self, *, new: bool, distance: int = NEAR, absent: bool = False) -> Iterator[Row]:
        """Beside each fact stand another of its subject, and one of its relation."""
        for number, fact in enumerate(self.facts):
            rng, others = random.Random(number), [f for f in self.facts if f != fact]
            own = rng.choice([f for f in others if f.subject == fact.subject])
            alike = rng.choice([f for f in others if f.relation == fact.relation] or others)
            stated = rng.sample([own, alike, fact], 3)
            turns = [
                Record(str(self.facts.index(f)), self.worded("statements", f, rng, new=new), (), f)
                for f in stated
                if not (absent and f == fact)
            ]
            question, passed = self.worded("questions", fact, rng, new=new), 0
            while passed < distance:
                start = rng.randrange(len(self._prose))
                text = " ".join(self._prose[start : start + 4 + 6 * (distance - passed > 64)])
                turns.append(Record(f"aside {len(turns)}", text))
                passed += len(self.host.chat.prompt(text) + self.host.chat.reply(text, NOTED))
            yield Row(turns, question, fact, f"{ABSTENTION if absent else fact.object}.")


def is_trained(kind: str, template: str) -> bool:
    """Whether training could draw this wording, whatever its capitals and last mark."""
    text = template.format(subject="S", relation="R", value="V").rstrip(".?!")
    patterns = (
        re.sub(r"[?.]", r"\\\g<0>", pattern) for pattern in getattr(phrasings, kind.upper())
    )
    endings = [text + mark for mark in ("", ".", "?")]
    return any(re.fullmatch(p, ending, re.IGNORECASE) for p in patterns for ending in endings)


_FIELDS = {"S": "{subject}", "R": "{relation}", "V": "{value}"}


def conversation(host: Host, row: Row) -> Tokens:
    chat = host.chat
    said = [t for turn in row.turns for t in (*chat.prompt(turn.text), *chat.reply("", NOTED))]
    return Tokens((*said, *chat.prompt(row.question)), tuple(chat.reply(row.question, row.reply)))


def is_right(runner: Any, request: Any) -> bool:
    (logits,) = runner.score([request])
    return bool(logits.argmax(-1).tolist() == list(request.reply))


def twin_is_right(host: Host, row: Row) -> bool:
    """It is given the last of the conversation, as much as it was trained on."""
    whole = conversation(host, row)
    (request,) = host.requests([Tokens(whole.prompt[len(whole.reply) - CONTEXT :], whole.reply)])
    return is_right(host.bare(), request)


def marks(host: Host, row: Row, *, oracle: bool = False, **settings: bool) -> dict[str, bool]:
    fact, (request,) = row.fact, host.requests([conversation(host, row)])
    key = folded(fact.subject), folded(fact.relation)
    ids = tuple(turn.id for turn in row.turns if turn.triple == fact)
    with Memory(host, Oracle if oracle else Inborn, settings) as memory:
        memory.write(row.turns)
        plugin: Any = memory.plugin
        (request,) = memory.runner.routed([attrs.evolve(request, known=ids if oracle else None)])
        right = {"reply": is_right(memory.runner, request)}
        if oracle or settings or len(request.prompt) > CONTEXT:
            return right
        ((states,),) = host.activations([Tokens(request.prompt)], [plugin.site])
        asked = plugin.emitted(request.prompt, states.output)
        held = request.route and plugin.store.exact.read(request.route).assertion
        return right | {
            "write address": any(plugin.records[id][1:] == (*key, fact.object) for id in ids),
            "read address": (asked.subject, asked.asked) == key,
            "record selected": bool(held and held.record in ids),
        }


def evicted(host: Host, panel: Panel) -> list[bool]:
    """For each key that the store has evicted, whether the reply says so."""
    rng = random.Random(0)
    with Memory(host, Inborn, {"capacity": CAPACITY}) as memory:
        texts = (panel.worded("statements", fact, rng, new=False) for fact in panel.facts)
        memory.write([Record(str(n), text) for n, text in enumerate(texts)])
        plugin: Any = memory.plugin
        read = plugin.store.exact.read
        gone = [
            panel.worded("questions", fact, rng, new=False)
            for fact in panel.facts
            if read((folded(fact.subject), folded(fact.relation))).status is Status.EVICTED
        ]
        replies = memory.generate(gone, max_new_tokens=12) if gone else []
        return [reply.text == f"{ABSTENTION}." for reply in replies]


@torch.no_grad()
def bits_per_byte(host: Host) -> float:
    text = "".join(f" {paragraph}" for document in plain_text("test") for paragraph in document)
    tokens, nats = torch.tensor(host.chat.literal(text), device=host.device), 0.0
    for start in range(0, len(tokens) - 1, CONTEXT):
        window = tokens[start : start + CONTEXT + 1]
        logits = host.model(window[None, :-1]).logits[0]
        nats += float(functional.cross_entropy(logits, window[1:], reduction="sum"))
    return nats / math.log(2) / len(text.encode())


def figures(host: Host, name: str, *, store: bool) -> Iterator[tuple[str, Sequence[bool]]]:
    def replies(rows: Iterable[Row], **way: bool) -> list[bool]:
        return [marks(host, r, **way)["reply"] if store else twin_is_right(host, r) for r in rows]

    panel = Panel(name, host)
    for title, new in (("recall", False), ("paraphrase", True)):
        rows = [*panel.rows(new=new)]
        if store:
            yield f"{title}, oracle", replies(rows, oracle=True)
            marked = [marks(host, row) for row in rows]
            for stage in ("write address", "read address", "record selected"):
                yield f"{title}, {stage}", [m[stage] for m in marked if stage in m]
            yield f"{title}, integer", replies(rows, integer=True)
            yield f"{title}, nested=false", replies(rows, nested=False)
        right = [m["reply"] for m in marked] if store else replies(rows)
        yield title, right
        # To abstain from everything, or to garble an address, earns nothing here.
        abstains = replies(compress(panel.rows(new=new, absent=True), right))
        yield f"{title}, absent once right", abstains
    alone = (
        row._replace(turns=[turn for turn in row.turns if turn.triple == row.fact])
        for row in panel.rows(new=False)
    )
    yield "one fact alone", replies(alone)
    for distance in DISTANCES:
        rows = [*islice(panel.rows(new=False, distance=distance), 0, None, DISTANT_STEP)]
        yield f"after {distance} tokens", replies(rows)
    if store:
        yield "evicted", evicted(host, panel)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--panel", default="dev", choices=("dev", "frozen"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument(
        "--kinds", nargs="+", default=["inborn", "twin"], choices=("inborn", "twin")
    )
    parser.add_argument("--steps", type=int, default=Recipe().steps)
    parser.add_argument("--device", default="cpu", help="for training")
    parser.add_argument("--models", type=Path, default=Path("runs/inborn"))
    options = parser.parse_args()
    sources = (source_digest(f"memrig_inborn.{name}") for name in TRAINED_BY)
    models = options.models / "".join(digest[:4] for digest in sources)
    for seed in options.seeds:
        for kind in options.kinds:
            folder, store = models / f"{kind}-{options.steps}-{seed}", kind == "inborn"
            if not folder.exists():
                train(
                    folder, Recipe(options.steps, seed, store, options.device), lambda epoch: None
                )
            host = load_host(str(folder), device="cpu")
            label = f"{kind:<8}{seed:<3}"
            for title, outcomes in figures(host, options.panel, store=store):
                print(f"{label}{title:<34}{sum(outcomes)}/{len(outcomes)}", flush=True)
            print(f"{label}{'bits per byte':<34}{bits_per_byte(host):.3f}", flush=True)


if __name__ == "__main__":
    main()
