"""Starts the command line. Loading it takes long enough for a Ctrl+C to arrive."""

import gc
import sys

from snapdiff.errors import INTERRUPTED, INTERRUPTED_STATUS

_COLLECT_AFTER_OBJECTS = 500_000


def main() -> None:
    # Imports make many objects and no garbage, and collecting among them took a sixth of a small diff.
    gc.set_threshold(_COLLECT_AFTER_OBJECTS)
    try:
        from snapdiff.cli import app
    except KeyboardInterrupt:
        print(INTERRUPTED, file=sys.stderr)
        sys.exit(INTERRUPTED_STATUS)
    app.main()


if __name__ == "__main__":  # and not in a worker of --jobs
    main()
