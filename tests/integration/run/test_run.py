"""`snapdiff run`, on programs that know nothing of snapdiff."""

import itertools
import json
import os
import shutil
import signal
import sys
import time

import pytest

import snapdiff
from snapdiff.inprocess.scheduler.retention import thin
from snapdiff.inprocess.scheduler.run_folder import Folder
from snapdiff.monitor.sampling.timeline_file import TimelineFile
from snapdiff.storage import timeline
from tests.support.programs import (
    OTHER_PYTHONS,
    SNAPDIFF,
    every_python,
    kill_tree,
    launcher,
    line_of,
    linux_only,
    python,
    require,
    skip_unless,
    slow,
    started,
    wait_until,
    write_program,
)

# It runs until three snapshots are there, however slow the machine is.
LEAKING_MAIN = """
import glob, sys, time
class Transition:
    def __init__(self):
        self.state = bytearray(2000)  # site
def main():
    history = []
    while len(glob.glob("out/*.snapdiff")) < 3:
        history.extend(Transition() for _ in range(5))
        time.sleep(0.01)
    print(sys.argv[1:])
    sys.exit(7)
main()
"""


def snapdiff_run(folder, *arguments, **options):
    return python(folder, "-m", "snapdiff", "run", *arguments, check=False, **options)


@every_python
def test_leak_in_a_local_variable_is_named_and_the_exit_status_passes_through(tmp_path, interpreter):
    write_program(tmp_path, LEAKING_MAIN)
    options = ("--every", "1s", "--out", "out", "--format", "json")
    done = snapdiff_run(tmp_path, *options, "--", interpreter, "app.py", "--top", "*", env={"PYTHONPATH": ""})
    assert done.returncode == 7 and "['--top', '*']" in done.stderr
    (leak,) = json.loads(done.stdout)["findings"]
    assert (leak["holder"], leak["types"][0]) == ("__main__.main().history[*]", "__main__.Transition")
    assert leak["sites"][0].endswith(line_of(LEAKING_MAIN, "# site"))


