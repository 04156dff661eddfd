"""Measures how much `snapdiff run`, with its default settings, slows an allocation-heavy program. Linux only.

The program runs twice at the same time, each on a core of its own. All that snapdiff does shares the program's core.
The two swap cores every second, since no two cores of a shared machine are equally fast.

python benchmarks/run_overhead.py [--seconds 600]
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

import psutil


class Event:
    def __init__(self, number):
        self.name, self.fields = f"event {number}", {"number": number, "pair": (number, [number])}


def work(seconds, result):
    """Makes and drops about a million objects a second, beside a heap of half a million, and leaks a few."""
    world, audit = [Event(number) for number in range(80_000)], []
    steps, end = 0, time.monotonic() + seconds
    while time.monotonic() < end:
        batch = [Event(number) for number in range(500)]
        world[steps % len(world)] = max(batch, key=lambda event: event.name)
        audit.append(bytes(200))
        steps += 1
    Path(result).write_text(str(steps))


def measure(seconds, folder):
    def start(name, *wrapper):
        command = [*wrapper, sys.executable, __file__, "--seconds", str(seconds), "--work", folder / name]
        return psutil.Popen(command, stdout=subprocess.PIPE)

    snapdiff = (sys.executable, "-m", "snapdiff", "run", "--out", folder / "out", "--format", "json", "--")
    cores, runs = sorted(os.sched_getaffinity(0))[:2], (start("plain"), start("measured", *snapdiff))
    while runs[0].poll() is None:
        cores.reverse()
        for core, run in zip(cores, runs, strict=True):
            with contextlib.suppress(psutil.Error, OSError):
                for process in (run, *run.children(recursive=True)):
                    for thread in process.threads():
                        os.sched_setaffinity(thread.id, [core])
        time.sleep(1)
    report = json.loads(runs[1].communicate()[0])
    steps = {name: int((folder / name).read_text()) for name in ("plain", "measured")}
    print(
        f"Slower by {steps['plain'] / steps['measured'] - 1:.1%} over {seconds} s, with "
        f"{len(report['snapshots'])} snapshots"
    )
    line = next(n for n, text in enumerate(Path(__file__).read_text().splitlines(), 1) if "audit.append" in text)
    found = [(finding["holder"], *finding["sites"][:1]) for finding in report["findings"]]
    print(f"Found {found}")
    if len(found) != 1 or not found[0][-1].endswith(f"run_overhead.py:{line}"):
        sys.exit("That is not the planted leak.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--work", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        work(options.seconds, options.work)
    else:
        with tempfile.TemporaryDirectory() as name:
            measure(options.seconds, Path(name))
