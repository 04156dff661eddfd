"""`snapdiff run` as a wrapper: its refusals, and the program's streams, status and signals."""

import os
import signal
import sys

import pytest

from tests.support.programs import SNAPDIFF, linux_only, slow, started, write_program
from tests.support.runs import snapdiff_run, wait_for_readings

# It writes without a buffer, since print() fails in a handler that has interrupted another print().
COUNTS_SIGNALS = """
import os, signal, time
for number in (signal.SIGINT, signal.SIGUSR1, signal.SIGHUP):
    signal.signal(number, lambda number, _: os.write(1, signal.Signals(number).name.encode() + b"\\n"))
os.write(1, b"ready\\n")
while True:
    time.sleep(0.05)
"""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--", "train.py"), "snapdiff run -- python train.py"),
        (("python train.py",), "leave out the quotes"),
        (("--", "SEED=1", "python"), "in front of snapdiff"),
        (("--every", "soon", "--", sys.executable), "soon is not a length of time"),
    ],
)
def test_run_that_cannot_start_says_why_and_leaves_no_folder(tmp_path, arguments, message):
    done = snapdiff_run(tmp_path, *arguments)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, os.listdir(tmp_path)) == (2, []) and message in line


def test_earlier_snapshots_are_never_overwritten(tmp_path):
    (tmp_path / "0.snapdiff").write_text("earlier")
    done = snapdiff_run(tmp_path, "--out", ".", "--", sys.executable, "-c", "print('ran')")
    assert (done.returncode, done.stdout) == (2, "") and "already holds snapshots" in done.stderr


def test_short_run_passes_streams_and_status_through_and_leaves_no_folder(tmp_path):
    program = "import sys; print(input().upper()); print('said', file=sys.stderr)"
    done = snapdiff_run(tmp_path, "--", sys.executable, "-c", program, input="quiet\n")
    assert (done.returncode, done.stdout, os.listdir(tmp_path)) == (0, "QUIET\n", [])
    assert done.stderr.startswith("said\n") and "too short to judge" in done.stderr


@slow
@linux_only
def test_each_signal_reaches_the_program_once_whether_sent_to_snapdiff_or_to_the_group(tmp_path):
    write_program(tmp_path, COUNTS_SIGNALS)
    with started(
        tmp_path, *SNAPDIFF, "run", "--every", "1h", "--out", "out", "--", sys.executable, "app.py"
    ) as running:
        assert running.stdout.readline() == "ready\n"
        for send, number in ((os.killpg, signal.SIGINT), (os.kill, signal.SIGUSR1), (os.kill, signal.SIGINT)):
            send(running.pid, number)
            assert running.stdout.readline() == f"{number.name}\n"
            # By its second reading from now, snapdiff has left its handler, and any duplicate has been sent.
            wait_for_readings(tmp_path / "out" / "timeline.csv", 2)
        running.terminate()
        assert (running.stdout.read(), running.wait()) == ("", 128 + signal.SIGTERM)
