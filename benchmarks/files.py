"""Time and memory against the number of facts in a file: python benchmarks/files.py

Each command runs in a process of its own, on a tiny random model, so that the harness's own work
is most of what is timed. One fact in four leads to a second hop, and half share one relation.
"""

import argparse
import tempfile
from pathlib import Path

from command import measured

from memrig.conformance import tiny_host


def facts(count: int) -> str:
    rows = []
    for n in range(count):
        relation, kind = "mayor" if n % 2 else f"sight {n % 50}", "Guide" if n % 4 else "Town"
        rows.append(f"Town {n},{relation},{kind} {n + 1}\n")
    return "subject,relation,object\n" + "".join(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mechanism", default="sieve")
    parser.add_argument("--sizes", default="10,1000,10000")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        host = tiny_host()
        host.model.save_pretrained(f"{folder}/model")
        host.chat.tokenizer.save_pretrained(f"{folder}/model")
        for size in map(int, options.sizes.split(",")):
            Path(folder, "facts.csv").write_text(facts(size))
            run = [
                "run",
                "--mechanism",
                options.mechanism,
                "--model",
                "model",
                "--world",
                "facts.csv",
            ]
            run += ["--set", "max_new_tokens=1", "--set", "reasoning_tokens=1"]
            for command in (["world", "facts.csv"], run):
                seconds, peak = measured(command, folder)
                print(
                    f"{size:>6} facts, {command[0]:<5} {seconds:6.1f} s {peak:6.0f} MB", flush=True
                )


if __name__ == "__main__":
    main()
