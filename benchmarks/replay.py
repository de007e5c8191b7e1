"""What a deletion costs beside a rebuild, and what checkpoints and the transition log cost.

python benchmarks/replay.py [--model ID|DIR|memrig:hybrid] [--records N] [--spacings 1,4,16]
"""

import argparse
import random
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial

from memrig import Host, Memory, Record, load_host
from memrig.kit import admin
from memrig_harness.run.models import source_of
from memrig_harness.settings import RunConfig
from memrig_replay.mechanism import Replay
from memrig_replay.receipts import full

STRATA = 8
"""One record is drawn from each eighth, which estimates the mean over all of them."""


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def memory_with(host: Host, records: Sequence[Record], spacing: int = 1) -> Memory:
    memory = Memory(host, Replay, {"checkpoint_every": spacing})
    memory.write(records)
    return memory


def state_bytes(memory: Memory) -> int:
    """The bytes of tensor storage that are kept alive, counting shared storage once."""
    storages = [tensor.untyped_storage() for tensor in memory.state().tensors.values()]
    return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())


def deletions(host: Host, records: Sequence[Record], spacing: int) -> None:
    rng, size = random.Random(0), len(records) // STRATA
    # Offsets come in mirrored pairs, so that the draw favours neither end.
    offsets = [n for k in rng.choices(range(size), k=STRATA // 2) for n in (k, size - 1 - k)]
    places = [stratum * size + offset for stratum, offset in enumerate(offsets)]
    memory = memory_with(host, records, spacing)

    def forgetting(place: int) -> float:
        with memory.copy() as copy:
            return timed(partial(copy.forget, [records[place].id]))

    def rebuilding() -> float:
        return timed(partial(memory_with, host, records[:-1], spacing))

    rebuilds = [rebuilding()]
    drawn: list[float] = []
    for half in (places[::2], places[1::2]):  # interleaved, since the machine's speed drifts
        drawn += map(forgetting, half)
        rebuilds.append(rebuilding())
    rebuild, mean = statistics.median(rebuilds), statistics.mean(drawn)
    newest = statistics.median(forgetting(-1) for _ in range(3))
    print(
        f"every {spacing:>3}: checkpoints {memory.diagnostics()['checkpoint_bytes']:>11,} bytes; "
        f"rebuild {rebuild:.2f} s; newest {newest:.4f} s ({newest / rebuild:.2%}); "
        f"random {mean:.2f} s ({mean / rebuild:.2f})",
        flush=True,
    )


def transition_log(host: Host, records: Sequence[Record]) -> None:
    replay = memory_with(host, records[:1]).plugin
    assert isinstance(replay, Replay)
    machine, state = replay.machine, replay.history.active
    if machine.family is None:
        return
    tokens = tuple(token for record in records for token in replay.chunk(record))[:256]
    log, receipt = machine.logged(state, tokens)[1], machine.matrices(state)
    prefill, transport = (
        1e3 * statistics.median(timed(work) for _ in range(9)) / len(tokens)
        for work in (partial(machine.advance, state, tokens), partial(full, receipt, log))
    )
    checkpoint = sum(tensor.nbytes for tensor in state.fixed.values())
    print(
        f"log {log.transition_bytes // len(tokens):,} bytes a token; checkpoint {checkpoint:,} "
        f"bytes; transport {transport:.4f} ms a token, prefill {prefill:.4f} "
        f"({transport / prefill:.2f}x)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=RunConfig().model)
    parser.add_argument("--records", type=int, default=128)
    parser.add_argument("--spacings", default="1")
    options = parser.parse_args()
    host, rng = load_host(source_of(options.model), device="cpu"), random.Random(0)
    facts = [
        admin.draw_facts(rng, [rng.choice([*admin.DOMAINS])])[0] for _ in range(options.records)
    ]
    records = [Record(str(n), admin.worded(admin.STATEMENT, fact)) for n, fact in enumerate(facts)]
    for count in (len(records) // 4, len(records) // 2, len(records)):
        size = state_bytes(memory_with(host, records[:count]))
        print(f"{count:>4} records: {size:>11,} bytes, {size // count:,} each", flush=True)
    for spacing in options.spacings.split(","):
        deletions(host, records, int(spacing))
    transition_log(host, records)


if __name__ == "__main__":
    main()
