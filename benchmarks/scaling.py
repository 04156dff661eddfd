"""Measures the probe and each reader at ten times a usual size, beside themselves at that size. Linux only.

python benchmarks/scaling.py [--repeats 3] [KIND...]

The files are synthetic, but for the probe's own. `unity.py` does the same for Unity.
"""

import argparse
import contextlib
import io
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from processes import python

ROOT = Path(__file__).resolve().parent.parent
HEAP = Path(__file__).with_name("heap.py")


def synthetic_kinds():
    sys.path.append(str(ROOT))
    from tests.support.synthetic import KINDS

    return KINDS


def write(name, folder):
    kind = synthetic_kinds()[name]
    counts = (kind.usual // 20, kind.usual, 10 * kind.usual)
    return [kind.command(Path(folder, str(count)), count) for count in counts]


def run(small, command):
    """After a small command of its kind, so that start-up is left out of the time."""
    from snapdiff.__main__ import main

    for arguments in (small, command):
        sys.argv[1:], began, began_user = arguments, time.process_time(), os.times().user
        with contextlib.redirect_stdout(io.StringIO()):
            try:
                main()
            except SystemExit as ending:
                if ending.code:
                    raise
    return {"cpu_s": time.process_time() - began, "user_s": os.times().user - began_user}


def elsewhere(work, *arguments):
    """The arguments for a process of its own, since a child's peak memory begins at its parent's size."""
    return __file__, "--work", json.dumps([work.__name__, *arguments])


def compare(name, repeats, usual, tenfold):
    rounds = [[python(*arguments) for arguments in (usual, tenfold)] for _ in range(repeats)]
    usual_s, tenfold_s, usual_user_s, tenfold_user_s = (
        statistics.median(run.json[key] for run in runs)
        for key in ("cpu_s", "user_s")
        for runs in zip(*rounds, strict=True)
    )
    print(
        f"{name}: {tenfold_s / usual_s:.1f} times the CPU time of {usual_s:.2f} s, "
        f"{tenfold_user_s / usual_user_s:.1f} in user mode, "
        f"{rounds[0][1].peak_bytes / rounds[0][0].peak_bytes:.1f} times the peak memory",
        flush=True,
    )


def measure_probe(repeats, folder):
    usual, tenfold = ([f"{folder}/{size}-{number}" for number in range(2)] for size in ("usual", "tenfold"))
    compare("probe", repeats, (HEAP, "in-process", 200_000, usual[0]), (HEAP, "in-process", 2_000_000, tenfold[0]))
    python(HEAP, "pair", 200_000, *usual)
    python(HEAP, "pair", 2_000_000, *tenfold)
    small = ["diff", "--no-cache", str(ROOT / "sample_snapshots" / "clones")]
    compare(".snapdiff", repeats, *(elsewhere(run, small, ["diff", *files]) for files in (usual, tenfold)))


def kind_names():
    return list(synthetic_kinds())


def measure(name, repeats, folder):
    small, *commands = python(*elsewhere(write, name, folder)).json
    compare(name, repeats, *(elsewhere(run, small, command) for command in commands))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", help="the start of a kind's name")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--work", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        print(json.dumps(globals()[options.work[0]](*options.work[1:])))
        sys.exit()
    for name in ("probe", *python(*elsewhere(kind_names)).json):
        if name.startswith(tuple(options.kinds or [""])):
            with tempfile.TemporaryDirectory() as scratch:
                measure_probe(options.repeats, scratch) if name == "probe" else measure(name, options.repeats, scratch)
