"""Measures a capture beside pympler and guppy3, and a diff beside a capture, each in a fresh process. Linux only.

python benchmarks/capture_and_diff.py [--objects 2000000] [--repeats 3]
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import processes

HEAP = str(Path(__file__).with_name("heap.py"))


def python(*arguments):
    return processes.python(*arguments).json


def timed_diff(first, second):
    return processes.diff(first, second, expected=("__main__.Entity", "__main__.world[*]"))._asdict()


def measure(objects, repeats, folder):
    first, second, scratch = (folder / f"{name}.snapdiff" for name in ("first", "second", "scratch"))
    python(HEAP, "pair", objects, first, second)
    timed_diff(first, second)  # compiles the kernels, if they are not cached yet
    count = python("-m", "snapdiff", "show", first, "--format", "json")["objects"]
    rounds = [
        {work: python(HEAP, work, objects, scratch) for work in ("pympler", "forked", "in-process", "guppy", "pause")}
        | {"diff": timed_diff(first, second)}
        for _ in range(repeats)
    ]
    scratch.unlink()
    forked = python(HEAP, "child-memory", objects, scratch)

    def median(work, figure):
        return statistics.median(results[work][figure] for results in rounds)

    print(f"{count:,} objects, a file of {first.stat().st_size / 1e6:.0f} MB, median of {repeats}")
    for work in rounds[0]:
        print(f"  {work:11} {median(work, 'cpu_s'):6.2f} s CPU {median(work, 'wall_s'):6.2f} s wall")
    for work in ("forked", "in-process"):
        print(f"CPU time, {work} capture / pympler: {median(work, 'cpu_s') / median('pympler', 'cpu_s'):.2f}")
    for work in ("in-process", "pympler"):
        print(f"Extra bytes per object, {work}: {median(work, 'extra_bytes') / count:.0f}")
    print(f"Extra bytes per object, forked, with the pages that the child copies: {forked['child_bytes'] / count:.0f}")
    print(f"Bytes per object of the program itself: {forked['heap_bytes'] / count:.0f}")
    print(
        "The pause in capture(wait=False) / guppy3's heap(): "
        f"1/{median('guppy', 'wall_s') / median('pause', 'wall_s'):.0f}"
    )
    quickest = min(median(work, "wall_s") for work in ("forked", "in-process"))
    print(f"Wall time, diff of two files / the quicker capture: {median('diff', 'wall_s') / quickest:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        measure(options.objects, options.repeats, Path(name))
