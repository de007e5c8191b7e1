"""The tuned path beside the ordinary loop, in one run: python benchmarks/speed.py

It exits with 1 if the two disagree on a loss or an answer.
"""

import argparse
import copy
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from statistics import fmean
from typing import Any, TypeVar

import ordinary
import torch

from memrig import Epoch, Example, Host, Memory, Reply, load_host, training_examples
from memrig.engine import linear
from memrig.engine.tree import Tree
from memrig.panels import World
from memrig_harness.run.config import REPLY_TOKENS
from memrig_harness.settings import RunConfig
from memrig_harness.worlds import load_world

T = TypeVar("T")
SEED = 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=RunConfig().model, help="a Llama or a Qwen3")
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--limit", type=int)
    options = parser.parse_args()
    host = load_host(options.model, device="cpu")
    world = load_world("default", SEED, options.limit)
    examples = training_examples(world.records)
    sets = [[probe.question for probe in probes] for probes in world.probes.values()]

    exact = Host(host.model, host.chat.tokenizer, bfloat16_training=False)
    memory, epochs = write(exact, world, options.epochs)
    runs = {"float32": epochs}
    if host.path.bfloat16_training:
        runs["bfloat16"] = write(host, world, options.epochs)[1]
    plugin: Any = memory.plugin
    tuned = {gate: timed(partial(answer, memory, gate, sets)) for gate in (0, 1)}
    together = timed(partial(answer, memory, 0, [[*chain(*sets)]]))[1]

    with Memory(host, "kv_anticollapse", seed=SEED) as fresh:
        module = copy.deepcopy(fresh.plugin.module)  # type: ignore[attr-defined]
    module.calibrate(host.hidden([example.question for example in examples], plugin.layer))
    baseline = ordinary.train(host, module, examples, plugin.settings, SEED)

    print(f"{options.model}, {torch.get_num_threads()} threads, {host.path.kernel} kernel")
    print(f"{'seconds':<38}{'ordinary':>9}{'tuned':>9}{'ratio':>8}")
    for dtype, run in runs.items():
        means = fmean(seconds for _, seconds in baseline), fmean(epoch.seconds for epoch in run)
        row(f"{dtype} training epoch, mean of {options.epochs}", *means)
    differing = 0
    for gate, name, hooked in ((0, "bare model", None), (1, "with the memory", plugin.module)):
        generate = partial(ordinary.generate, host, hooked, plugin.layer, limit=REPLY_TOKENS)
        texts, seconds = timed(lambda generate=generate: [t for s in sets for t in generate(s)])  # type: ignore[misc]
        row(f"{len(texts)} replies, {name}", seconds, tuned[gate][1])
        differing += sum(a != b.text for a, b in zip(texts, tuned[gate][0], strict=True))
    print(f"the bare replies in one call, and not set by set: {together:.2f} s")
    gaps = {
        dtype: max(abs((ep.loss or 0) - loss) for ep, (loss, _) in zip(run, baseline, strict=True))
        for dtype, run in runs.items()
    }
    print(f"replies that differ: {differing}; largest gap in an epoch's loss: {gaps}")

    for dtype, run in runs.items():
        share(f"{dtype} training", epoch_flops(memory, examples) / run[-1].seconds, host, dtype)
    share("decoding", reply_flops(host, sets, tuned[0][0]) / tuned[0][1], host, "float32")
    return int(differing > 0 or gaps["float32"] > 1e-3)


def timed(work: Callable[[], T]) -> tuple[T, float]:
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def row(name: str, baseline: float, tuned: float) -> None:
    print(f"{name:<38}{baseline:>9.2f}{tuned:>9.2f}{baseline / tuned:>7.1f}x")


def share(work: str, reached: float, host: Host, dtype: str) -> None:
    """Against the best kernel's rate on a large square product."""
    size = 2048
    left, right = torch.randn(2, size, size, dtype=getattr(torch, dtype))
    kernels = [partial(torch.mm, left, right)]
    if host.path.kernel == "onednn":
        kernels.append(partial(linear.product, left, right))
    rate = 2 * size**3 / min(timed(kernel)[1] for kernel in kernels for _ in range(10))
    print(f"{work} reaches {reached / 1e9:.0f} of {rate / 1e9:.0f} GFLOP/s ({reached / rate:.0%})")


def write(host: Host, world: World, count: int) -> tuple[Memory, list[Epoch]]:
    """The first epoch's time includes computing the layers below the memory."""
    memory, epochs = Memory(host, "kv_anticollapse", {"epochs": count}, seed=SEED), list[Epoch]()
    memory.write(world.records, on_epoch=epochs.append)
    return memory, epochs[1:]


def answer(memory: Memory, gate: float, sets: Sequence[Sequence[str]]) -> list[Reply]:
    """Set by set and traced, as a run asks them, with no help from the cache on disk."""
    memory.gate = gate
    return [
        reply
        for questions in sets
        for reply in memory.generate(questions, max_new_tokens=REPLY_TOKENS, trace=True)
    ]


def reply_flops(host: Host, sets: Sequence[Sequence[str]], replies: Sequence[Reply]) -> float:
    """Products with frozen weights, for each distinct prompt token and each generated one."""
    layers = host.model.model.layers.parameters()
    weights = sum(weight.numel() for weight in layers if weight.ndim == 2)
    nodes = sum(len(Tree(host.bare().rows(questions), host.device).owners) for questions in sets)
    tokens = sum(len(reply.tokens) for reply in replies)
    head = host.model.lm_head.weight.numel()
    return float(2 * ((nodes + tokens - len(replies)) * weights + tokens * head))


def epoch_flops(memory: Memory, examples: Sequence[Example]) -> float:
    """An epoch's products with frozen weights: 2 operations forward and 2 back for each."""
    model, plugin = memory.host.model, memory.plugin
    above = model.model.layers[plugin.settings.layer + 1 :]
    weights = sum(weight.numel() for weight in above.parameters() if weight.ndim == 2)
    rows = memory.runner.rows([ex.question for ex in examples], [ex.reply for ex in examples])
    order = torch.randperm(len(rows), generator=torch.Generator().manual_seed(SEED))
    nodes = sum(
        len(Tree([rows[index] for index in batch], memory.host.device).owners)
        for batch in order.split(plugin.settings.batch_size)
    )
    scored = sum(len(row.reply) for row in rows)
    return float(4 * (nodes * weights + scored * model.lm_head.weight.numel()))


if __name__ == "__main__":
    sys.exit(main())
