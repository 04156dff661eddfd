"""Measures the probe and the readers at ten times a usual size, beside themselves at that size. Linux only.

python benchmarks/scaling.py [--repeats 3]

The files are synthetic, but for the probe's own. `unity.py` does the same for Unity.
"""

import argparse
import json
import pickle
import statistics
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

from processes import python

HEAP = Path(__file__).with_name("heap.py")


def v8(count):
    meta = {
        "node_fields": ["type", "name", "id", "self_size", "edge_count"],
        "node_types": [["object"], "string", "number", "number", "number"],
        "edge_fields": ["type", "name_or_index", "to_node"],
        "edge_types": [["property"], "string_or_number", "node"],
    }
    nodes = ",".join(f"0,{n % 50},{2 * n + 1},32,2" for n in range(count))
    edges = ",".join(f"0,{n % 7},{5 * ((2 * n + 1) % count)},0,8,{5 * ((2 * n + 2) % count)}" for n in range(count))
    head = json.dumps({"meta": meta, "node_count": count, "edge_count": 2 * count})
    strings = json.dumps([f"name{n}" for n in range(50)])
    return f'{{"snapshot":{head},"nodes":[{nodes}],"edges":[{edges}],"strings":{strings}}}'.encode()


def cuda(count):
    stacks = [[{"filename": "train.py", "line": line, "name": "main"}] for line in range(200)]
    blocks = [
        {"size": 512, "requested_size": 500, "state": "active_allocated", "frames": stacks[n % 200]}
        for n in range(count)
    ]
    return pickle.dumps({"segments": [{"device": 0, "address": 512, "total_size": 512 * count, "blocks": blocks}]})


def traces(count):
    stacks = [(("app.py", line), ("app.py", 1)) for line in range(500)]
    return pickle.dumps(tracemalloc.Snapshot([(0, 40 + n % 90, stacks[n % 500], 2) for n in range(count)], 2))


def totals(count):
    return json.dumps([["dict", 9, 900], ["str", 9, 900], *([f"app.Type{n}", n, 9 * n] for n in range(count))]).encode()


WRITERS = {"V8": (v8, 300_000), "CUDA": (cuda, 20_000), "tracemalloc": (traces, 200_000), "pympler": (totals, 5000)}


def summarise(small, path):
    """After a small file of its kind, which loads the kernels."""
    from snapdiff import __version__
    from snapdiff.pipeline.summaries import summary_of_file

    summary_of_file(small, __version__)
    began = time.process_time()
    summary_of_file(path, __version__)
    print(json.dumps({"cpu_s": time.process_time() - began}))


def compare(name, repeats, usual, tenfold):
    rounds = [[python(*arguments) for arguments in (usual, tenfold)] for _ in range(repeats)]
    time_ratio = statistics.median(large.json["cpu_s"] / small.json["cpu_s"] for small, large in rounds)
    print(
        f"{name}: {time_ratio:.1f} times the CPU time, {rounds[0][1].peak_bytes / rounds[0][0].peak_bytes:.1f} times "
        "the peak memory"
    )


def measure(repeats, folder):
    small, usual, tenfold = (folder / name for name in ("small", "usual", "tenfold"))
    compare("probe", repeats, (HEAP, "in-process", 200_000, usual), (HEAP, "in-process", 2_000_000, tenfold))
    reading = [(__file__, "--summarise", small, path) for path in (usual, tenfold)]
    small.write_bytes((HEAP.parent.parent / "tests" / "formats" / "version-1.snapdiff").read_bytes())
    compare(".snapdiff", repeats, *reading)
    for name, (_, count) in WRITERS.items():
        for path, size in ((small, 100), (usual, count), (tenfold, 10 * count)):
            python(__file__, "--write", name, path, size)  # elsewhere, since a child's peak begins at its parent's size
        compare(name, repeats, *reading)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--summarise"]:
        summarise(*sys.argv[2:])
    elif sys.argv[1:2] == ["--write"]:
        Path(sys.argv[3]).write_bytes(WRITERS[sys.argv[2]][0](int(sys.argv[4])))
    else:
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("--repeats", type=int, default=3)
        with tempfile.TemporaryDirectory() as scratch:
            measure(parser.parse_args().repeats, Path(scratch))
