"""Measures a capture beside pympler and guppy3, and a diff beside guppy3, each in a fresh process. Linux only.

python benchmarks/capture_and_diff.py [--objects 2000000] [--repeats 3]
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import processes

HEAP = str(Path(__file__).with_name("heap.py"))
WAYS = ("forked", "in-process")
WORKS = ("pympler", *WAYS, *(f"{way} beside threads" for way in WAYS), "guppy", "pause")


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
        {work: python(HEAP, work, objects, scratch) for work in WORKS} | {"diff": timed_diff(first, second)}
        for _ in range(repeats)
    ]
    scratch.unlink()
    forked = python(HEAP, "child-memory", objects, scratch)

    def median(work, figure):
        return statistics.median(results[work][figure] for results in rounds)

    print(f"{count:,} objects, a file of {first.stat().st_size / 1e6:.0f} MB, median of {repeats}")
    for work in rounds[0]:
        print(f"  {work:25} {median(work, 'cpu_s'):6.2f} s CPU {median(work, 'wall_s'):6.2f} s wall")
    for way in WAYS:
        cpu_s, crowded_s = median(way, "cpu_s"), median(f"{way} beside threads", "wall_s")
        print(f"CPU time, {way} capture / guppy3's heap(): {cpu_s / median('guppy', 'heap_cpu_s'):.2f}")
        print(f"CPU time, {way} capture / pympler: {cpu_s / median('pympler', 'cpu_s'):.2f}")
        print(f"Wall time, {way} capture beside four busy threads / alone: {crowded_s / median(way, 'wall_s'):.2f}")
    for work in ("in-process", "pympler"):
        print(f"Extra bytes per object, {work}: {median(work, 'extra_bytes') / count:.0f}")
    print(f"Extra bytes per object, forked, with the pages that the child copies: {forked['child_bytes'] / count:.0f}")
    print(f"Bytes per object of the program itself: {forked['heap_bytes'] / count:.0f}")
    print(
        "The pause in capture(wait=False) / guppy3's heap(): "
        f"1/{median('guppy', 'heap_wall_s') / median('pause', 'wall_s'):.0f}"
    )
    diff_s = median("diff", "wall_s")
    print(f"Wall time, diff of two files / guppy3's heap() with its table: {diff_s / median('guppy', 'wall_s'):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=2_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        measure(options.objects, options.repeats, Path(name))
