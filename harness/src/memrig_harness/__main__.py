"""The entry point, apart from the command so that it can say when core is missing."""

import io
import os
import sys
from importlib.util import find_spec

SPIN_COUNT = "2000"
"""How long an OpenMP thread spins before it sleeps. At the default of 300,000, a waiting thread
burns the time that its partner needs whenever another process holds a core."""


def main() -> int:
    if find_spec("memrig") is None:
        message = "harness: memrig-core is not installed; run `pip install ./core` in the checkout"
        print(message, file=sys.stderr)
        return 2
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", SPIN_COUNT)  # read when torch is imported
    from memrig_harness.cli import app

    if isinstance(sys.stdout, io.TextIOWrapper):  # a redirected Windows console is not UTF-8
        sys.stdout.reconfigure(errors="backslashreplace")
    return app.main(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
