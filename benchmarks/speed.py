"""The tuned path beside the ordinary loop, in one run: python benchmarks/speed.py

It exits with 1 if the two disagree on a loss or an answer.
"""

import argparse
import copy
import resource
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import ordinary
import torch

from memrig import Epoch, Example, Host, Memory, load_host, training_examples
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

    memory, epochs = write(host, world, options.epochs)
    plugin: Any = memory.plugin
    tuned = {gate: timed(partial(answer, memory, gate, sets)) for gate in (0, 1)}
    # Read before the baselines run, since a process's peak never comes down.
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )

    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        stock = Host(host.model, host.chat.tokenizer)
    stock_memory, stock_epochs = write(stock, world, options.epochs)
    stock_answers = {gate: timed(partial(answer, stock_memory, gate, sets)) for gate in (0, 1)}

    with Memory(host, "kv_anticollapse", seed=SEED) as fresh:
        module = copy.deepcopy(fresh.plugin.module)  # type: ignore[attr-defined]
    module.calibrate(host.hidden([example.question for example in examples], plugin.layer))
    baseline = ordinary.train(host, module, examples, plugin.settings, SEED)

    print(f"{options.model}, {torch.get_num_threads()} threads, {host.path.kernel} kernel")
    print(f"{'seconds':<34}{'ordinary':>9}{'tuned':>9}{'ratio':>8}{'without oneDNN':>17}")
    row(
        f"training epoch, mean of {options.epochs}",
        sum(seconds for _, seconds in baseline) / options.epochs,
        *(sum(epoch.seconds for epoch in run) / options.epochs for run in (epochs, stock_epochs)),
    )
    differing = 0
    for gate, name, hooked in ((0, "bare model", None), (1, "with the memory", plugin.module)):
        generate = partial(ordinary.generate, host, hooked, plugin.layer, limit=REPLY_TOKENS)
        texts, seconds = timed(lambda generate=generate: [t for s in sets for t in generate(s)])  # type: ignore[misc]
        row(f"{len(texts)} replies, {name}", seconds, tuned[gate][1], stock_answers[gate][1])
        differing += sum(a != b for a, b in zip(texts, tuned[gate][0], strict=True))
    gap = max(abs((ep.loss or 0) - loss) for ep, (loss, _) in zip(epochs, baseline, strict=True))
    print(f"replies that differ: {differing}; largest gap in an epoch's loss: {gap:.1e}")

    rates = product_rates(host)
    reached = epoch_flops(memory, examples) / epochs[-1].seconds / 1e9
    shares = (f"{reached / rate:.0%} of {name}'s {rate:.0f}" for name, rate in rates.items())
    print(f"training reaches {reached:.0f} GFLOP/s: {', '.join(shares)}")
    print(f"peak memory of the tuned path: {peak / 1e9:.2f} GB")
    return int(differing > 0 or gap > 1e-3)


def timed(work: Callable[[], T]) -> tuple[T, float]:
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def row(name: str, baseline: float, tuned: float, stock: float) -> None:
    ratios = f"{baseline / tuned:>7.1f}x{stock:>10.2f}{baseline / stock:>6.1f}x"
    print(f"{name:<34}{baseline:>9.2f}{tuned:>9.2f}{ratios}")


def write(host: Host, world: World, count: int) -> tuple[Memory, list[Epoch]]:
    """The first epoch's time includes computing the layers below the memory."""
    memory, epochs = Memory(host, "kv_anticollapse", {"epochs": count}, seed=SEED), list[Epoch]()
    memory.write(world.records, on_epoch=epochs.append)
    return memory, epochs[1:]


def answer(memory: Memory, gate: float, sets: Sequence[Sequence[str]]) -> list[str]:
    """Set by set and traced, as a run asks them, with no help from the cache on disk."""
    memory.gate = gate
    return [
        reply.text
        for questions in sets
        for reply in memory.generate(questions, max_new_tokens=REPLY_TOKENS, trace=True)
    ]


def product_rates(host: Host) -> dict[str, float]:
    """The best GFLOP/s that each kernel reaches on a square float32 product."""
    size = 2048
    left, right = torch.randn(size, size), torch.randn(size, size)
    kernels = {"torch.mm": partial(torch.mm, left, right)}
    if host.path.kernel == "onednn":
        kernels["oneDNN"] = partial(linear.product, left, right.T)
    return {
        name: 2 * size**3 / min(timed(kernel)[1] for _ in range(10)) / 1e9
        for name, kernel in kernels.items()
    }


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
