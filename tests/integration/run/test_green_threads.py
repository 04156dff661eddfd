"""Programs whose threads, sleeps and reads gevent or eventlet has replaced, before or after snapdiff came."""

import json
import sys

import pytest

from snapdiff.monitor.attach import injection
from snapdiff.monitor.attach.single_file_probe import probe_source
from tests.support.programs import HANG_S, line_of, linux_only, python, require, run, slow, started, write_program

pytestmark = linux_only

PATCHES = {
    "gevent": "import gevent.monkey, gevent as green; green.monkey.patch_all()\n",
    "eventlet": "import warnings; warnings.simplefilter('ignore'); import eventlet as green; green.monkey_patch()\n",
}
either_order = pytest.mark.parametrize("is_patched_first", [True, False], ids=["patched-first", "patched-later"])

# Like a server, it spends nearly all its time in the hub, and its main greenlet only waits.
SERVER = """
import glob, os, time
class Order:
    def __init__(self):
        self.lines = bytearray(2000)  # site
orders = []
def serve():
    deadline = time.monotonic() + 300
    while not {is_done}:
        assert time.monotonic() < deadline
        {step}
        time.sleep(0.005)
    print("served")
worker = green.spawn(serve)
(getattr(worker, "get", None) or worker.wait)()
"""


@pytest.fixture(params=PATCHES)
def patch(request):
    require(request.param)
    return PATCHES[request.param]


def in_order(patch, loading, is_patched_first):
    return patch + loading if is_patched_first else loading + patch


@either_order
def test_capture_runs_no_greenlet_and_can_be_left_to_finish(tmp_path, patch, is_patched_first):
    patch = patch.replace("patch_all()", "patch_all(thread=False)")  # or it is not forked
    source = """
    import os, time
    pid = os.getpid()
    class Gate: pass
    def tick():
        while os.getpid() == pid:
            time.sleep(0.001)
        os.mkdir("ran-in-the-walker")
    def wait_for_program(_):
        deadline = time.monotonic() + 20
        while not os.path.exists("carried-on"):
            if time.monotonic() > deadline:
                os.mkdir("held-up")
                break
        return 0
    green.spawn(tick)
    time.sleep(0.01)
    capture("0.snapdiff")
    capture("1.snapdiff", fork=False)
    register(Gate, size=wait_for_program)
    gate = Gate()
    capture("2.snapdiff", wait=False)
    time.sleep(0.05)
    os.mkdir("carried-on")
    """
    write_program(tmp_path, in_order(patch, "from snapdiff import capture, register\n", is_patched_first), source)
    assert python(tmp_path, "app.py").stderr == ""
    assert {path.stem for path in tmp_path.iterdir()} == {"app", "0", "1", "2", "carried-on"}


@either_order
def test_capture_in_a_greenlet_adds_no_thread_and_runs_no_other_greenlet(tmp_path, patch, is_patched_first):
    source = """
    import threading, time
    ticks, changes = [], []
    def tick():
        while True:
            ticks.append(time.sleep(0))
    def take():
        before = threading.active_count(), len(ticks)
        capture("0.snapdiff")
        changes.append((threading.active_count() - before[0], len(ticks) - before[1]))
    green.spawn(tick), green.spawn(take)
    while not changes:
        time.sleep(0.01)
    print(changes)
    """
    write_program(tmp_path, in_order(patch, "from snapdiff import capture\n", is_patched_first), source)
    done = python(tmp_path, "app.py")
    assert (done.stdout, done.stderr) == ("[(0, 0)]\n", "")


@slow
def test_server_that_cannot_fork_keeps_answering_during_a_walk(tmp_path, patch):
    (tmp_path / "probe.py").write_text(probe_source(), encoding="utf-8")
    start = """import probe, signal, sys, time
signal.signal(signal.SIGCHLD, lambda *_: None)
beats, answered = [], []
def during_walk(event, _):
    if event == "gc.get_objects" and not answered:
        before, deadline = len(beats), time.monotonic() + 5
        while len(beats) == before and time.monotonic() < deadline:
            pass
        answered.append(len(beats) > before)
sys.addaudithook(during_walk)
open("taken/trigger", "w").close()
"""
    server = SERVER.format(is_done="glob.glob('taken/*/0.snapdiff')", step="beats.append(None)")
    printed = run(tmp_path, patch + start + server + "print(answered)", env={"SNAPDIFF_PROBE": "taken"})
    assert printed == "served\n[True]\n"


