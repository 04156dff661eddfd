"""Measures how much recording slows a program: `run` and `start()`, beside tracemalloc and memray. Linux only.

The program runs twice at the same time, alone and recorded, each on a core of its own. All that the recorder does
shares the program's core. The two swap cores four times a second, since no two cores of a shared machine are equally
fast. Two runs of one program still differ in speed, which the recorder "nothing" shows. So each figure is the median
of several rounds, with their range.

python benchmarks/overhead.py [--rounds 5] [--run-seconds 600] [--seconds 30] [--works ...] [--recorders ...]
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil
import workloads

RECORDERS = ("nothing", "run", "run-between", "start", "tracemalloc", "memray", "memray-objects")


def check_report(report):
    """A time means nothing unless the answer is right."""
    lines = Path(workloads.__file__).read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if "audit.append" in text)
    found = [(finding["holder"], *finding["sites"][:1]) for finding in report["findings"]]
    if found != [("__main__.audit[*]", f"leak workloads.py:{line}")]:
        sys.exit(f"The run found {found}, and not the planted leak.")


def ratios(plain, recorded, recorder):
    """Return the slowdown in each period of interest, over the whole seconds in which both programs were at work."""
    seconds = sorted(plain.keys() & recorded.keys(), key=int)[1:-1]
    periods = {"all": seconds}
    if recorder == "run":
        periods |= {"first minute": seconds[:60], "second half": seconds[len(seconds) // 2 :]}
    if recorder == "run-between":  # at first, the timeline has more readings than in the rest of a long run
        periods = {"second half": seconds[len(seconds) // 2 :]}
    return {name: sum(map(plain.get, own)) / sum(map(recorded.get, own)) for name, own in periods.items()}


def slowdown(work, recorder, seconds, folder):
    def start(name, *wrapper):
        command = [*wrapper, sys.executable, workloads.__file__, work, str(seconds), folder / name, name]
        warnings = subprocess.DEVNULL if name == "run-between" else None  # that it took no snapshot
        return psutil.Popen(command, stdout=subprocess.PIPE, stderr=warnings, cwd=Path(__file__).parent)

    snapdiff = (sys.executable, "-m", "snapdiff", "run", "--out", folder / "out", "--format", "json")
    # The second measures the time between snapshots, which is nearly all of a long run.
    wrappers = {"run": (*snapdiff, "--"), "run-between": (*snapdiff, "--every", "1h", "--")}
    runs = (start("plain"), start(recorder, *wrappers.get(recorder, ())))
    cores = sorted(os.sched_getaffinity(0))[:2]
    while runs[0].poll() is None:
        cores.reverse()
        for core, run in zip(cores, runs, strict=True):
            with contextlib.suppress(psutil.Error, OSError):
                for process in (run, *run.children(recursive=True)):
                    for thread in process.threads():
                        os.sched_setaffinity(thread.id, [core])
        time.sleep(0.25)
    printed = runs[1].communicate()[0]
    if recorder == "run":
        check_report(json.loads(printed))
    return ratios(*(json.loads((folder / name).read_text()) for name in ("plain", recorder)), recorder)


def measure(work, recorder, seconds, round_count):
    rounds = []
    for _ in range(round_count):
        with tempfile.TemporaryDirectory() as name:
            rounds.append(slowdown(work, recorder, seconds, Path(name)))
    periods = {name: [found[name] for found in rounds] for name in rounds[0]}
    figures = [f"{name}: {median(own):.3f} ({min(own):.3f} to {max(own):.3f})" for name, own in periods.items()]
    print(f"{work:11} {recorder:15}", *figures, sep="  ", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--run-seconds", type=int, default=600, help="for run, whose snapshots get rarer with time")
    parser.add_argument("--seconds", type=int, default=30, help="for the others")
    parser.add_argument("--works", nargs="+", choices=workloads.WORKS, default=workloads.WORKS)
    parser.add_argument("--recorders", nargs="+", choices=RECORDERS, default=RECORDERS)
    options = parser.parse_args()
    for work in options.works:
        for recorder in options.recorders:
            measure(work, recorder, options.run_seconds if recorder == "run" else options.seconds, options.rounds)
