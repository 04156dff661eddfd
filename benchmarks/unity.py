"""Measures the Unity reader on synthetic files: beside a plain Python crawl, with more objects or types, and on 4 GB.

python benchmarks/unity.py [--objects 3000000] [--gigabytes 4] [--repeats 3]

It needs about 14 GB of memory to write the files, and 8 GB in the temporary folder.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from processes import diff, python

WORK = Path(__file__).with_name("unity_work.py")
EDITOR_TYPES = 170_000


def summarised(folder, objects, repeats):
    path = folder / "objects.snap"
    python(WORK, "write_objects", path, objects)
    runs = [python(WORK, "summarise", path) for _ in range(repeats + 1)][1:]  # the first compiles the kernels
    count, seconds = runs[0].json["objects"], statistics.median(run.json["seconds"] for run in runs)
    peak_bytes = max(run.peak_bytes for run in runs)
    print(
        f"{count:,} objects, {path.stat().st_size / 1e6:.0f} MB: {seconds:.2f} s, {peak_bytes / 1e6:.0f} MB at the peak"
    )
    return path, count, seconds, statistics.median(run.json["user_s"] for run in runs)


def compare(objects, gigabytes, repeats, folder):
    path, count, seconds, user_s = summarised(folder, objects, repeats)
    crawls = [python(WORK, "crawl_plainly", path, objects // 3).json for _ in range(repeats)]
    plain_s = statistics.median(crawl["seconds"] / crawl["objects"] for crawl in crawls) * count
    print(f"  a plain Python crawl, from a third of it: {plain_s:.1f} s, or {plain_s / seconds:.1f} times as long")
    *_, tenfold_s, tenfold_user_s = summarised(folder, 10 * objects, repeats)
    print(
        f"  ten times the objects: {tenfold_s / seconds:.1f} times as long, {tenfold_user_s / user_s:.1f} in user mode"
    )
    python(WORK, "write_types", path, EDITOR_TYPES)
    seconds = statistics.median(python(WORK, "summarise", path).json["seconds"] for _ in range(repeats))
    print(f"{EDITOR_TYPES:,} types, a tenth of them in use: {seconds:.2f} s")
    path.unlink()

    files = [folder / "before.snap", folder / "after.snap"]
    for file, share in zip(files, (0.95, 1), strict=True):
        python(WORK, "write_arrays", file, int(share * gigabytes * 1e9))
    measured = diff(*files, expected=("System.Byte[]", "Recorder.frames[*]"))
    print(f"Diff of two {gigabytes} GB files: {measured.wall_s:.1f} s, {measured.private_bytes / 1e6:.0f} MB private")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=3_000_000)
    parser.add_argument("--gigabytes", type=float, default=4)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        compare(options.objects, options.gigabytes, options.repeats, Path(name))
