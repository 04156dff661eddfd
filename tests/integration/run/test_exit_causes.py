"""What `snapdiff run` reports of a program that died."""

import sys

import pytest

import snapdiff
from tests.support.programs import SNAPDIFF, kill_tree, linux_only, require, slow, started, wait_until, write_program
from tests.support.runs import report_of

LEAKS_AND_STALLS_A_WALK = """
import os, time, snapdiff
class Gate: pass
def stall_the_fourth_walk(_):
    if os.path.exists("out/2.snapdiff"):
        open("stalled", "w").close()
        os.read(0, 1)
    return 0
snapdiff.register(Gate, size=stall_the_fourth_walk)
kept, gate = [], Gate()
while True:
    kept.append(bytearray(20_000))
    time.sleep(0.005)
"""
LIMITS_ITSELF = """
import os, resource, time, run_events
def leave_room_for(size_bytes):
    limit = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + size_bytes
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
"""


@slow
def test_report_is_rebuilt_after_all_was_killed_in_the_middle_of_a_capture(tmp_path):
    write_program(tmp_path, LEAKS_AND_STALLS_A_WALK)
    out = tmp_path / "out"
    with started(
        tmp_path, *SNAPDIFF, "run", "--every", "0.5s", "--out", out, "--", sys.executable, "app.py"
    ) as running:
        wait_until((tmp_path / "stalled").exists)
        kill_tree(running)
    assert list(out.glob(".*.part"))
    report = snapdiff.diff(out)
    assert [leak.holder for leak in report.findings] == ["__main__.kept[*]"]
    assert (report.ending.status, report.ending.cause) == (None, "leak")


@slow
@linux_only
def test_death_by_a_leak_is_put_down_to_it_and_captures_that_would_not_fit_are_skipped(tmp_path):
    """The limit is set only once there are three snapshots, and the leak keeps one pace, so that it is no spike."""
    loop = """
kept = []
def leak():
    kept.append(bytearray(1_000_000))
    time.sleep(0.03)
while not os.path.exists("out/2.snapdiff"):
    leak()
leave_room_for(60_000_000)
for _ in range(45):
    leak()
while open("out/timeline.csv").read().count("skipped") < 2:
    time.sleep(0.05)
try:
    while True:
        leak()
except MemoryError:
    del kept[-10:]
    raise
"""
    report, done = report_of(tmp_path, LIMITS_ITSELF + loop)
    assert (done.returncode, report["ending"]["cause"]) == (1, "leak")
    assert done.stderr.count("was skipped: it needs about") == 1 and "could not be taken" in report["warnings"][-1]


@slow
@linux_only
@pytest.mark.parametrize(
    ("ending", "cause"),
    [("bytearray(1 << 31)", "spike"), ("raise ValueError", "unknown")],
)
def test_death_without_a_leak(tmp_path, ending, cause):
    report, _ = report_of(
        tmp_path, f"{LIMITS_ITSELF}leave_room_for(1 << 30)\nrun_events.wait_for_snapshots(2)\n{ending}"
    )
    assert (report["verdict"], report["ending"]["cause"]) == ("no-leak", cause)


@slow
def test_cupys_memory_error_is_one_of_the_gpu(tmp_path):
    require("cupy")
    report, _ = report_of(
        tmp_path, "import cupy\nraise cupy.cuda.memory.OutOfMemoryError(1 << 30, 1 << 33)", every="1h"
    )
    assert report["ending"]["cause"] == "gpu-memory"


@pytest.mark.parametrize(("pool", "cause"), [("GPU_0_bfc", "gpu-memory"), ("mklcpu", "unknown")])
def test_jaxs_error_says_which_memory_ran_out(tmp_path, pool, cause):
    message = f"RESOURCE_EXHAUSTED: Out of memory while trying to allocate 1.00MiB with allocator {pool} on device 0."
    assert report_of(tmp_path, f"raise RuntimeError({message!r})", every="1h")[0]["ending"]["cause"] == cause


def test_argument_of_another_error_is_not_turned_into_text(tmp_path):
    source = """
    class Order:
        def __str__(self): return "order"
        def __repr__(self): return str(open("asked", "w").close())
    raise ValueError(Order())
    """
    assert report_of(tmp_path, source, every="1h")[0]["ending"]["status"] == 1
    assert not (tmp_path / "asked").exists()


def test_cuda_state_is_dumped_when_pytorch_runs_out_of_memory(tmp_path):
    """With a stand-in for torch, which has the same hook."""
    source = """
    import sys, time, types
    observers = []
    def module(name, **fields):
        vars(sys.modules.setdefault(name, types.ModuleType(name))).update(fields)
    module("torch._C", _cuda_attach_out_of_memory_observer=observers.append)
    module("torch.cuda.memory", _dump_snapshot=lambda path: open(path, "w").write(state))
    module("torch.cuda", _initialized=True)
    while not observers:
        time.sleep(0.01)
    for state in ("survived", "fatal"):
        observers[0](0, 1 << 30, 1 << 33, 0)
    raise RuntimeError("CUDA out of memory")
    """
    report, _ = report_of(tmp_path, source, every="1h")
    assert (report["ending"]["status"], report["ending"]["cause"]) == (1, "gpu-memory")
    (dump,) = (tmp_path / "out" / "out-of-memory").iterdir()
    assert dump.name in report["notes"][0] and dump.read_text() == "fatal"
