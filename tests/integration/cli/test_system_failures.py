"""A failure of the system gives one line, and never the exit status of a leak."""

import os
import signal
import subprocess

import psutil
import pytest

from tests.support.heaps import series_folder
from tests.support.programs import SAMPLES, SNAPDIFF, linux_only, slow, wait_until

pytestmark = linux_only
LEAKING = ("diff", SAMPLES / "clones", "--fail-on-leak")


def closed_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    return open(writing, "wb")


def full_disk():
    return open("/dev/full", "wb")


def messages(text):
    return [line for line in text.splitlines() if not line.endswith(" ...")]


@pytest.mark.parametrize("arguments", [("--help",), ("schema", "diff"), pytest.param(LEAKING, marks=slow)])
@pytest.mark.parametrize(("output", "cause"), [(closed_pipe, "was closed"), (full_disk, "disk is full")])
def test_output_that_cannot_be_written(arguments, output, cause):
    with output() as stdout:
        done = subprocess.run([*SNAPDIFF, *arguments], stdout=stdout, stderr=subprocess.PIPE, text=True)
    (line,) = messages(done.stderr)
    assert done.returncode == 2 and line.startswith("error: ") and cause in line


def test_status_stays_when_the_message_cannot_be_written_either():
    with closed_pipe() as pipe:
        assert subprocess.run([*SNAPDIFF, "schema", "diff"], stdout=pipe, stderr=pipe).returncode == 2


@slow
def test_ctrl_c_while_workers_start(tmp_path):
    command = [*SNAPDIFF, "diff", series_folder(tmp_path), "--no-cache", "--jobs", "2", "--fail-on-leak"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        wait_until(lambda: len(psutil.Process(process.pid).children()) == 3)  # the workers and the resource tracker
        os.killpg(process.pid, signal.SIGINT)
        errors = process.stderr.read()
    assert (process.returncode, messages(errors)) == (130, ["Interrupted."])
