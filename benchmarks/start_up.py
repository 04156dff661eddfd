"""Measures how quickly snapdiff starts, beside the imports that it cannot do without. Linux only.

python benchmarks/start_up.py [--repeats 9]
"""

import argparse
import statistics
from pathlib import Path

from processes import python

SAMPLE = Path(__file__).resolve().parent.parent / "sample_snapshots" / "clones"
PAIRS = {
    "snapdiff --help": (("-m", "snapdiff", "--help"), "import typer, rich.console"),
    "import snapdiff": (("-c", "import snapdiff"), "pass"),
    "diff of a sample": (("-m", "snapdiff", "diff", SAMPLE), "import numpy, numba"),
    "the same without cached summaries": (("-m", "snapdiff", "diff", SAMPLE, "--no-cache"), "import numpy, numba"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=9)
    repeats = parser.parse_args().repeats
    for name, (own, peer) in PAIRS.items():
        rounds = [(python(*own).wall_s, python("-c", peer).wall_s) for _ in range(repeats + 1)][1:]
        own_s, peer_s = map(statistics.median, zip(*rounds, strict=True))
        print(f"{name}: {own_s:.3f} s, {own_s / peer_s:.2f} times `{peer}`")
