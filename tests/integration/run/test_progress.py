"""`snapdiff run --progress` on a program that stands in for a trainer."""

import json
import sys

from tests.support.programs import slow, write_program
from tests.support.runs import snapdiff_run

TRAINER = """
import glob, time
kept, began = [], time.time()
with open("train.log", "w") as log:
    while len(glob.glob("out/*.snapdiff")) < 4 or len(kept) < 100:
        kept.append([[] for _ in range(2000)])
        print(f"[INFO] Walker. Step: {len(kept)}. Time Elapsed: {time.time() - began:.3f} s. Training.", file=log)
        time.sleep(0.02)
"""


def report_of(folder, progress):
    write_program(folder, TRAINER)
    options = ("--every", "1s", "--out", "out", "--format", "json", "--progress", progress)
    return json.loads(snapdiff_run(folder, *options, "--", sys.executable, "app.py").stdout)


@slow
def test_progress_is_compared_with_the_collectors_time_in_the_snapshots(tmp_path):
    found = report_of(tmp_path, "train.log")["slowdown"]
    assert found["source"] == "train.log" and found["bytes_per_step"] > 0
    assert found["correlations"]["collector"] is not None
    assert (found["correlations"]["swap"] is not None) == (sys.platform == "linux")


@slow
def test_missing_progress_does_not_cost_the_report(tmp_path):
    report = report_of(tmp_path, "other.log")
    assert report["findings"] and report["slowdown"] is None
    assert any("other.log does not exist" in warning for warning in report["warnings"])
