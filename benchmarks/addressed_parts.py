"""Ablations of `addressed`: python benchmarks/addressed_parts.py [FILE...]

The first table tests addressing alone: the share of questions whose address holds the answer, and
of neighbouring prompts that form none. It uses `wide_dev`, and the first 200 records of each
file. The second tests the reader, by free generation.
"""

import argparse
import random
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from memrig import Example, Memory, PrimeRegistry, load_host, names, words
from memrig.panels import Probe, World
from memrig_addressed import corpus, lexicon
from memrig_addressed.addressing import Prompt
from memrig_addressed.index import FactIndex
from memrig_addressed.text import items
from memrig_addressed.vectors import Vectors
from memrig_harness.measure.scoring import is_correct
from memrig_harness.settings import RunConfig
from memrig_harness.worlds import load_world
from memrig_pkm.codebooks import e8_roots

ADDRESSING: list[dict[str, Any]] = [
    *({}, {"integer": True}, {"verbatim": False}, {"interrupted": False}, {"volunteer": False}),
    *({"labels": False}, {"hops": 1}, {"relation": "latest"}),
    *({"relation": "none", "volunteer": False}, {"threshold": -1.5}, {"threshold": 1.0}),
]
READING: list[dict[str, Any]] = [{}, {"steer": False}, {"insist": False}, {"in_reply": False}]
SETS = ("recall", "paraphrase", "reworded", "composition", "unknown", "locality")
SENTENCE = " Could you make that a proper sentence?"
MORE, GOES_ON = " Then go into some detail.", 6
Lookup = Callable[[str], str | None]
"""From a question to the value at its address, or None where none is formed."""


def addressed(memory: Memory) -> Lookup:
    plugin: Any = memory.plugin

    def lookup(question: str) -> str | None:
        (plan,) = plugin.controller.addresser.of_prompts([Prompt(question)])
        stored = plan and plugin.controller.read(plan.keys[-1]).assertion
        return (stored.value if stored else "") if plan else None

    return lookup


def by_e8(memory: Memory) -> Lookup:
    """The relation's code is its nearest E8 root. The key is the subject's prime times the code's.

    The eight axes are those along which the corpus's relations differ most.
    """
    plugin: Any = memory.plugin
    fact_index: FactIndex = plugin.fact_index
    vectors: Vectors = plugin.vectors

    def vector(text: str, subject: str) -> Any:
        content = [i.word for i in items(text) if i.is_open and i.word not in words(subject)]
        total = np.sum([vectors.of(word) for word in content or ["it"]], axis=0)
        return total / np.linalg.norm(total)

    rng, roots, primes = random.Random(0), e8_roots().numpy(), PrimeRegistry()
    means = np.array(
        [
            np.mean([vector(corpus.question(rng, relation, "X"), "X") for _ in range(20)], axis=0)
            for relation in lexicon.RELATIONS
        ]
    )
    axes = np.linalg.svd(means - means.mean(0), full_matrices=False).Vh[:8]

    def key(text: str, subject: str) -> int:
        code = int((roots @ (axes @ (vector(text, subject) - means.mean(0)))).argmax())
        return primes.register(words(subject)) * primes.register(code)

    entries = fact_index.journal.values()
    store = {key(q, entry.subject): entry.value for entry in entries for q in entry.questions}

    def lookup(question: str) -> str | None:
        mentions = fact_index.names.within(items(question))
        subjects = [fact_index.subject(fact_index.about(m.name)[0]) for m in mentions]
        return next((store[k] for s in subjects if (k := key(question, s)) in store), None)

    return lookup


def share(outcomes: Sequence[bool]) -> str:
    return f"{sum(outcomes) / len(outcomes):.3f}"


def right(lookup: Lookup, probes: Sequence[Probe]) -> str:
    return share([lookup(p.question) == (p.answer if p.records else None) for p in probes])


def addresses(memory: Memory, world: World, after: int, variants: Sequence[dict[str, Any]]) -> None:
    def judged(probe: Probe) -> bool:
        return world.invented or int(probe.id.partition("/")[0].removeprefix("record-")) > after

    sets = {
        name: [*filter(judged, world.probes[name])]
        for name in SETS
        if world.probes.get(name) and (world.invented or name != "composition")
    }
    print(f"\n{world.name:<40}", *(f"{name} ({len(probes)})" for name, probes in sets.items()))
    for settings in variants:
        with memory.copy(**settings) as other:
            print(f"{settings!s:<40}", *map(partial(right, addressed(other)), sets.values()))
    print(f"{'E8':<40}", *map(partial(right, by_e8(memory)), sets.values()))


def readings(memory: Memory, world: World) -> None:
    probes, chat = world.probes["paraphrase"], memory.host.chat
    facts = [world.history(probe.records[0])[0].triple for probe in probes]
    leads = [(f"The {t.relation} of {t.subject} is", t.object) for t in facts if t]
    print(f"\n{'':<24} asked plainly, asked for a sentence, is one, goes on, finishes its own")
    for settings in READING:
        with memory.copy(**settings) as other:
            plain, worded, longer = (
                other.generate([probe.question + ending for probe in probes], max_new_tokens=32)
                for ending in ("", SENTENCE, MORE)
            )
            examples = [Example("Say something.", f"{lead} {value}") for lead, value in leads]
            finished = []
            for example, (lead, _), logits in zip(
                examples, leads, other.runner.logits(examples), strict=True
            ):
                start = len(chat.reply(example.question, lead)) - 1
                wanted = chat.reply(example.question, example.reply)[start:-1]
                finished.append(logits[start:-1].argmax(-1).tolist() == wanted)
        columns = (
            [is_correct(reply.text, probe) for reply, probe in zip(plain, probes, strict=True)],
            [is_correct(reply.text, probe) for reply, probe in zip(worded, probes, strict=True)],
            [bool(t) and names(r.text, t.subject) for r, t in zip(worded, facts, strict=True) if t],
            [
                len(words(reply.text.partition(probe.answer)[2])) >= GOES_ON
                and is_correct(reply.text, probe)
                for reply, probe in zip(longer, probes, strict=True)
            ],
            finished,
        )
        print(f"{settings!s:<24}", *map(share, columns), repr(worded[0].text))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--model", default=RunConfig().model)
    parser.add_argument(
        "--held-out", action="store_true", help="all records, judging those after 200"
    )
    options = parser.parse_args()
    host, limit = load_host(options.model), None if options.held_out else 200
    for name in options.files if options.held_out else ("wide_dev", *options.files):
        world = load_world(name, 1, limit)
        with Memory(host, "addressed") as memory:
            memory.write(world.records)
            addresses(memory, world, 200 * options.held_out, ADDRESSING)
            if world.invented:
                readings(memory, world)


if __name__ == "__main__":
    main()
