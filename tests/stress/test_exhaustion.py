"""A program carries on as it would without snapdiff when it has no thread, memory or file descriptor left."""

import json
import sys

import pytest

from tests.support.programs import every_python, linux_only, python, run, slow, write_probe, write_program
from tests.support.waits import with_waits

pytestmark = [slow, linux_only]


def snapdiff_run(folder):
    options = ("--out", "out", "--format", "json")
    return python(folder, "-m", "snapdiff", "run", *options, "--", sys.executable, "app.py", check=False)


def test_capture_waits_by_itself_when_no_thread_can_be_started(tmp_path):
    source = """
    import _thread, snapdiff
    _thread.stack_size(1 << 50)
    print(snapdiff.capture("0.snapdiff", wait=False).exists())
    """
    assert run(tmp_path, source) == "True\n"


def test_interrupt_leaves_no_draft_when_no_thread_can_be_started(tmp_path):
    source = """
    import _thread, os, signal, snapdiff
    class Gate: pass
    signal.signal(signal.SIGINT, signal.default_int_handler)
    snapdiff.register(Gate, size=lambda _: signal_waiting_parent(signal.SIGINT))
    gate = Gate()
    _thread.stack_size(1 << 50)
    try:
        snapdiff.capture("taken/0.snapdiff", wait=False)
    except KeyboardInterrupt:
        print(os.listdir("taken"))
    """
    assert run(tmp_path, with_waits(source)) == "[]\n"


def test_run_goes_on_taking_snapshots_when_no_thread_can_be_started(tmp_path):
    source = """
    import _thread, glob
    _thread.stack_size(1 << 50)
    wait_until(lambda: len(glob.glob("out/*.snapdiff")) >= 2)
    """
    write_program(tmp_path, with_waits(source))
    done = python(tmp_path, "-m", "snapdiff", "run", "--every", "0.5s", "--out", "out", "--", sys.executable, "app.py")
    assert "skipped" not in done.stderr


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


@every_python
def test_fork_returns_when_the_new_helper_has_a_stack_but_no_other_memory(tmp_path, interpreter):
    write_probe(tmp_path)
    source = """
    import os, probe, resource, signal
    used = int(open("/proc/self/statm").read().split()[0]) * 4096
    resource.setrlimit(resource.RLIMIT_AS, (used, used))
    if not (child := os.fork()):
        os._exit(0)
    signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
    signal.alarm(300)
    os._exit(bool(os.waitpid(child, 0)[1]))
    """
    write_program(tmp_path, source)
    done = python(tmp_path, "app.py", interpreter=interpreter, env={"SNAPDIFF_PROBE": "taken"})
    assert "Exception" not in done.stderr, done.stderr


@every_python
def test_helper_is_never_waited_for_in_vain_whichever_allocation_fails(tmp_path, interpreter):
    source = """
    import os, signal
    try:
        import _testcapi
    except ImportError:
        raise SystemExit(print("no _testcapi"))
    from snapdiff.inprocess.system.threads import call_on_helper
    def attempt(number):
        signal.alarm(100)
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
        if -signal.SIGALRM in endings:
            break
    print(sorted(endings))
    """
    printed = run(tmp_path, source, interpreter=interpreter)
    if printed == "no _testcapi\n":
        pytest.skip("needs CPython's _testcapi")
    assert printed == "[0, 1]\n"


def test_snapshots_go_on_after_a_time_without_file_descriptors(tmp_path):
    source = """
    import glob, os, resource
    os.dup2(os.open("stderr.txt", os.O_WRONLY | os.O_CREAT), 2)
    usual = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, usual[1]))
    wait_until(lambda: os.path.getsize("stderr.txt"))  # the warning that a snapshot was skipped
    resource.setrlimit(resource.RLIMIT_NOFILE, usual)
    earlier = set(glob.glob("out/*.snapdiff"))
    wait_until(lambda: len(set(glob.glob("out/*.snapdiff")) - earlier) >= 2 or thread_count() == 1)
    print("helper is running:", thread_count() > 1)
    """
    write_program(tmp_path, with_waits(source))
    done = python(tmp_path, "-m", "snapdiff", "run", "--every", "0.5s", "--out", "out", "--", sys.executable, "app.py")
    warnings = (tmp_path / "stderr.txt").read_text()
    assert "was skipped" in warnings and "Too many open files" in warnings, warnings
    assert "Exception" not in warnings + done.stderr, warnings + done.stderr
    assert "helper is running: True" in done.stdout
