"""`snapdiff attach` on real processes that were started without snapdiff."""

import os
import signal
import sys
import time

import psutil
import pytest

from tests.support.attach_targets import (
    BLOCKED,
    BUSY,
    THREE_SNAPSHOTS,
    WITHOUT_SNAPDIFF,
    assert_leak_is_named,
    assert_unharmed,
)
from tests.support.commands import assert_refused
from tests.support.programs import HANG_S, SNAPDIFF, every_python, linux_only, slow, started, wait_until, write_program

# Both sleep for a day, unless SIGUSR1 ends it. The second then prints how much of the day the kernel has counted.
SLEEPS_IN_PYTHON = """
import signal, sys, time
signal.signal(signal.SIGUSR1, lambda *_: sys.exit(5))
print(flush=True)
time.sleep(86_400)
"""
SLEEPS_IN_C = """
import ctypes, signal
signal.signal(signal.SIGUSR1, lambda *_: None)
nanosleep, wanted, left = ctypes.CDLL(None).nanosleep, (ctypes.c_long * 2)(86_400), (ctypes.c_long * 2)()
print(flush=True)
nanosleep(wanted, left)
print(86_400 - left[0] - left[1] / 1e9)
"""


@slow
@linux_only
@every_python
@pytest.mark.parametrize(("source", "threads"), [(BUSY, 1), (BLOCKED, 2)], ids=["busy", "blocked"])
def test_leak_is_named_and_the_target_carries_on(tmp_path, cli, monkeypatch, gdb, interpreter, source, threads):
    write_program(tmp_path, source)
    monkeypatch.chdir(tmp_path)
    with started(tmp_path, interpreter, "app.py", env=WITHOUT_SNAPDIFF) as target:
        target.stdout.readline()
        assert_leak_is_named(cli("attach", target.pid, *THREE_SNAPSHOTS))
        assert_unharmed(tmp_path, target, threads)
    assert sorted(os.listdir(tmp_path / "out")) == ["0.snapdiff", "1.snapdiff", "2.snapdiff", "timeline.csv"]


@slow
@linux_only
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL] if sys.platform == "linux" else [])
def test_target_is_unharmed_when_snapdiff_is_ended_while_gdb_is_in_it(tmp_path, gdb, ending):
    write_program(tmp_path, BLOCKED)
    with started(tmp_path, sys.executable, "app.py", env=WITHOUT_SNAPDIFF) as target:
        target.stdout.readline()
        with started(tmp_path, *SNAPDIFF, "attach", target.pid, "--every", "0.5s") as attaching:
            wait_until(lambda: psutil.Process(target.pid).status() == psutil.STATUS_TRACING_STOP, pause_s=0.001)
            os.killpg(attaching.pid, ending)
            assert "Traceback" not in attaching.communicate(timeout=HANG_S)[1]
        wait_until(lambda: psutil.Process(target.pid).status() != psutil.STATUS_TRACING_STOP)
        (tmp_path / "stop").touch()
        assert target.communicate("served\n", HANG_S)[0].startswith("served\n")


def wait_until_asleep(target):
    """Wait until the target has only its main thread, and that is in a system call."""
    process = psutil.Process(target.pid)
    wait_until(
        lambda: target.poll() is not None or (process.num_threads(), process.status()) == (1, psutil.STATUS_SLEEPING)
    )
    assert target.poll() is None, "the sleep was cut short"


def attach_for_one_snapshot(cli, folder, target):
    outcome = cli("attach", target.pid, "--every", "0.5s", "--count", 1, "--out", folder / "out")
    assert (folder / "out" / "0.snapdiff").exists(), outcome.err


@slow
@linux_only
def test_sleep_keeps_its_length(tmp_path, cli, gdb):
    began_at = time.monotonic()
    with started(tmp_path, sys.executable, "-c", SLEEPS_IN_C, env=WITHOUT_SNAPDIFF) as target:
        target.stdout.readline()
        wait_until_asleep(target)
        asleep_at = time.monotonic()
        attach_for_one_snapshot(cli, tmp_path, target)
        wait_until_asleep(target)
        woken_at = time.monotonic()
        target.send_signal(signal.SIGUSR1)
        out, err = target.communicate(timeout=HANG_S)
    # A sleep that had begun anew would have counted less. The kernel may add a little slack to a timer.
    assert woken_at - asleep_at - 0.01 <= float(out) <= time.monotonic() - began_at and err == ""


@slow
@linux_only
def test_python_sleeps_on_and_still_handles_signals(tmp_path, cli, gdb):
    with started(tmp_path, sys.executable, "-c", SLEEPS_IN_PYTHON, env=WITHOUT_SNAPDIFF) as target:
        target.stdout.readline()
        wait_until_asleep(target)
        attach_for_one_snapshot(cli, tmp_path, target)
        wait_until_asleep(target)
        target.send_signal(signal.SIGUSR1)
        assert (*target.communicate(timeout=HANG_S), target.returncode) == ("", "", 5)


@slow
@linux_only
def test_ctrl_c_gives_the_report(tmp_path, gdb):
    with started(tmp_path, sys.executable, "-c", "print(flush=True); print(input())", env=WITHOUT_SNAPDIFF) as target:
        target.stdout.readline()
        with started(tmp_path, *SNAPDIFF, "attach", target.pid, "--every", "0.3s", "--out", "out") as attaching:
            wait_until((tmp_path / "out" / "2.snapdiff").exists)
            attaching.send_signal(signal.SIGINT)
            assert attaching.communicate(timeout=HANG_S)[0].startswith("NO LEAK")
        assert target.communicate("served\n", HANG_S) == ("served\n", "")


@linux_only
def test_failure_says_why_and_points_to_the_probe(tmp_path, cli, monkeypatch):
    assert_refused(cli("attach", 1 << 30), "No process has the pid")
    monkeypatch.chdir(tmp_path)
    with started(tmp_path, "cat") as other:
        assert_refused(cli("attach", other.pid), "is not Python", "snapdiff watch")
    if sys.version_info < (3, 14):
        with started(tmp_path, sys.executable, "-c", "print(flush=True); input()") as target:
            target.stdout.readline()
            monkeypatch.setenv("PATH", "")
            assert_refused(cli("attach", target.pid), "gdb, which is not installed", "snapdiff probe")
    assert os.listdir(tmp_path) == []
