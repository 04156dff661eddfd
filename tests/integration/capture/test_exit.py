"""A program ends as it would without snapdiff, even when it has used up what the system gives it."""

import json
import sys

import pytest

from snapdiff.monitor.attach.single_file_probe import probe_source
from tests.support.programs import every_python, linux_only, python, run, slow, write_program

pytestmark = linux_only

# Python ends a thread that wakes during the finalizer by pthread_exit, and glibc aborts if it cannot open its unwinder.
ENDS_SLOWLY_WITHOUT_FILES = """
import resource, time
class SlowToFree:
    def __del__(self, sleep=time.sleep):
        sleep(0.8)
time.lingering = SlowToFree()
resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
raise SystemExit(5)
"""
SLOW_WALK = """
import os, sys, time
from snapdiff.probe.forking import Child
Child(lambda _: time.sleep(0.4)).wait_in_background(print, delays_exit=False)
"""


def wait_for_files(pattern, count):
    """The end of a program that has imported glob and time. It fails if the files never come."""
    return f"""
    deadline = time.monotonic() + 300
    while len(glob.glob({pattern!r})) < {count}:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    """


def snapdiff_run(folder, interpreter=sys.executable):
    options = ("--out", "out", "--format", "json")
    return python(folder, "-m", "snapdiff", "run", *options, "--", interpreter, "app.py", check=False)


@slow
@every_python
@pytest.mark.parametrize("after_s", [0, 0.7], ids=["at-once", "later"])
def test_status_is_the_programs_own_under_run(tmp_path, interpreter, after_s):
    write_program(tmp_path, f"import time; time.sleep({after_s})\n", ENDS_SLOWLY_WITHOUT_FILES)
    done = snapdiff_run(tmp_path, interpreter)
    assert done.returncode == 5 and "Exception" not in done.stderr, done.stderr


