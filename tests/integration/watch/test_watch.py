"""`snapdiff watch` on real processes, and the figures of containers and GPUs from stand-ins."""

import contextlib
import os
import signal
import sys
from types import SimpleNamespace

import psutil
import pytest

from snapdiff.inprocess.system.memory_limits import Headroom, headroom_of, oom_kills
from snapdiff.monitor.sampling.gpu_stats import Gpus
from snapdiff.monitor.sampling.process_stats import ProcessReader
from snapdiff.monitor.sampling.sampler import Sampler
from snapdiff.monitor.sampling.windows_launchers import behind_launchers
from snapdiff.monitor.watch import processes_named
from tests.support.commands import assert_refused
from tests.support.programs import SNAPDIFF, launcher, linux_only, slow, started, wait_until, write_program

PARENT_AND_CHILD = """
import subprocess, sys, time
if sys.argv[1:]:
    kept, began = [], time.monotonic()
    print(flush=True)
    while True:
        kept += [b"x" * 100_000 for _ in range(int(100 * (time.monotonic() - began)) - len(kept))]
        time.sleep(0.01)
subprocess.run([sys.executable, __file__, "child"])
"""


@pytest.fixture
def watch(cli, tmp_path):
    def of(target, duration="2s", *options):
        return cli("watch", target, "--every", "100ms", "--duration", duration, "--out", tmp_path / "t.csv", *options)

    return of


@slow
def test_leaking_child_is_found_by_the_name_of_its_script_and_trend_agrees(tmp_path, cli, watch):
    name = f"game{os.getpid()}.py"
    (tmp_path / name).write_text(PARENT_AND_CHILD)
    with started(tmp_path, sys.executable, name) as parent:
        parent.stdout.readline()
        forecast = watch(name, "2s", "--format", "json").json
        pid = behind_launchers(psutil.Process(parent.pid)).pid
    assert (forecast["verdict"], forecast["trend"]) == ("leak", "linear")
    assert forecast["bytes_per_second"] == pytest.approx(1e7, rel=0.2)
    assert (
        forecast["bytes_per_second_error"] < 2e6 and 0 < forecast["seconds_until_limit"] < forecast["limit_bytes"] / 8e6
    )
    assert [row["pid"] == pid for row in forecast["processes"]] == [False, True]
    assert cli("trend", tmp_path / "t.csv", "--format", "json").json == forecast


@linux_only
@slow
def test_pages_that_workers_share_count_once_and_their_copying_is_no_leak(tmp_path, watch):
    source = """
    import os, time
    table = bytearray(200_000_000)
    workers = [os.fork() or None for _ in range(2)]
    print(flush=True)
    for at in range(0, len(table) if workers[0] is None else 0, 4096 * 50):
        table[at : at + 4096 * 50] = bytes(4096 * 50)
        time.sleep(0.03)
    time.sleep(60)
    """
    write_program(tmp_path, source)
    with started(tmp_path, sys.executable, "app.py") as parent:
        [parent.stdout.readline() for _ in range(4)]
        forecast = watch(parent.pid, "3s", "--format", "json").json
    assert len(forecast["processes"]) == 4 and 200e6 < forecast["first_bytes"] < 260e6
    assert (forecast["verdict"], forecast["cause"]) == ("no-leak", "copy-on-write")


@linux_only
@slow
def test_ctrl_c_ends_with_the_verdict_and_a_kill_loses_nothing(tmp_path, cli):
    with started(tmp_path, "sleep", "100") as target:
        for ending in (signal.SIGINT, signal.SIGKILL):
            path = tmp_path / f"{ending.name}.csv"
            with started(tmp_path, *SNAPDIFF, "watch", target.pid, "--every", "50ms", "--out", path) as watching:
                wait_until(lambda path=path: path.exists() and path.read_text().count("(total)") > 10)
                watching.send_signal(ending)
                assert watching.communicate()[0].startswith("NO LEAK") == (ending == signal.SIGINT)
            assert cli("trend", path, "--format", "json").json["trend"] == "flat"


def test_launcher_stands_for_its_program_whether_named_or_found_as_a_child(tmp_path):
    name = f"game{os.getpid()}.py"
    (tmp_path / name).write_text("import os; print(os.getpid(), flush=True); input()")
    with started(tmp_path, *launcher(tmp_path), name) as waiting:
        pid = int(waiting.stdout.readline())
        assert [[process.pid for process in processes_named(word)] for word in (name, str(waiting.pid))] == [[pid]] * 2
        followed = {reading.pid for reading in Sampler([psutil.Process()]).take().processes}
        assert followed & {pid, waiting.pid} == {pid} != {waiting.pid}


@linux_only
def test_program_in_a_scripts_folder_that_has_a_worker_is_no_launcher(tmp_path):
    path = launcher(tmp_path)[0]
    with started(tmp_path, path, "-c", '"$0" -c "print(flush=True); input()"; exit', sys.executable) as program:
        program.stdout.readline()
        assert behind_launchers(psutil.Process(program.pid)).pid == program.pid


