"""`snapdiff run` on programs with workers, launchers and children that are not Python."""

import json
import shutil
import sys

import pytest

from snapdiff.storage import timeline
from tests.support.heaps import Contents
from tests.support.programs import (
    HANG_S,
    SNAPDIFF,
    every_python,
    launcher,
    line_of,
    linux_only,
    require,
    skip_unless,
    slow,
    started,
    write_program,
)
from tests.support.runs import report_of, snapdiff_run, wait_for_readings

WORKERS = """
import functools, multiprocessing, os, time
class SlowToFree:  # so that a snapshot falls due just as the work has ended
    __del__ = staticmethod(functools.partial(time.sleep, 2))
class Episode:
    def __init__(self):
        self.frames = bytearray(3000)  # site
def work(leaks, done):
    episodes, last, due = [], SlowToFree(), time.monotonic()
    while not done.is_set():
        episodes.append(Episode())
        if not leaks:
            episodes.clear()
        due += 0.005  # so that it makes up for any time that it was kept waiting
        time.sleep(max(due - time.monotonic(), 0))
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

# It keeps 20 MB for each second, and makes up for any time that it was kept waiting.
PLAYER = """
const kept = [], began = performance.now();
setInterval(() => {
  while (kept.length < (performance.now() - began) / 50) kept.push(Buffer.alloc(1e6, 1));
}, 25);
process.stdin.on("data", () => {
  require("fs").writeFileSync("stopped", "");
  process.exit();
});
console.log("ready");
"""


def report_after_readings(folder, *command, every):
    """Run a program that prints a line and then waits for one, until its timeline is long enough to be judged.

    Return the JSON report and the line.
    """
    options = ("--every", every, "--out", "out", "--format", "json")
    with started(folder, *SNAPDIFF, "run", *options, "--", *command) as running:
        line = running.stderr.readline()
        wait_for_readings(folder / "out" / "timeline.csv", 10, span_s=3)
        return json.loads(running.communicate("\n", HANG_S)[0]), line


@slow
def test_launcher_that_holds_still_is_no_proof_that_nothing_leaks(tmp_path):
    write_program(tmp_path, "import os; print(os.getpid(), flush=True); input()")
    report, line = report_after_readings(tmp_path, *launcher(tmp_path), "app.py", every="1h")
    pid = int(line)
    assert ([row["pid"] for row in report["processes"]], report["is_conclusive"]) == ([pid], False)
    assert f",{pid},,python.exe,launched," in (tmp_path / "out" / "timeline.csv").read_text()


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
@every_python
def test_worker_takes_no_snapshot_just_after_its_function_has_freed_its_variables(tmp_path, interpreter):
    source = """
    import functools, glob, multiprocessing, time
    class SlowToFree:  # so that a snapshot falls due meanwhile
        __del__ = staticmethod(functools.partial(time.sleep, 1))
    class Episode: pass
    def work():
        last, episode = SlowToFree(), Episode()
        while not glob.glob("out/process-*/0.snapdiff"):
            time.sleep(0.01)
    if __name__ == "__main__":
        worker = multiprocessing.get_context("spawn").Process(target=work)
        worker.start()
        worker.join()
    """
    report_of(tmp_path, source, interpreter, every="1s")
    paths = tmp_path.glob("out/process-*/*.snapdiff")
    assert {len(Contents(path).of_type("Episode")) for path in paths} == {1}


@slow
def test_worker_whose_work_is_compiled_takes_snapshots(tmp_path):
    source = """
    import glob, multiprocessing, time
    if __name__ == "__main__":
        multiprocessing.get_context("spawn").Process(target=time.sleep, args=(86_400,), daemon=True).start()
        while not (glob.glob("out/0.snapdiff") and glob.glob("out/process-*/1.snapdiff")):
            time.sleep(0.05)
    """
    report, _ = report_of(tmp_path, source, every="1s")
    assert sum(row["snapshots"] > 0 for row in report["processes"]) == 2


@slow
def test_data_loader_worker_that_leaks_is_named(tmp_path):
    require("torch")
    source = """
    import glob, time, torch
    class Frames(torch.utils.data.IterableDataset):
        def __iter__(self):
            self.seen = []
            while True:
                for _ in range(100):
                    self.seen.append(torch.ones(2000))  # site
                    time.sleep(0.005)
                yield 1
    for _ in torch.utils.data.DataLoader(Frames(), num_workers=1, prefetch_factor=200):
        if glob.glob("out/process-*/2.snapdiff"):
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
    (tmp_path / "player.js").write_text(PLAYER)
    source = """
    import os, subprocess, time
    subprocess.Popen(["node", "player.js"], env={**os.environ, "NODE_OPTIONS": ""})  # so it takes no snapshots
    while not os.path.exists("stopped"):
        time.sleep(0.05)
    """
    write_program(tmp_path, source)
    report, _ = report_after_readings(tmp_path, sys.executable, "app.py", every="1s")
    (leak,) = report["findings"]
    assert (leak["kind"], leak["title"]) == ("process", "node player.js keeps growing")
    assert leak["bytes_per_second"] == pytest.approx(2e7, rel=0.4)


@slow
def test_children_that_pile_up_get_the_line_that_starts_them(tmp_path):
    source = f"""
    import glob, subprocess, sys, time
    def start_game():
        command = [sys.executable, "-I", "-c", "import sys; sys.stdin.read()"]
        return subprocess.Popen(command, stdin=subprocess.PIPE)  # site
    def readings():
        with open("out/timeline.csv") as file:
            return file.read().count({timeline.TOTAL!r})
    games, ended = [], []
    while len(games) < 16 or len(glob.glob("out/*.snapdiff")) < 4:
        games.append(start_game())
        for _ in range(2):
            ended.append(subprocess.Popen([sys.executable, "-I", "-S", "-c", ""]))
            ended[-1].wait()
        before = readings()
        while readings() == before:
            time.sleep(0.02)
    """
    report, _ = report_of(tmp_path, source)
    (pile,) = [finding for finding in report["findings"] if finding["kind"] == "child-processes"]
    assert pile["sites"] == [f"start_game {line_of(source, '# site')}"]


ACTOR = """
import collections, glob, time, torch, torch.multiprocessing as mp
mp.set_sharing_strategy("file_system")
def act(queue):
    while True:
        queue.put(torch.ones(25_000))
        time.sleep(0.01)
queue, replay = mp.Queue(2), collections.deque(maxlen={})
mp.Process(target=act, args=(queue,), daemon=True).start()
while len(glob.glob("out/*/[0-9]*.snapdiff")) < 6:
    replay.append(queue.get())
"""


@slow
@linux_only
@pytest.mark.parametrize(("limit", "holders"), [(20_000, []), (None, ["__main__.replay[*]"])])
def test_tensors_that_an_actor_shares_are_judged_where_they_are_kept(tmp_path, limit, holders):
    require("torch")
    write_program(tmp_path, ACTOR.format(limit))
    done = snapdiff_run(tmp_path, "--out", "out", "--format", "json", "--", sys.executable, "app.py")
    assert [found["holder"] for found in json.loads(done.stdout)["findings"]] == holders
