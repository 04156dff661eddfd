"""Starts the command line. Loading it takes long enough for a Ctrl+C to arrive."""

import sys

from snapdiff.errors import INTERRUPTED, INTERRUPTED_STATUS


def main() -> None:
    try:
        from snapdiff.cli import app
    except KeyboardInterrupt:
        print(INTERRUPTED, file=sys.stderr)
        sys.exit(INTERRUPTED_STATUS)
    app.main()


if __name__ == "__main__":  # and not in a worker of --jobs
    main()
