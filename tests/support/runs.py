"""Runs small programs under `snapdiff run`, and reads what it records."""

import json
import shutil
import sys
from pathlib import Path

import snapdiff
from snapdiff.storage import timeline
from tests.support.programs import python, wait_until, write_program

# The script ends at once, and its exit handler lasts until two snapshots have fallen due.
LINGERS_AT_EXIT = """
import atexit, time, run_events
@atexit.register
def linger():
    ended_at = time.time()
    run_events.wait_until_snapshot_was_due()
    run_events.wait_until_snapshot_was_due()
    with open("ended-at", "w") as file:
        file.write(str(ended_at))
"""


def write_waiting_program(folder, *parts):
    """Write app.py, which may import `run_events`."""
    write_program(folder, *parts)
    shutil.copy(Path(__file__).with_name("run_events.py"), folder)


def snapdiff_run(folder, *arguments, **options):
    return python(folder, "-m", "snapdiff", "run", *arguments, check=False, **options)


def report_of(folder, source, interpreter=sys.executable, every="0.5s"):
    """Run `source` as app.py. Return the JSON report and the finished command."""
    write_waiting_program(folder, source)
    done = snapdiff_run(folder, "--every", every, "--out", "out", "--format", "json", "--", interpreter, "app.py")
    assert done.stdout, done.stderr
    return json.loads(done.stdout), done


def snapshots_after_the_script(folder):
    """The snapshots that were taken during the exit handler of `LINGERS_AT_EXIT`."""
    ended_at = float((folder / "ended-at").read_text())
    return [path for path in folder.glob("out/*.snapdiff") if snapdiff.load(path).about.taken_at > ended_at]


def wait_for_readings(path, count, span_s=0):
    """Wait until a timeline file has gained `count` readings, of which the first and last are `span_s` apart."""

    def times():
        rows = path.read_text().splitlines() if path.exists() else []
        return [float(row.partition(",")[0]) for row in rows if timeline.TOTAL in row]

    earlier = len(times())
    wait_until(lambda: len(new := times()[earlier:]) >= count and new[-1] - new[0] >= span_s, pause_s=0.05)