@slow
@pytest.mark.parametrize("leaks", [True, False], ids=["leak", "twin"])
def test_run_measures_a_server_that_waits_in_its_hub(tmp_path, patch, leaks):
    step = "orders.append(Order())" if leaks else "Order()"
    source = patch + SERVER.format(is_done="len(glob.glob('out/*.snapdiff')) >= 4", step=step)
    write_program(tmp_path, source)
    options = ("--every", "0.7s", "--out", "out", "--format", "json")
    done = python(tmp_path, "-m", "snapdiff", "run", *options, "--", sys.executable, "app.py")
    assert "served" in done.stderr + done.stdout and "Traceback" not in done.stderr and "not written" not in done.stderr
    report = json.loads(done.stdout.removeprefix("served\n"))
    found = [(leak["holder"], leak["sites"][0].rpartition(" ")[2]) for leak in report["findings"]]
    assert found == [("__main__.orders[*]", line_of(source, "# site"))] * leaks


@slow
def test_run_takes_no_snapshot_once_the_script_has_ended(tmp_path, patch):
    source = """
    import atexit, glob, time
    def linger():
        time.sleep(0.5)
        while glob.glob("out/.*.part"):  # a walk that had begun
            time.sleep(0.05)
        before = glob.glob("out/*.snapdiff")
        time.sleep(3)
        open("is-same", "w").write(str(glob.glob("out/*.snapdiff") == before))
    atexit.register(linger)
    """
    write_program(tmp_path, patch, source)
    options = ("--every", "1.5s", "--out", "out")
    python(tmp_path, "-m", "snapdiff", "run", *options, "--", sys.executable, "app.py", check=False)
    assert (tmp_path / "is-same").read_text() == "True"


@slow
@either_order
def test_exported_probe_answers_a_trigger(tmp_path, patch, is_patched_first):
    (tmp_path / "probe.py").write_text(probe_source(), encoding="utf-8")
    start = in_order(patch, "import probe\n", is_patched_first) + "open('taken/trigger', 'w').close()\n"
    source = start + SERVER.format(is_done="glob.glob('taken/*/0.snapdiff')", step="Order()")
    assert run(tmp_path, source, env={"SNAPDIFF_PROBE": "taken"}) == "served\n"


@slow
@pytest.mark.usefixtures("gdb")
def test_attach_names_the_leak_and_the_server_carries_on(tmp_path, patch):
    server = SERVER.format(is_done="os.path.exists('stop')", step="orders.append(Order())")
    write_program(tmp_path, patch, "print(flush=True)\n", server)
    with started(tmp_path, sys.executable, "app.py", env={"PYTHONPATH": ""}) as target:
        target.stdout.readline()
        options = ("--every", "0.5s", "--count", 3, "--out", "out", "--format", "json")
        report = json.loads(python(tmp_path, "-m", "snapdiff", "attach", target.pid, *options).stdout)
        (tmp_path / "stop").touch()
        assert (*target.communicate(timeout=HANG_S), target.returncode) == ("served\n", "", 0)
    assert [leak["holder"] for leak in report["findings"]] == ["__main__.orders[*]"]


def test_attempt_to_attach_that_was_given_up_does_not_end_the_program(tmp_path, patch):
    paths = {name: f"missing-{name}" for name in ("request", "taken", "answer")}
    loader = injection._LOADER.format(**paths, settings="", usual_s=0.005)
    starter = injection._STARTER.format(loader=loader, short_s=0.0001)
    source = f"""
    import sys, time
    eval({starter!r})
    while sys.getswitchinterval() < 0.004:
        time.sleep(0.01)
    time.sleep(0.05)
    print("carried on")
    """
    write_program(tmp_path, patch, source)
    done = python(tmp_path, "app.py")
    assert (done.stdout, done.stderr) == ("carried on\n", "")