@pytest.mark.parametrize("error", [psutil.AccessDenied(), OSError(22, "Invalid parameter")], ids=["denied", "failed"])
def test_process_and_child_whose_names_cannot_be_read_are_still_followed(tmp_path, monkeypatch, error):
    def refuse(_):
        raise error

    with started(tmp_path, sys.executable, "-c", "import os; print(os.getpid(), flush=True); input()") as child:
        pid = int(child.stdout.readline())
        monkeypatch.setattr(psutil.Process, "name", refuse)
        readings = {reading.pid: reading for reading in Sampler([psutil.Process()]).take().processes}
    for reading in (readings[os.getpid()], readings[pid]):
        assert reading.name == "unnamed" and reading.metrics["memory_bytes"] > 1e6


def test_unknown_target_and_existing_file_are_refused(tmp_path, watch):
    assert_refused(watch("NoSuchGame.exe"), "No process is named NoSuchGame.exe")
    (tmp_path / "t.csv").write_text("mine")
    assert_refused(watch(os.getpid()), "exists already")


def test_memory_on_windows_is_the_commit_charge_under_the_name_that_every_psutil_has(monkeypatch):
    monkeypatch.setattr("snapdiff.monitor.sampling.process_stats.sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(psutil.Process, "num_handles", lambda _: 7, raising=False)
    process = psutil.Process()
    process.memory_info = lambda: SimpleNamespace(rss=10, vms=30)
    process.oneshot = contextlib.nullcontext
    metrics = ProcessReader(process).read()
    assert [metrics[f"{name}_bytes"] for name in ("memory", "private", "resident")] == [30, 30, 10]


@pytest.fixture
def nvml(monkeypatch):
    """One card, three quarters full, whose driver does not know everything."""

    class NVMLError(Exception):
        pass

    def unsupported(_):
        raise NVMLError

    module = SimpleNamespace(
        NVMLError=NVMLError,
        unsupported=unsupported,
        nvmlInit=lambda: None,
        nvmlDeviceGetCount=lambda: 1,
        nvmlDeviceGetHandleByIndex=lambda number: number,
        nvmlDeviceGetMemoryInfo=lambda _: SimpleNamespace(used=6e9, total=8e9),
        nvmlDeviceGetUtilizationRates=lambda _: SimpleNamespace(gpu=15),
        nvmlDeviceGetComputeRunningProcesses=lambda _: [SimpleNamespace(pid=1, usedGpuMemory=None)],
        nvmlDeviceGetGraphicsRunningProcesses=unsupported,
    )
    monkeypatch.setitem(sys.modules, "pynvml", module)
    return module


def test_forbidden_device_and_a_driver_too_old_to_list_processes_hide_nothing_else(nvml):
    nvml.nvmlDeviceGetCount = lambda: 2
    nvml.nvmlDeviceGetHandleByIndex = lambda number: number or nvml.unsupported(number)
    nvml.nvmlDeviceGetComputeRunningProcesses = lambda number: {}[number]
    assert Gpus().read([1]) == ({"gpu_used_bytes": 6e9, "gpu_total_bytes": 8e9, "gpu_load_percent": 15}, {})


def test_gpu_figure_that_the_driver_lacks_is_unknown_and_not_zero(nvml):
    nvml.nvmlDeviceGetUtilizationRates = nvml.unsupported
    assert Gpus().read([1]) == ({"gpu_used_bytes": 6e9, "gpu_total_bytes": 8e9}, {})


@pytest.mark.parametrize(
    ("loop", "limit"), [pytest.param("pass", "One busy core", marks=slow), ("time.sleep(1)", "Waiting")]
)
def test_user_with_an_idle_and_full_gpu_is_told_that_nothing_leaks_and_what_the_limit_is(
    tmp_path, nvml, watch, loop, limit
):
    with started(tmp_path, sys.executable, "-c", f"import time; print(flush=True)\nwhile True: {loop}") as target:
        target.stdout.readline()
        text = " ".join(watch(target.pid, "1s").out.split())
    assert text.startswith("NO LEAK") and "reserve VRAM up front" in text and f"{limit} is the limit" in text


@linux_only
@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/pod/app",
            {
                "pod/memory.max": "1000",
                "pod/memory.current": "900",
                "pod/memory.stat": "inactive_file 200",
                "pod/app/memory.max": "max",
                "pod/app/memory.events": "oom 3\noom_kill 2",
            },
        ),
        (
            "4:memory:/docker/hidden",
            {
                "memory/memory.limit_in_bytes": "1000",
                "memory/memory.usage_in_bytes": "900",
                "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 200",
                "memory/memory.oom_control": "oom_kill_disable 0\noom_kill 2",
            },
        ),
    ],
    ids=["version 2", "version 1"],
)
def test_limit_of_a_container_is_found_and_cached_pages_count_as_free(tmp_path, membership, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    files |= {"proc/7/cgroup": membership, "proc/meminfo": "MemTotal: 100 kB\nMemAvailable: 50 kB"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (headroom_of(7, str(tmp_path)), oom_kills(7, str(tmp_path))) == (Headroom(300, 1000, "container"), 2)
    assert headroom_of(8, str(tmp_path)) == Headroom(51200, 102400, "machine")