@every_python
@pytest.mark.parametrize(
    "start",
    ["import probe\n", "import probe, time; open('taken/trigger', 'w').close(); time.sleep(0.7)\n", SLOW_WALK],
    ids=["probe-asleep", "probe-triggered", "walker-outlives-it"],
)
def test_helper_that_wakes_while_python_finalizes_does_no_harm(tmp_path, interpreter, start):
    (tmp_path / "probe.py").write_text(probe_source(), encoding="utf-8")
    write_program(tmp_path, start, ENDS_SLOWLY_WITHOUT_FILES)
    environment = {"SNAPDIFF_PROBE": "taken"}
    done = python(tmp_path, "app.py", interpreter=interpreter, env=environment, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (5, "", "")


def test_exit_still_waits_for_a_capture_that_the_program_asked_for(tmp_path, cli):
    source = """
    import snapdiff, time
    class Gate: pass
    snapdiff.register(Gate, size=lambda _: time.sleep(1.5) or 0)
    gate = Gate()
    snapdiff.capture("0.snapdiff", wait=False)
    """
    run(tmp_path, source)
    assert cli("why", tmp_path / "0.snapdiff", "Gate", "--format", "json").json["count"] == 1


def test_capture_waits_by_itself_when_no_thread_can_be_started(tmp_path):
    source = """
    import _thread, snapdiff
    _thread.stack_size(1 << 50)
    print(snapdiff.capture("0.snapdiff", wait=False).exists())
    """
    assert run(tmp_path, source) == "True\n"


@slow
def test_memory_error_is_recorded_in_silence_when_no_memory_is_left(tmp_path):
    source = """
    import resource
    used = int(open("/proc/self/statm").read().split()[0]) * 4096
    resource.setrlimit(resource.RLIMIT_AS, (used + (20 << 20), used + (20 << 20)))
    kept = []
    while True:
        kept.append(bytearray(60_000))
    """
    write_program(tmp_path, source)
    done = snapdiff_run(tmp_path)
    assert json.loads(done.stdout)["ending"]["status"] == 1
    assert "Exception ignored" not in done.stderr, done.stderr
    assert ",memory-error," in (tmp_path / "out" / "timeline.csv").read_text()


def test_daemon_thread_gets_no_turn_after_the_programs_own_cleanup(tmp_path):
    (tmp_path / "probe.py").write_text(probe_source(), encoding="utf-8")
    source = """
    import atexit, sys, threading, time
    turns = [0]
    atexit.register(lambda: print(turns[0] - turns[1]))
    import probe
    def count():
        while True:
            time.sleep(0.0001)
            turns[0] += 1
    def clean_up():
        sys.setswitchinterval(100)  # so that only a sleep hands over the GIL
        for _ in range(3):
            time.sleep(0.01)
        turns.append(turns[0])
    threading.Thread(target=count, daemon=True).start()
    atexit.register(clean_up)
    """
    assert run(tmp_path, source, env={"SNAPDIFF_PROBE": "taken"}) == "0\n"


def test_file_that_takes_the_number_of_the_walkers_pipe_stays_the_programs(tmp_path):
    source = """
    import os, time
    from snapdiff.probe.forking import Child, wait_for_children
    def walk(_):
        while not os.path.exists("opened"):
            time.sleep(0.01)
    Child(walk).wait_in_background(print, delays_exit=True)
    os.closerange(3, 256)
    files = [open("app.py") for _ in range(5)]
    open("opened", "w").close()
    wait_for_children()
    print({file.read(9) for file in files})
    """
    assert run(tmp_path, source) == "{'import os'}\n"


@slow
def test_run_goes_on_taking_snapshots_when_no_thread_can_be_started(tmp_path):
    source = """
    import _thread, glob, time
    _thread.stack_size(1 << 50)
    """
    write_program(tmp_path, source, wait_for_files("out/*.snapdiff", 2))
    done = python(tmp_path, "-m", "snapdiff", "run", "--every", "0.5s", "--out", "out", "--", sys.executable, "app.py")
    assert "skipped" not in done.stderr


def test_trigger_stays_if_the_program_exits_before_the_snapshot_is_taken(tmp_path):
    (tmp_path / "probe.py").write_text(probe_source(), encoding="utf-8")
    source = """
    import atexit, os, sys, threading, time
    atexit.register(time.sleep, 0.5)  # it runs after the probe's, and leaves the helper time to go on
    import probe
    walking = threading.Event()
    def write_heap(path, draft, header, alone, heartbeat):
        walking.set()
        while True:
            heartbeat()
            time.sleep(0.01)
    sys.modules["_snapdiff_probe.probe.capturing"].write_heap = write_heap
    threading.Thread(target=time.sleep, args=[100], daemon=True).start()  # no fork beside a second thread
    open("taken/trigger", "w").close()
    walking.wait()
    """
    run(tmp_path, source, env={"SNAPDIFF_PROBE": "taken"})
    assert (tmp_path / "taken" / "trigger").exists()


@pytest.mark.parametrize("failing", ["taker.room_of", "taker.tracing.close_window"])
def test_memory_error_within_a_capture_on_the_main_thread_is_not_the_programs(tmp_path, failing):
    source = f"""
    import os, time
    from snapdiff.agent import folder, taker
    from snapdiff.probe.threads import start_helper
    calls = []
    def fail(*_):
        calls.append(1)
        raise MemoryError
    {failing} = fail
    taking = taker.Taker(folder.Folder(os.getcwd()), None)
    start_helper(lambda: taking.take({{}}, 100, lambda: True))
    while not calls:
        time.sleep(0.001)
    taking.close()
    print("carried on")
    """
    assert run(tmp_path, source) == "carried on\n"


def test_memory_error_that_a_signal_handler_raises_during_a_capture_is_the_programs(tmp_path):
    source = """
    import os, signal, time
    from snapdiff.agent import folder, taker
    from snapdiff.probe.threads import start_helper
    def watchdog(*_):
        raise MemoryError("over budget")
    signal.signal(signal.SIGUSR1, watchdog)
    taker.room_of = lambda _: signal.raise_signal(signal.SIGUSR1)
    taking = taker.Taker(folder.Folder(os.getcwd()), None)
    try:
        start_helper(lambda: taking.take({}, 100, lambda: True))
        for _ in range(1000):
            time.sleep(0.01)
    except MemoryError as error:
        print(error)
    """
    assert run(tmp_path, source) == "over budget\n"


def test_system_unwinder_does_not_take_the_place_of_one_that_the_program_loads_later(tmp_path):
    (tmp_path / "probe.py").write_text(probe_source(), encoding="utf-8")
    source = """
    import time
    def is_loaded():
        return "libgcc_s" in open("/proc/self/maps").read()
    was_loaded = is_loaded()
    import probe
    time.sleep(0.3)
    print(is_loaded() == was_loaded)
    """
    assert run(tmp_path, source, env={"SNAPDIFF_PROBE": "taken"}) == "True\n"


@every_python
def test_fork_returns_when_the_new_helper_has_a_stack_but_no_other_memory(tmp_path, interpreter):
    (tmp_path / "probe.py").write_text(probe_source(), encoding="utf-8")
    source = """
    import os, probe, resource, signal, time
    used = int(open("/proc/self/statm").read().split()[0]) * 4096
    resource.setrlimit(resource.RLIMIT_AS, (used, used))
    if not (child := os.fork()):
        os._exit(0)
    signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
    signal.alarm(20)
    os._exit(bool(os.waitpid(child, 0)[1]))
    """
    write_program(tmp_path, source)
    done = python(tmp_path, "app.py", interpreter=interpreter, env={"SNAPDIFF_PROBE": "taken"})
    assert "Exception" not in done.stderr, done.stderr


@slow
def test_worker_for_which_no_thread_can_be_started_gets_one_warning(tmp_path):
    source = """
    import _thread, os
    _thread.stack_size(1 << 50)
    if not os.fork():
        os._exit(0)
    os.wait()
    """
    write_program(tmp_path, source)
    done = snapdiff_run(tmp_path)
    assert "Exception" not in done.stderr and "no thread could be started" in done.stderr, done.stderr
    assert (tmp_path / "out" / "timeline.csv").read_text().count(",measured,") == 1


@slow
def test_snapshots_go_on_after_a_time_without_file_descriptors(tmp_path):
    source = """
    import glob, resource, time
    usual = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, usual[1]))
    time.sleep(2.5)
    resource.setrlimit(resource.RLIMIT_NOFILE, usual)
    """
    write_program(tmp_path, source, wait_for_files("out/*.snapdiff", 2))
    done = python(tmp_path, "-m", "snapdiff", "run", "--every", "0.5s", "--out", "out", "--", sys.executable, "app.py")
    assert "Exception" not in done.stderr, done.stderr


def test_exported_probe_answers_after_a_passing_shortage_of_memory(tmp_path):
    (tmp_path / "probe.py").write_text(probe_source(), encoding="utf-8")
    source = """
    import glob, probe, sys, time
    turns = sys.modules["_snapdiff_probe.agent.turns"]
    usual = turns.program_frames
    def fail_once():
        turns.program_frames = usual
        raise MemoryError
    turns.program_frames = fail_once
    while turns.program_frames is fail_once:
        time.sleep(0.01)
    open("taken/trigger", "w").close()
    """
    write_program(tmp_path, source, wait_for_files("taken/*/0.snapdiff", 1))
    python(tmp_path, "app.py", env={"SNAPDIFF_PROBE": "taken"})


def test_memory_error_of_a_forked_child_is_recorded_under_its_own_pid(tmp_path):
    source = """
    import csv, os
    from snapdiff.agent.folder import Folder
    from snapdiff.format import timeline
    open(timeline.FILE_NAME, "w").close()
    folder = Folder(os.getcwd())
    if not (child := os.fork()):
        folder.record(timeline.MEMORY_ERROR)
        os._exit(0)
    os.wait()
    (row,) = csv.DictReader(open(timeline.FILE_NAME), timeline.COLUMNS)
    print(row["pid"] == str(child), row["event"], repr(row["limit_kind"]), len(row) == len(timeline.COLUMNS))
    """
    assert run(tmp_path, source) == "True memory-error '' True\n"


def test_interrupt_leaves_no_draft_when_no_thread_can_be_started(tmp_path):
    source = """
    import _thread, os, signal, snapdiff, time
    class Gate: pass
    def interrupt(_):
        time.sleep(0.5)
        os.kill(os.getppid(), signal.SIGINT)
        time.sleep(30)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    snapdiff.register(Gate, size=interrupt)
    gate = Gate()
    _thread.stack_size(1 << 50)
    try:
        snapdiff.capture("taken/0.snapdiff", wait=False)
    except KeyboardInterrupt:
        print(os.listdir("taken"))
    """
    assert run(tmp_path, source) == "[]\n"


def test_helper_ends_before_python_does_even_if_its_exit_handler_cannot_run(tmp_path):
    (tmp_path / "probe.py").write_text(probe_source(), encoding="utf-8")
    start = """
    import probe, sys
    sys.modules["_snapdiff_probe.agent.taker"].Taker.close = lambda _: None
    """
    write_program(tmp_path, start, ENDS_SLOWLY_WITHOUT_FILES)
    done = python(tmp_path, "app.py", env={"SNAPDIFF_PROBE": "taken"}, check=False)
    assert (done.returncode, done.stderr) == (5, "")


@every_python
def test_forked_child_inherits_no_running_generator_of_a_helpers(tmp_path, interpreter):
    """Its frame would point into a stack that the child does not have, and a dump of all stacks would crash."""
    source = """
    import gc, threading, types
    from snapdiff.probe.threads import start_helper
    working = threading.Event()
    start_helper(lambda: (working.set(), threading.Event().wait()))
    working.wait()
    print([found for found in gc.get_objects() if type(found) is types.GeneratorType and found.gi_running])
    """
    assert run(tmp_path, source, interpreter=interpreter) == "[]\n"


@every_python
def test_no_generator_is_running_when_a_new_helper_answers(tmp_path, interpreter):
    """From then on, the program may fork."""
    source = """
    import _thread, gc, types
    from snapdiff.probe import threads
    class Watched:
        def __init__(self):
            self.lock = _thread.allocate_lock()
            self.acquire = self.lock.acquire
        def release(self):
            print([found for found in gc.get_objects() if type(found) is types.GeneratorType and found.gi_running])
            self.lock.release()
    threads.allocate_lock = Watched
    threads.start_helper(bool)
    """
    assert run(tmp_path, source, interpreter=interpreter) == "[]\n"


def test_starter_is_answered_whatever_ends_a_new_helper(tmp_path):
    source = """
    import faulthandler
    from snapdiff.probe import threads
    faulthandler.dump_traceback_later(20, exit=True)
    def quit_debugger():
        raise KeyboardInterrupt
    threads.get_ident = quit_debugger
    try:
        threads.start_helper(print)
    except MemoryError:
        print("it will not run")
    """
    assert run(tmp_path, source) == "it will not run\n"


@slow
@every_python
def test_helper_is_never_waited_for_in_vain_whichever_allocation_fails(tmp_path, interpreter):
    source = """
    import os, signal
    try:
        import _testcapi
    except ImportError:
        raise SystemExit(print("no _testcapi"))
    from snapdiff.probe.threads import call_on_helper
    def attempt(number):
        signal.alarm(10)
        calls = [0]
        def work():
            calls[0] = 1
        _testcapi.set_nomemory(number, number + 1)
        try:
            call_on_helper(work)
        except Exception:
            os._exit(1)
        os._exit(0 if calls[0] else 2)
    endings = set()
    for number in range(1500):
        if not os.fork():
            attempt(number)
        endings.add(os.waitstatus_to_exitcode(os.wait()[1]))
    print(sorted(endings))
    """
    printed = run(tmp_path, source, interpreter=interpreter)
    if printed == "no _testcapi\n":
        pytest.skip("needs CPython's _testcapi")
    assert printed == "[0, 1]\n"


def test_walker_is_forked_and_awaited_without_the_functions_that_gevent_replaces(tmp_path):
    source = """
    import os, snapdiff
    from snapdiff.probe.forking import wait_for_children
    os.register_at_fork(before=lambda: print("forked"))
    os.fork = os.waitpid = lambda *_: print("the program's")
    snapdiff.capture("0.snapdiff", wait=False)
    wait_for_children()
    print(os.path.exists("0.snapdiff"))
    """
    assert run(tmp_path, source) == "forked\nTrue\n"


def test_helpers_add_nothing_to_the_programs_growth(tmp_path, cli):
    source = """
    import _thread, snapdiff
    from snapdiff.probe.threads import start_helper
    never = _thread.allocate_lock()
    never.acquire()
    wait = never.acquire
    for name in ("0.snapdiff", "1.snapdiff"):
        for _ in range(30):
            start_helper(wait)
        snapdiff.capture(name)
    """
    run(tmp_path, source)
    report = cli("diff", tmp_path / "0.snapdiff", tmp_path / "1.snapdiff", "--format", "json", "--top", 0).json
    assert [row for row in report["growth"]["type"] if row["count_after"] - row["count_before"] >= 30] == []
