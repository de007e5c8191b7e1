"""Writing 100 edits, beside the ordinary loop at equal steps: python benchmarks/editors.py FILE

Neither side stops early. The ordinary loop's time for an edit does not depend on their number,
so it is timed on a sample and scaled. It exits with 1 if the two learn different tensors.
"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from ordinary_editors import LOOPS

from memrig import Host, Memory, load_host
from memrig_editors.editor import edits
from memrig_harness.worlds import load_world

EDITS = 100
CHECKED_STEPS, TOLERANCE = 2, 0.02
"""Training magnifies rounding, so the two are compared after few steps, and in float32."""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("world", help="an editing file, such as CounterFact")
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--format", default="raw")
    parser.add_argument("--dtype")
    parser.add_argument("--mechanisms", default=",".join(LOOPS))
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--sample", type=int, default=4, help="edits for the ordinary loop")
    options = parser.parse_args()
    host = load_host(options.model, format=options.format, dtype=options.dtype)
    exact = Host(host.model, host.chat.tokenizer, format=options.format, bfloat16_training=False)
    records = load_world(options.world, 1, EDITS).records
    sample = records[:: len(records) // options.sample]

    narrow = ", training through bfloat16" if host.path.bfloat16_training else ""
    print(f"{options.model} on {host.device}, {torch.get_num_threads()} threads{narrow}")
    print(f"{len(records)} edits, {options.steps} steps: ordinary s, memrig s, ratio, difference")
    worst = 0.0
    for name in options.mechanisms.split(","):
        checked = attached(exact, name, CHECKED_STEPS)
        expected = LOOPS[name](checked.plugin, edits(sample[:2]))
        checked.write(sample[:2])
        gap = float((checked.parameters()[-1] - expected).norm() / expected.norm())
        worst = max(worst, gap if host.dtype == torch.float32 else 0)

        memory = attached(host, name, options.steps)
        loop = partial(LOOPS[name], memory.plugin)
        # MEMIT solves once for each layer, however many edits there are.
        one, several = (seconds(partial(loop, edits(part))) for part in (sample[:1], sample))
        once = max(one - (several - one) / (len(sample) - 1), 0)
        ordinary = once + (several - once) / len(sample) * len(records)
        ours = seconds(partial(memory.write, records))
        print(
            f"{name:<8}{ordinary:>9.1f}{ours:>9.1f}{ordinary / ours:>7.1f}x{gap:>9.0e}", flush=True
        )
    return int(worst > TOLERANCE)


def attached(host: Host, name: str, steps: int) -> Memory:
    memory = Memory(host, name, {"steps": steps, "stop_below": 0.0}, seed=1)
    memory.prepare()
    return memory


def seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started


if __name__ == "__main__":
    sys.exit(main())
