"""Whole runs beside an earlier commit's: python benchmarks/runs.py kv_anticollapse bm25:300 …

NAME is a default run, and NAME:N one on the first N records of --world. Each starts with no cached
reply. A mechanism's shared parts are trained once for each side, and counted in each of its runs.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from command import measured

MAIN_PANELS = ("recall", "composition", "interference")


class Timing(NamedTuple):
    seconds: float
    shared: float
    """The part of `seconds` that trained shared parts."""
    peak: float
    replies: dict[tuple[str, str], str]


def install(commit: str, folder: Path) -> str:
    """Its packages and entry points, on the libraries that are installed here."""
    source, site = folder / "source", folder / "site"
    subprocess.run(["git", "clone", "--quiet", Path(__file__).parents[1], source], check=True)
    subprocess.run(["git", "-C", source, "checkout", "--quiet", commit], check=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
    subprocess.run([*pip, str(site), str(source)], check=True)
    return str(site)


def timed(job: str, world: str | None, folder: Path, site: str) -> Timing:
    mechanism, _, limit = job.partition(":")
    out = folder / job.replace(":", "-")
    arguments = ["run", "--mechanism", mechanism, "--out", str(out)]
    if limit:
        arguments += ["--world", str(Path(world or "").resolve()), "--limit", limit]
    shutil.rmtree(folder / "cache" / "bare", ignore_errors=True)
    seconds, peak = measured(arguments, folder, PYTHONPATH=site)
    cost = json.loads((out / "results.json").read_bytes())["cost"]
    shared = sum(cost["shared_seconds"].values())
    items = map(json.loads, (out / "items.jsonl").read_bytes().splitlines())
    replies = {
        (item["set"], item["prompt"]): item["output"]
        for item in items
        if item["panel"] in MAIN_PANELS
    }
    return Timing(seconds - cost["seconds"].get("shared parts", 0) + shared, shared, peak, replies)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+")
    parser.add_argument("--world", help="a file, such as CounterFact")
    parser.add_argument("--commits", nargs=2, default=["66652c5", "HEAD"])
    parser.add_argument("--keep", type=Path, help="a new folder, for the runs' files")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folders = [(options.keep or Path(scratch)).resolve() / side for side in ("old", "new")]
        sides = [
            (f, install(commit, f)) for f, commit in zip(folders, options.commits, strict=True)
        ]
        for job in options.jobs:
            old, new = (timed(job, options.world, *side) for side in sides)
            line = f"{job}: {old.seconds:.0f} s, {new.seconds:.0f} s"
            line += f" ({old.seconds / new.seconds:.2f}x); peak {old.peak:.0f}, {new.peak:.0f} MB"
            if old.shared:
                before, now = old.seconds - old.shared, new.seconds - new.shared
                line += f"; without shared parts {before:.0f} s, {now:.0f} s ({before / now:.2f}x)"
            both = old.replies.keys() & new.replies.keys()
            differing = sum(old.replies[asked] != new.replies[asked] for asked in both)
            print(f"{line}; {differing} of {len(both)} replies differ", flush=True)


if __name__ == "__main__":
    main()
