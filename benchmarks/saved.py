"""`harness ask` and `forget` on a large memory and a small one: python benchmarks/saved.py

Each command runs in a process of its own, and is timed from when its model has been loaded. The
memory is a short run's, with the rest of its facts added by `harness write`.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from memrig_harness import __main__ as entry
from memrig_harness.settings import RunConfig

RELATIONS = ("mayor", "river", "twin town", "oldest bridge")
SYLLABLES = [consonant + vowel for consonant in "bdfklmnprstv" for vowel in "aeiou"]
RUN_FACTS = 8


def name(number: int) -> str:
    return "".join(SYLLABLES[number // 60**place % 60] for place in range(4)).title()


def facts(numbers: range) -> str:
    """Four facts for each subject, each with a value of its own."""
    rows = (f"{name(n // 4)} Cross,{RELATIONS[n % 4]},{name(7 * n + 3)}\n" for n in numbers)
    return "subject,relation,object\n" + "".join(rows)


def timed_command() -> None:
    """The real command, with a clock that starts when the model is there."""
    from memrig_harness.run import execution

    host_for, loaded = execution.host_for, []

    def clocked(*arguments: Any) -> Any:
        host = host_for(*arguments)
        loaded.append(time.perf_counter())
        return host

    execution.host_for = clocked  # type: ignore[assignment]
    del sys.argv[1]
    status = entry.main()
    print(time.perf_counter() - loaded[0])
    sys.exit(status)


def harness(*arguments: str) -> float:
    command = [sys.executable, __file__, "timed", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr)
    return float(done.stdout.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=RunConfig().model)
    parser.add_argument("--mechanisms", default="bm25,sieve")
    parser.add_argument("--sizes", default="1000,100000")
    options = parser.parse_args()
    os.environ["GOMP_SPINCOUNT"] = entry.SPIN_COUNT  # `timed_command` imports torch early
    question = f"What is the river of {name(100)} Cross?"
    with tempfile.TemporaryDirectory() as folder:
        file, run, grown = (f"{folder}/{part}" for part in ("facts.csv", "run", "grown"))
        for mechanism in options.mechanisms.split(","):
            Path(file).write_text(facts(range(RUN_FACTS)))
            flags = "--model", options.model, "--world", file, "--panels", "recall", "--overwrite"
            harness("run", "--mechanism", mechanism, "--out", run, *flags)
            seconds = []
            for size in map(int, options.sizes.split(",")):
                shutil.copytree(run, grown)
                Path(file).write_text(facts(range(RUN_FACTS, size)))
                commands = ("write", file), ("ask", question), ("forget", "record-500")
                seconds.append({verb: harness(verb, grown, what) for verb, what in commands})
                shutil.rmtree(grown)
            for verb, first in seconds[0].items():
                times = ", ".join(f"{spent[verb]:.2f} s" for spent in seconds)
                print(f"{mechanism} {verb}: {times} ({seconds[-1][verb] / first:.1f}x)", flush=True)


if __name__ == "__main__":
    timed_command() if sys.argv[1:2] == ["timed"] else main()
