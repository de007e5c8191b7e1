"""What each part of `kv_local` adds: python benchmarks/kv_local.py [--world wide] [--seed 101]

By address alone: whether the slot that is reached gives the answer, or where nothing answers,
whether none is reached. With --generate, answerable questions are judged by their replies.
"""

import argparse
import time
from collections.abc import Sequence
from typing import Any

from memrig import Memory, Record, load_host, names
from memrig.panels import Probe
from memrig_harness.settings import RunConfig
from memrig_harness.worlds import load_world
from memrig_harness.worlds.specificity import specificity_probes

VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "untrained keys": {"key_epochs": 0},
    "no whitening": {"whiten": False},
    "no merging": {"merge": False},
    "no rarity": {"weigh": False},
    "one hop": {"hops": 1},
    "threshold 0.6": {"threshold": 0.6},
    "no threshold": {"threshold": 1e3, "key_epochs": 0, "hops": 1},
    "untrained values": {"epochs": 0},
}
ANSWERED, UNANSWERED = ("recall", "paraphrase", "composition"), ("unknown", "locality", "control")


def reached(memory: Memory, probes: Sequence[Probe]) -> list[str | None]:
    """The reply of each question's last slot."""
    plugin: Any = memory.plugin
    held, rows = plugin.contents, memory.runner.rows([probe.question for probe in probes])
    chains: list[Any] = [row.route for row in rows]
    return [held.replies[held.gives[chain[-1]]][0] if chain else None for chain in chains]


def written(memory: Memory, records: Sequence[Record]) -> str:
    started = time.perf_counter()
    memory.write(records)
    return f"write {time.perf_counter() - started:.0f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=RunConfig().model)
    parser.add_argument("--world", default="wide")
    parser.add_argument("--seed", type=int, default=101)
    parser.add_argument("--limit", type=int)
    parser.add_argument("--offset", type=int, default=0)
    parser.add_argument("--variants", default=",".join(VARIANTS))
    parser.add_argument("--generate", action="store_true")
    parser.add_argument("--beside", help="another mechanism, whose write is timed too")
    options = parser.parse_args()
    host = load_host(options.model)
    world = load_world(options.world, options.seed, options.limit, offset=options.offset)
    sets = {name: world.probes.get(name, ()) for name in (*ANSWERED, *UNANSWERED)}
    sets["specificity"] = tuple(specificity_probes(world, range(len(world.records))))
    for variant in options.variants.split(","):
        settings = VARIANTS[variant] | ({} if options.generate else {"epochs": 0})
        with Memory(host, "kv_local", settings, seed=options.seed) as memory:
            line = [written(memory, world.records), str(memory.diagnostics())]
            for name, probes in sets.items():
                texts = reached(memory, probes)
                if name in ANSWERED and options.generate and probes:
                    replies = memory.generate([p.question for p in probes], max_new_tokens=12)
                    texts = [reply.text for reply in replies]
                right = sum(
                    names(text or "", probe.answer) if name in ANSWERED else text is None
                    for text, probe in zip(texts, probes, strict=True)
                )
                line += [f"{name} {right}/{len(probes)}"] if probes else []
        print(f"{variant:<18}", *line, sep="  ", flush=True)
    if options.beside:
        with Memory(host, options.beside, seed=options.seed) as memory:
            print(f"{options.beside:<18}", written(memory, world.records), sep="  ")


if __name__ == "__main__":
    main()