@slow
def test_blocked_main_thread_is_captured_and_its_sitecustomize_still_runs(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("print('customized')")
    source = """
    import glob, os, sys, threading, time
    def wait():
        while len(glob.glob("out/*.snapdiff")) < 2:
            time.sleep(0.2)
    print([os.path.basename(entry) for entry in sys.path[1:2]], flush=True)
    waiter = threading.Thread(target=wait)
    waiter.start()
    waiter.join()
    """
    write_program(tmp_path, source)
    done = snapdiff_run(
        tmp_path, "--every", "0.5s", "--out", "out", "--", sys.executable, "app.py", env={"PYTHONPATH": "site"}
    )
    assert done.returncode == 0 and "NO LEAK" in done.stdout
    assert done.stdout.count("customized") == 2 and "['site']" in done.stdout  # snapdiff's own, and the program's


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--", "train.py"), "snapdiff run -- python train.py"),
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


@slow
def test_no_snapshot_is_taken_once_the_script_has_ended(tmp_path):
    write_program(tmp_path, "import atexit, time; atexit.register(time.sleep, 4)")
    assert "with 0 snapshots" in snapdiff_run(tmp_path, "--every", "1s", "--", sys.executable, "app.py").stderr


def test_short_run_passes_streams_and_status_through_and_leaves_no_folder(tmp_path):
    program = "import sys; print(input().upper()); print('said', file=sys.stderr)"
    done = snapdiff_run(tmp_path, "--", sys.executable, "-c", program, input="quiet\n")
    assert (done.returncode, done.stdout, os.listdir(tmp_path)) == (0, "QUIET\n", [])
    assert done.stderr.startswith("said\n") and "too short to judge" in done.stderr


def test_launcher_that_holds_still_is_no_proof_that_nothing_leaks(tmp_path):
    write_program(tmp_path, "import os, time; print(os.getpid()); time.sleep(4)")
    done = snapdiff_run(tmp_path, "--out", "out", "--format", "json", "--", *launcher(tmp_path), "app.py")
    report, pid = json.loads(done.stdout), int(done.stderr.split()[0])
    assert ([row["pid"] for row in report["processes"]], report["is_conclusive"]) == ([pid], False)
    assert f",{pid},,python.exe,launched," in (tmp_path / "out" / "timeline.csv").read_text()


def report_of(folder, source, *options, interpreter=sys.executable, every="0.5s"):
    write_program(folder, source)
    options = ("--every", every, "--out", "out", "--format", "json", *options)
    done = snapdiff_run(folder, *options, "--", interpreter, "app.py")
    assert done.stdout, done.stderr
    return json.loads(done.stdout), done


def until(count, pattern="out/*.snapdiff"):
    return f"len(__import__('glob').glob({pattern!r})) < {count}"


WORKERS = """
import functools, glob, multiprocessing, os, time
class SlowToFree:  # so that a snapshot falls due just as the work has ended
    __del__ = staticmethod(functools.partial(time.sleep, 2))
class Episode:
    def __init__(self):
        self.frames = bytearray(3000)  # site
def work(leaks, done):
    episodes, last = [], SlowToFree()
    while not done.is_set():
        episodes.append(Episode())
        if not leaks:
            episodes.clear()
        time.sleep(0.003)
if __name__ == "__main__":
    context = multiprocessing.get_context({method!r})
    done = context.Event()
    workers = [context.Process(target=work, args=(number > 0, done)) for number in range(3)]
    for worker in workers:
        worker.start()
    print(workers[0].pid, sorted(worker.pid for worker in workers[1:]))
    while not all(os.path.exists(f"out/process-{{worker.pid}}/3.snapdiff") for worker in workers):
        time.sleep(0.05)
    done.set()
"""


@slow
@pytest.mark.parametrize("method", ["spawn", pytest.param("fork", marks=linux_only)])
def test_workers_each_get_a_series_and_their_one_leak_is_one_finding(tmp_path, method):
    report, done = report_of(tmp_path, WORKERS.format(method=method), every="1s")
    (leak,) = report["findings"]
    assert leak["holder"].endswith("work().episodes[*]") and leak["sites"][0].endswith(line_of(WORKERS, "# site"))
    assert str(leak["processes"]) in done.stderr
    # Three of the four are judged where the load has dropped, and the last interval is under half of the usual one.
    verdicts = {row["pid"]: row["verdict"] for row in report["processes"] if row["snapshots"] >= 3}
    quiet = int(done.stderr.split()[0])
    assert sorted(pid for pid, verdict in verdicts.items() if verdict != "no-leak") == leak["processes"]
    assert [verdicts[pid] for pid in (quiet, *leak["processes"])] == ["no-leak", "leak", "leak"]


@slow
def test_data_loader_worker_that_leaks_is_named(tmp_path):
    require("torch")
    source = f"""
    import time, torch
    class Frames(torch.utils.data.IterableDataset):
        def __iter__(self):
            self.seen = []
            while True:
                for _ in range(100):
                    self.seen.append(torch.ones(2000))  # site
                    time.sleep(0.005)
                yield 1
    # With orders in hand, the worker is not idle through its windows while its parent is being captured.
    for _ in torch.utils.data.DataLoader(Frames(), num_workers=1, prefetch_factor=200):
        if not {until(3, "out/process-*/*.snapdiff")}:
            break
    """
    report, _ = report_of(tmp_path, source, every="4s")
    (leak,) = [finding for finding in report["findings"] if finding["holder"].endswith(".seen[*]")]
    (worker,) = [row for row in report["processes"] if leak["id"] in row["findings"]]
    assert worker["parent"] in [row["pid"] for row in report["processes"]]
    assert leak["sites"][0].endswith(line_of(source, "# site"))


@slow
def test_child_that_is_not_python_is_judged_by_its_timeline(tmp_path):
    skip_unless(shutil.which("node"), "node")
    script = "const kept = []; setInterval(() => kept.push(Buffer.alloc(2e6, 1)), 50); setTimeout(process.exit, 5000)"
    (tmp_path / "player.js").write_text(script)
    report, _ = report_of(tmp_path, "import subprocess; subprocess.run(['node', 'player.js'])", every="1s")
    (leak,) = report["findings"]
    assert (leak["kind"], leak["title"]) == ("process", "node player.js keeps growing")
    assert leak["bytes_per_second"] == pytest.approx(4e7, rel=0.4)


COUNTS_SIGNALS = """
import signal, sys, time
for number in (signal.SIGINT, signal.SIGUSR1, signal.SIGHUP):
    signal.signal(number, lambda number, _: print(signal.Signals(number).name, flush=True))
print("ready", flush=True)
time.sleep(100)
"""


@slow
@linux_only
def test_each_signal_reaches_the_program_once_whether_sent_to_snapdiff_or_to_the_group(tmp_path):
    write_program(tmp_path, COUNTS_SIGNALS)
    with started(tmp_path, *SNAPDIFF, "run", "--", sys.executable, "app.py") as running:
        assert running.stdout.readline() == "ready\n"
        for send, number in ((os.killpg, signal.SIGINT), (os.kill, signal.SIGUSR1), (os.kill, signal.SIGINT)):
            send(running.pid, number)
            assert running.stdout.readline() == f"{number.name}\n"
            time.sleep(0.3)
        running.terminate()
        assert (running.stdout.read(), running.wait()) == ("", 128 + signal.SIGTERM)


LEAKS_FOR_EVER = """
import time
kept, ballast = [], [[n] for n in range(200_000)]
while True:
    kept.append(bytearray(20_000))
    time.sleep(0.005)
"""


@slow
def test_report_is_rebuilt_after_all_was_killed_in_the_middle_of_a_capture(tmp_path):
    write_program(tmp_path, LEAKS_FOR_EVER)
    out = tmp_path / "out"
    with started(
        tmp_path, *SNAPDIFF, "run", "--every", "0.5s", "--out", out, "--", sys.executable, "app.py"
    ) as running:
        wait_until(lambda: (out / "2.snapdiff").exists() and list(out.glob(".*.part")), pause_s=0.002)
        kill_tree(running)
    assert list(out.glob(".*.part"))
    report = snapdiff.diff(out)
    assert [leak.holder for leak in report.findings] == ["__main__.kept[*]"]
    assert (report.ending.status, report.ending.cause) == (None, "leak")


LIMITED = """
import os, resource, time
used = int(open("/proc/self/statm").read().split()[0]) * 4096
resource.setrlimit(resource.RLIMIT_AS, (used + {room}, used + {room}))
"""


@slow
@linux_only
def test_death_by_a_leak_is_put_down_to_it_and_captures_that_would_not_fit_are_skipped(tmp_path):
    loop = f"""
kept = []
while {until(3)}:
    kept.append(bytearray(100_000))
    time.sleep(0.01)
try:
    while True:
        kept.append(bytearray(2_000_000))
        time.sleep(0.02)
except MemoryError:
    del kept[-5:]
    time.sleep(2)
    raise
"""
    report, done = report_of(tmp_path, LIMITED.format(room=400 << 20) + loop)
    assert (done.returncode, report["ending"]["cause"]) == (1, "leak")
    assert done.stderr.count("was skipped: it needs about") == 1 and "could not be taken" in report["warnings"][-1]


@slow
@linux_only
@pytest.mark.parametrize(
    ("ending", "cause"),
    [("bytearray(1 << 31)", "spike"), ("raise ValueError", "unknown")],
)
def test_death_without_a_leak(tmp_path, ending, cause):
    report, _ = report_of(tmp_path, LIMITED.format(room=1 << 30) + f"while {until(2)}: time.sleep(0.05)\n{ending}")
    assert (report["verdict"], report["ending"]["cause"]) == ("no-leak", cause)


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
    report, _ = report_of(tmp_path, source, every="30s")
    assert (report["ending"]["status"], report["ending"]["cause"]) == (1, "gpu-memory")
    (dump,) = (tmp_path / "out" / "out-of-memory").iterdir()
    assert dump.name in report["notes"][0] and dump.read_text() == "fatal"


@slow
@linux_only
@pytest.mark.parametrize("interpreter", [sys.executable, *OTHER_PYTHONS[-1:]])
def test_program_that_forks_waits_and_traces_by_itself_is_undisturbed(tmp_path, interpreter):
    source = f"""
    import os, time, tracemalloc
    while {until(1)}:
        assert not tracemalloc.is_tracing()
        time.sleep(0.01)
    time.sleep(1)
    tracemalloc.start()
    mine = bytearray(100_000)
    if not (pid := os.fork()):
        while {until(4)}:
            time.sleep(0.05)
        os._exit(5)
    assert os.wait() == (pid, 5 << 8) and tracemalloc.get_object_traceback(mine)
    """
    report, done = report_of(tmp_path, source, interpreter=interpreter)
    assert (done.returncode, report["verdict"]) == (0, "no-leak") and "Warning" not in done.stderr


@slow
def test_busy_program_is_traced_only_in_windows_and_the_site_is_still_named(tmp_path):
    source = f"""
    import _tracemalloc, time
    kept, traced = [], []
    while {until(4)}:
        rows = [{{"n": str(n)}} for n in range(2000)]
        traced.append(bool(_tracemalloc.get_traced_memory()[0]))
        kept.append(bytes(500 + len(rows)))  # site
    assert sum(traced) < len(traced) / 5
    """
    report, done = report_of(tmp_path, source, every="2s")
    assert done.returncode == 0 and report["findings"][0]["sites"][0].endswith(line_of(source, "# site"))


@slow
@pytest.mark.parametrize(
    ("step", "is_churn"),
    [
        ("rows = [{'n': [n]} for n in range(20_000)]; time.sleep(0.02); del rows", True),
        ("for n in range(3000): node = []; node.append(node)", True),
        ("rows = [1, 2, 3]", False),
    ],
    ids=["temporaries", "cycles", "quiet"],
)
def test_churn_is_named_as_no_leak(tmp_path, step, is_churn):
    source = f"import time\nwhile {until(4)}:\n    {step}\n    time.sleep(0.02)\n"
    report, _ = report_of(tmp_path, source, every="1.5s")
    assert (report["verdict"], any("churn, not a leak" in note for note in report["notes"])) == ("no-leak", is_churn)
    if is_churn:
        assert report["churn"]["sites"][0].endswith("app.py:3") and 0 < report["churn"]["collector_share"] < 1


def test_rows_of_snapdiff_and_of_an_agent_follow_each_other_and_end_alike_on_every_system(tmp_path):
    file = TimelineFile(tmp_path / timeline.FILE_NAME, is_sparse=False)
    Folder(str(tmp_path)).record(timeline.MEASURED)
    file.event(1, 1, timeline.LAUNCHED)
    file.close()
    text = file.path.read_bytes().decode()
    assert text.startswith(timeline.HEADING) and "\r" not in text
    assert [row.split(",")[4] for row in text.splitlines()[2:]] == [timeline.MEASURED, timeline.LAUNCHED]


def test_thinning_keeps_the_ends_and_an_even_spread_within_the_budget(tmp_path):
    (tmp_path / "mine.snapdiff").write_bytes(bytes(9000))
    for number in range(200):
        (tmp_path / f"{number}.snapdiff").write_bytes(bytes(100))
        thin(str(tmp_path), 1000)
    kept = sorted(int(path.stem) for path in tmp_path.glob("[0-9]*"))
    gaps = [after - before for before, after in itertools.pairwise(kept)]
    assert (len(kept), kept[0], kept[-1]) == (10, 0, 199) and max(gaps) <= 2.5 * min(gaps[:-1])
    assert (tmp_path / "mine.snapdiff").exists()


def test_thinning_gives_up_the_earliest_recycled_workers_before_the_living(tmp_path):
    for worker in range(5):
        (tmp_path / f"process-{worker}").mkdir()
        for number in range(4):
            path = tmp_path / f"process-{worker}" / f"{number}.snapdiff"
            path.write_bytes(bytes(100))
            os.utime(path, (1000 + 10 * worker + number,) * 2)
    thin(str(tmp_path), 900)
    assert {path.parent.name for path in tmp_path.glob("*/*")} == {"process-3", "process-4"}


@slow
def test_worker_whose_work_is_compiled_takes_snapshots(tmp_path):
    source = f"""
    import multiprocessing, time
    if __name__ == "__main__":
        multiprocessing.get_context("spawn").Process(target=time.sleep, args=(200,), daemon=True).start()
        while {until(2, "out/process-*/*.snapdiff")}:
            time.sleep(0.05)
    """
    report, _ = report_of(tmp_path, source, every="1s")
    assert sum(row["snapshots"] > 0 for row in report["processes"]) == 2
