"""`snapdiff attach` and the exported probe, on real processes that the tests start."""

import json
import os
import signal
import sys

import psutil
import pytest

import snapdiff
from snapdiff.monitor.sampling.windows_launchers import behind_launchers
from tests.support.commands import assert_refused
from tests.support.programs import (
    HANG_S,
    SNAPDIFF,
    every_python,
    line_of,
    linux_only,
    python,
    slow,
    started,
    wait_until,
    write_program,
)

LEAKING = """
import os, sys, threading, time
class Order:
    def __init__(self):
        self.lines = bytearray(2000)  # site
orders = []
def serve():
    while not os.path.exists("stop"):
        orders.append(Order())
        {pause}
    return "served"
print("ready", flush=True)
{main}
is_main = threading.current_thread() is threading.main_thread()
print(is_main, sys.getswitchinterval(), __import__("_tracemalloc").get_traced_memory())
"""
BUSY = LEAKING.format(pause="sum(range(100_000))", main="print(serve())")
BLOCKED = LEAKING.format(
    pause="time.sleep(0.003)", main="threading.Thread(target=serve).start()\nprint(sys.stdin.readline(), end='')"
)
ALONE = {"PYTHONPATH": ""}


def attach(folder, pid, *options, **others):
    arguments = ("--every", "0.5s", "--count", 3, "--out", "out", "--format", "json", *options)
    return python(folder, "-m", "snapdiff", "attach", pid, *arguments, **others)


def assert_named(done):
    (leak,) = json.loads(done.stdout)["findings"]
    assert leak["holder"] == "__main__.orders[*]" and leak["sites"][0].endswith(line_of(LEAKING, "# site"))


def assert_unharmed(folder, target, threads):
    wait_until(lambda: behind_launchers(psutil.Process(target.pid)).num_threads() == threads)
    (folder / "stop").touch()
    assert (*target.communicate("served\n", HANG_S), target.returncode) == ("served\nTrue 0.005 (0, 0)\n", "", 0)


@slow
@linux_only
@every_python
@pytest.mark.parametrize(("source", "threads"), [(BUSY, 1), (BLOCKED, 2)], ids=["busy", "blocked"])
def test_leak_is_named_and_the_target_carries_on(tmp_path, gdb, interpreter, source, threads):
    write_program(tmp_path, source)
    with started(tmp_path, interpreter, "app.py", env=ALONE) as target:
        target.stdout.readline()
        assert_named(attach(tmp_path, target.pid))
        assert_unharmed(tmp_path, target, threads)
    assert sorted(os.listdir(tmp_path / "out")) == ["0.snapdiff", "1.snapdiff", "2.snapdiff", "timeline.csv"]


@slow
@linux_only
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL] if sys.platform == "linux" else [])
def test_target_is_unharmed_when_snapdiff_is_ended_while_gdb_is_in_it(tmp_path, gdb, ending):
    write_program(tmp_path, BLOCKED)
    with started(tmp_path, sys.executable, "app.py", env=ALONE) as target:
        target.stdout.readline()
        with started(tmp_path, *SNAPDIFF, "attach", target.pid, "--every", "0.5s") as attaching:
            wait_until(lambda: psutil.Process(target.pid).status() == psutil.STATUS_TRACING_STOP, pause_s=0.001)
            os.killpg(attaching.pid, ending)
            assert "Traceback" not in attaching.communicate(timeout=HANG_S)[1]
        wait_until(lambda: psutil.Process(target.pid).status() != psutil.STATUS_TRACING_STOP)
        (tmp_path / "stop").touch()
        assert target.communicate("served\n", HANG_S)[0].startswith("served\n")


@slow
@linux_only
def test_sleep_keeps_its_length(tmp_path, gdb):
    source = "import time; print(flush=True); t = time.monotonic(); time.sleep(20); print(round(time.monotonic() - t))"
    with started(tmp_path, sys.executable, "-c", source, env=ALONE) as target:
        target.stdout.readline()
        # One snapshot, so that on a slow machine no walk is under way when the sleep ends.
        with started(tmp_path, *SNAPDIFF, "attach", target.pid, "--every", "1h", "--out", "out"):
            assert target.communicate(timeout=HANG_S) == ("20\n", "")
    assert (tmp_path / "out" / "0.snapdiff").exists()


@slow
@linux_only
def test_ctrl_c_gives_the_report(tmp_path, gdb):
    with started(tmp_path, sys.executable, "-c", "print(flush=True); print(input())", env=ALONE) as target:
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
    with started(tmp_path, "sleep", "60") as other:
        assert_refused(cli("attach", other.pid), "is not Python", "snapdiff watch")
    if sys.version_info < (3, 14):
        with started(tmp_path, sys.executable, "-c", "print(flush=True); input()") as target:
            target.stdout.readline()
            monkeypatch.setenv("PATH", "")
            assert_refused(cli("attach", target.pid), "gdb, which is not installed", "snapdiff probe")
    assert os.listdir(tmp_path) == []


@slow
@every_python
def test_exported_probe_sleeps_until_triggered_and_attach_uses_it_without_gdb(tmp_path, cli, interpreter):
    (tmp_path / "probe").mkdir()
    cli("probe", "--out", tmp_path / "probe" / "sitecustomize.py")
    write_program(tmp_path, BLOCKED)
    environment = {"PYTHONPATH": "probe", "SNAPDIFF_PROBE": "taken"}
    with started(tmp_path, interpreter, "app.py", env=environment) as target:
        target.stdout.readline()
        assert os.listdir(tmp_path / "taken") == []
        for _ in range(2):
            (tmp_path / "taken" / "trigger").touch()
            wait_until(lambda: not (tmp_path / "taken" / "trigger").exists())
        (leak,) = snapdiff.diff(tmp_path / "taken").findings
        assert leak.holder == "__main__.orders[*]" and leak.sites[0].endswith(line_of(LEAKING, "# site"))
        assert_named(attach(tmp_path, target.pid, env={"PATH": ""}))
        assert_unharmed(tmp_path, target, 3)


@slow
@linux_only
def test_exported_probe_is_off_without_its_variable_and_takes_no_signal_with_it(tmp_path, cli):
    cli("probe", "--out", tmp_path / "snapdiff_probe.py")
    source = """
    import os, signal, sys, snapdiff_probe
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    os.kill(os.getpid(), signal.SIGUSR1)
    print(len(os.listdir("/proc/self/task")), signal.sigwait([signal.SIGUSR1]).name)
    """
    write_program(tmp_path, source)
    assert python(tmp_path, "-S", "app.py", env=ALONE).stdout == "1 SIGUSR1\n"
    assert python(tmp_path, "-S", "app.py", env=ALONE | {"SNAPDIFF_PROBE": "taken"}).stdout == "2 SIGUSR1\n"
    assert_refused(cli("probe", "--out", tmp_path / "app.py"), "is not a probe")
