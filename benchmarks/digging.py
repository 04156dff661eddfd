"""Measures `show`, `why`, `sql` and `explore` on one snapshot, each in a fresh process, beside `diff`. Linux only.

python benchmarks/digging.py [--objects 1000000 10000000] [--repeats 3]
"""

import argparse
import asyncio
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import processes

HEAP = str(Path(__file__).with_name("heap.py"))
HOLDER = "__main__.world[*]"
QUERIES = {
    "sql, by type": "SELECT type FROM objects GROUP BY type ORDER BY count(*) DESC, type LIMIT 9",
    "sql, by holder": "SELECT holder FROM objects GROUP BY holder ORDER BY count(*) DESC, holder LIMIT 9",
    "sql, a join": "SELECT DISTINCT type FROM refs JOIN objects ON target = id WHERE label = '.stats'",
}
# Each is a step of its own. Typing is left out, since only Enter searches.
STEPS = {
    "the whole tree": "t",
    "open a group": "right",
    "the growth": "g",
    "open a path": "right",
    "search for a type": "/Entity",
    "the objects of the largest group": "o",
    "the last row": "end",
    "its next page": "enter",
    "the first row": "home",
    "what it holds": "c",
    "what holds that": "h",
    "search for a path": "/__main__.world",
    "what the list holds": "c",
    "back": "escape",
    "search for a class": "/__main__.Entity.__init__",
    "what holds the function": "h",
    "what holds the class, which every instance does": "h",
    "search for a letter": "/e",
}


def drive_explorer(folder):
    """Print the CPU time from each key to the finished screen. The pilot's own waiting takes none."""
    from snapdiff.cli.explorer import Explorer
    from snapdiff.pipeline.questions import browser_of, series_in
    from snapdiff.render.sources import Sources

    async def drive():
        app, steps_s = Explorer(browser_of(series_in(folder)[0], lambda _: None), Sources([])), {}
        async with app.run_test(size=(120, 40)) as pilot:
            loaded_s = time.process_time()
            if not app.rows.row.text.startswith("__main__.world"):
                sys.exit(f"explore leads with {app.rows.row.text}")
            for name, key in STEPS.items():
                if key.startswith("/"):
                    await pilot.press("slash")
                    app.query_one("Input").value, key = key[1:], "enter"
                began = time.process_time()
                await pilot.press(key)
                await pilot.pause()
                steps_s[name] = time.process_time() - began
        print(json.dumps({"loaded_s": loaded_s, "steps_s": steps_s}))

    asyncio.run(drive())


def checked(arguments, expected):
    """A time means nothing unless the answer is right."""
    measured = processes.python("-m", "snapdiff", *arguments, "--format", "json")
    if expected.encode() not in measured.output:
        sys.exit(f"{arguments} did not name {expected}.")
    return measured


def measure(objects, repeats, folder):
    first, last = folder / "0.snapdiff", folder / "1.snapdiff"
    processes.python(HEAP, "pair", objects, first, last)
    answers = dict(zip(QUERIES, ("Entity", HOLDER, "dict"), strict=True))
    works = {
        "diff of two files": lambda: processes.diff(first, last, expected=("__main__.Entity", HOLDER)),
        "show": lambda: checked(("show", last), HOLDER),
        "why": lambda: checked(("why", last, HOLDER), "Entity"),
        **{name: lambda name=name: checked(("sql", last, QUERIES[name]), answers[name]) for name in QUERIES},
        "explore, two files": lambda: processes.python(__file__, "--drive", folder),
    }
    # The first round compiles the kernels, if they are not cached yet.
    rounds = [{name: work() for name, work in works.items()} for _ in range(repeats + 1)][1:]
    print(f"{rounds[0]['show'].json['objects']:,} objects, median of {repeats}")
    diff_s = statistics.median(results["diff of two files"].cpu_s for results in rounds)
    for name in works:
        runs = [results[name] for results in rounds]
        cpu_s = statistics.median(run.json["loaded_s"] if name.startswith("explore") else run.cpu_s for run in runs)
        peak_mb = statistics.median(run.peak_bytes for run in runs) / 1e6
        print(f"  {name:20} {cpu_s:6.1f} s CPU, {cpu_s / diff_s:4.1f} times the diff {peak_mb:6,.0f} MB")
    for step in STEPS:
        step_s = statistics.median(results["explore, two files"].json["steps_s"][step] for results in rounds)
        print(f"    {1000 * step_s:4.0f} ms  {step}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--drive", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.drive:
        drive_explorer(options.drive)
    for count in [] if options.drive else options.objects:
        with tempfile.TemporaryDirectory() as name:
            measure(count, options.repeats, Path(name))
