"""Readings of one process, from stand-ins for what the system reports."""

import contextlib
import sys
from types import SimpleNamespace

import psutil
import pytest

from snapdiff.monitor.sampling.process_stats import ProcessReader
from tests.support.clocks import Clock
from tests.support.programs import linux_only


def test_memory_on_windows_is_the_commit_charge_under_the_name_that_every_psutil_has(monkeypatch):
    monkeypatch.setattr("snapdiff.monitor.sampling.process_stats.sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(psutil.Process, "num_handles", lambda _: 7, raising=False)
    process = psutil.Process()
    process.memory_info = lambda: SimpleNamespace(rss=10, vms=30)
    process.oneshot = contextlib.nullcontext
    metrics = ProcessReader(process).read()
    assert [metrics[f"{name}_bytes"] for name in ("memory", "private", "resident")] == [30, 30, 10]


@linux_only
def test_process_under_gvisor_has_ended_only_when_its_total_is_gone(monkeypatch):
    status = {"VmSize": 9000, "VmRSS": 5000, "VmData": 7000}

    def sizes_in(path):
        if not path.endswith("/status"):
            raise FileNotFoundError(path)
        return status

    monkeypatch.setattr("snapdiff.monitor.sampling.process_stats.sizes_in", sizes_in)
    reader = ProcessReader(psutil.Process())
    assert reader.read()["memory_bytes"] == 5000
    status.clear()
    with pytest.raises(psutil.NoSuchProcess):
        reader.read()


def set_cpu_times(process, seconds_by_thread):
    """A quarter of each thread's time is the kernel's. The 99 s of children that have ended must not count."""
    threads = [
        SimpleNamespace(id=thread, user_time=0.75 * seconds, system_time=0.25 * seconds)
        for thread, seconds in seconds_by_thread.items()
    ]
    total_s = sum(seconds_by_thread.values())
    process.cpu_times, process.threads = lambda: (0.75 * total_s, 0.25 * total_s, 99 * total_s, 0), lambda: threads


@pytest.mark.parametrize(
    ("after", "cpu_percent", "busiest_thread_percent"),
    [
        ({1: 10, 2: 50}, 0, 0),
        ({1: 12, 2: 50}, 100, 100),
        ({1: 11.5, 2: 51}, 125, 75),
        ({1: 10.5, 2: 50, 3: 1}, 75, 25),
        ({1: 12.1, 2: 50}, 105, 100),
    ],
    ids=["idle", "one busy thread", "two threads", "new thread", "counted late"],
)
def test_cpu_use_is_the_share_of_one_core_since_the_last_reading(
    monkeypatch, after, cpu_percent, busiest_thread_percent
):
    clock, process = Clock().install(monkeypatch), psutil.Process()
    process.oneshot = contextlib.nullcontext
    reader = ProcessReader(process)
    set_cpu_times(process, {1: 10, 2: 50})
    assert "cpu_percent" not in reader.read()

    clock.sleep(2)
    set_cpu_times(process, after)
    metrics = reader.read()

    assert metrics["cpu_percent"] == cpu_percent
    assert metrics.get("busiest_thread_percent") == (None if sys.platform == "darwin" else busiest_thread_percent)
