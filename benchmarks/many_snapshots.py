"""Measures the memory of a diff of 200 snapshots beside that of 2, and what jobs and the cache save. Linux only.

python benchmarks/many_snapshots.py [--snapshots 200]
"""

import argparse
import os
import tempfile
from pathlib import Path

import processes

PROGRAM = """
import sys, snapdiff
class Entity:
    def __init__(self, number):
        self.name, self.place = f"entity {number}", [number, 0.5]
world, log = [Entity(number) for number in range(25_000)], []
for number in range(int(sys.argv[2])):
    log += [Entity(number) for _ in range(30)]
    world[number] = Entity(number)
    snapdiff.capture(f"{sys.argv[1]}/{number}.snapdiff")
"""


def measure(count, folder):
    os.environ["SNAPDIFF_CACHE_DIR"] = str(folder / "cache")
    processes.python("-c", PROGRAM, folder / "series", count)

    def diff(*arguments):
        return processes.diff(*arguments, expected=("__main__.Entity", "__main__.log[*]"))

    ends = [folder / "series" / f"{number}.snapdiff" for number in (0, count - 1)]
    diff(*ends)  # compiles the kernels, if they are not cached yet
    pair, cold, warm = diff(*ends), diff(folder / "series"), diff(folder / "series")
    parallel = diff(folder / "series", "--no-cache", "--jobs", 2)
    print(
        f"Peak memory: {cold.peak_bytes / 1e6:.0f} MB for {count}, {cold.peak_bytes / pair.peak_bytes:.2f} "
        "times that of 2"
    )
    print(
        f"Wall time: {cold.wall_s:.1f} s; {warm.wall_s / cold.wall_s:.2f} of that cached, "
        f"{parallel.wall_s / cold.wall_s:.2f} with 2 jobs"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--snapshots", type=int, default=200)
    with tempfile.TemporaryDirectory() as name:
        measure(parser.parse_args().snapshots, Path(name))
