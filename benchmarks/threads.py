"""torch's way of waiting against the command's, idle and under load: python benchmarks/threads.py

Each setting runs in a process of its own, since OpenMP reads it once, as torch is imported.
"""

import os
import subprocess
import sys
import time
from contextlib import ExitStack

from memrig_harness.__main__ import SPIN_COUNT


def measure() -> None:
    from memrig import Epoch, Memory, load_host
    from memrig_harness.run.execution import quieten_libraries
    from memrig_harness.settings import RunConfig
    from memrig_harness.worlds import load_world

    quieten_libraries()
    host, world = load_host(RunConfig().model, device="cpu"), load_world("default", 1, 16)
    questions = [probe.question for probe in world.probes["control_bank"][:24]]
    host.bare().generate(questions[:2], 2)
    started = time.perf_counter()
    host.bare().generate(questions, 12)
    decoding, epochs = time.perf_counter() - started, list[Epoch]()
    Memory(host, "kv_anticollapse").write(world.records, on_epoch=epochs.append, max_epochs=2)
    print(decoding, epochs[-1].seconds)


def timed(settings: dict[str, str]) -> list[float]:
    command = [sys.executable, __file__, "measure"]
    return [*map(float, subprocess.check_output(command, env=os.environ | settings).split())]


def main() -> None:
    for machine in ("idle", "one busy process"):
        with ExitStack() as stack:
            if machine != "idle":
                stack.callback(subprocess.Popen([sys.executable, "-c", "while True: pass"]).kill)
            usual, ours = timed({}), timed({"GOMP_SPINCOUNT": SPIN_COUNT})
        for work, before, after in zip(("decoding", "an epoch"), usual, ours, strict=True):
            print(f"{machine}, {work}: {before:.2f} s, {after:.2f} s ({before / after:.2f}x)")


if __name__ == "__main__":
    measure() if sys.argv[1:] == ["measure"] else main()
