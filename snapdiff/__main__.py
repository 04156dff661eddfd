"""Starts the command line. Loading it takes long enough for a Ctrl+C to arrive."""

import sys


def main() -> None:
    try:
        from snapdiff.cli import app
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
    app.main()


if __name__ == "__main__":  # and not in a worker of --jobs
    main()
