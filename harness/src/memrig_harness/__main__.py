"""The entry point, apart from the command so that it can say when core is missing."""

import io
import sys
from importlib.util import find_spec


def main() -> int:
    if find_spec("memrig") is None:
        message = "harness: memrig-core is not installed; run `pip install ./core` in the checkout"
        print(message, file=sys.stderr)
        return 2
    from memrig_harness.cli import app

    if isinstance(sys.stdout, io.TextIOWrapper):  # a redirected Windows console is not UTF-8
        sys.stdout.reconfigure(errors="backslashreplace")
    return app.main(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
