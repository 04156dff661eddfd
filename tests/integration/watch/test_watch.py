"""`snapdiff watch` on real processes."""

import os
import signal
import sys
import time

import psutil
import pytest

from snapdiff.monitor.sampling.windows_launchers import behind_launchers
from tests.support.clocks import Clock
from tests.support.gpus import install_nvml
from tests.support.programs import HANG_S, SNAPDIFF, linux_only, slow, started, write_program
from tests.support.runs import wait_for_readings

PARENT_AND_CHILD = """
import subprocess, sys
if sys.argv[1:]:
    kept = []
    print(flush=True)
    for _ in sys.stdin:
        kept.append(b"x" * 1_000_000)
        print(flush=True)
else:
    subprocess.run([sys.executable, __file__, "child"])
"""


@pytest.fixture
def watch_in_step(cli, tmp_path, monkeypatch):
    """Watch by a stand-in clock, on which the program takes exactly one step in each 100 ms.

    The program takes a step for each line that it reads, and prints a line when it has.
    """

    def watch(program, target, duration, *options):
        def step():
            print(file=program.stdin, flush=True)
            assert program.stdout.readline() == "\n"

        Clock(on_sleep=step).install(monkeypatch)
        return cli("watch", target, "--every", "100ms", "--duration", duration, "--out", tmp_path / "t.csv", *options)

    return watch


def test_leaking_child_is_found_by_the_name_of_its_script_and_trend_agrees(tmp_path, cli, watch_in_step):
    name = f"game{os.getpid()}.py"
    (tmp_path / name).write_text(PARENT_AND_CHILD)
    with started(tmp_path, sys.executable, name) as parent:
        parent.stdout.readline()
        forecast = watch_in_step(parent, name, "2s", "--format", "json").json
        pid = behind_launchers(psutil.Process(parent.pid)).pid
    assert (forecast["verdict"], forecast["trend"], forecast["samples"]) == ("leak", "linear", 21)
    assert forecast["bytes_per_second"] == pytest.approx(1e7, rel=0.1) and forecast["bytes_per_second_error"] < 1e6
    assert 0 < forecast["seconds_until_limit"] < forecast["limit_bytes"] / 9e6
    assert [row["pid"] == pid for row in forecast["processes"]] == [False, True]
    assert cli("trend", tmp_path / "t.csv", "--format", "json").json == forecast


@linux_only
def test_pages_that_workers_share_count_once_and_their_copying_is_no_leak(tmp_path, watch_in_step):
    source = """
    import os
    table = bytearray(200_000_000)
    for _ in range(3):
        if not os.fork():
            os.write(1, b"\\n")
            at = 0
            while os.read(0, 1):
                table[at : at + 1_000_000] = bytes(1_000_000)
                at += 1_000_000
                os.write(1, b"\\n")
            os._exit(0)
    os.wait()
    """
    write_program(tmp_path, source)
    with started(tmp_path, sys.executable, "app.py") as parent:
        assert [parent.stdout.readline() for _ in range(3)] == ["\n"] * 3
        forecast = watch_in_step(parent, parent.pid, "3s", "--format", "json").json
    assert len(forecast["processes"]) == 4 and 200e6 < forecast["first_bytes"] < 260e6
    assert (forecast["verdict"], forecast["cause"]) == ("no-leak", "copy-on-write")


@pytest.mark.parametrize(("cpu_s_per_step", "limit"), [(0.1, "One busy core"), (0, "Waiting")])
def test_user_with_an_idle_and_full_gpu_is_told_that_nothing_leaks_and_what_the_limit_is(
    tmp_path, monkeypatch, watch_in_step, cpu_s_per_step, limit
):
    source = f"""
    import sys, time
    print(flush=True)
    for _ in sys.stdin:
        ends_at = time.process_time() + {cpu_s_per_step}
        while time.process_time() < ends_at:
            pass
        print(flush=True)
    """
    write_program(tmp_path, source)
    install_nvml(monkeypatch)
    with started(tmp_path, sys.executable, "app.py") as target:
        target.stdout.readline()
        text = " ".join(watch_in_step(target, target.pid, "1s").out.split())
    assert text.startswith("NO LEAK") and "reserve VRAM up front" in text and f"{limit} is the limit" in text


def test_watch_by_the_real_clock_lasts_its_duration_and_reads_no_faster_than_asked(tmp_path, cli):
    options = ("--every", "100ms", "--duration", "0.5s", "--out", tmp_path / "t.csv", "--format", "json")
    with started(tmp_path, sys.executable, "-c", "print(flush=True); input()") as target:
        target.stdout.readline()
        began_at = time.monotonic()
        forecast = cli("watch", target.pid, *options).json
        elapsed_s = time.monotonic() - began_at
    assert forecast["verdict"] == "no-leak" and 2 <= forecast["samples"] <= 6
    assert elapsed_s >= max(0.49, forecast["elapsed_s"] - 0.01)


@linux_only
@slow
def test_ctrl_c_ends_with_the_verdict_and_a_kill_loses_nothing(tmp_path, cli):
    with started(tmp_path, "cat") as target:
        for ending in (signal.SIGINT, signal.SIGKILL):
            path = tmp_path / f"{ending.name}.csv"
            with started(tmp_path, *SNAPDIFF, "watch", target.pid, "--every", "50ms", "--out", path) as watching:
                wait_for_readings(path, 11)
                watching.send_signal(ending)
                assert watching.communicate(timeout=HANG_S)[0].startswith("NO LEAK") == (ending == signal.SIGINT)
            assert cli("trend", path, "--format", "json").json["trend"] == "flat"
