"""`capture` in programs that gevent or eventlet has patched."""

from tests.support.green_threads import either_library, either_order, in_order, patch_of
from tests.support.programs import linux_only, python, write_program

pytestmark = linux_only


@either_order
@either_library
def test_capture_runs_no_greenlet_and_can_be_left_to_finish(tmp_path, library, is_patched_first):
    patch = patch_of(library).replace("patch_all()", "patch_all(thread=False)")  # or it is not forked
    source = """
    import os, time
    pid, ticks = os.getpid(), []
    class Gate: pass
    def tick():
        while os.getpid() == pid:
            ticks.append(time.sleep(0.001))
        os.mkdir("ran-in-the-walker")
    def wait_for_program(_):
        deadline = time.monotonic() + 300
        while not os.path.exists("carried-on"):
            if time.monotonic() > deadline:
                os.mkdir("held-up")
                break
            blocking_sleep(0.01)
        return 0
    def let_the_hub_run():
        ticks.clear()
        while len(ticks) < 10:
            time.sleep(0.001)
    green.spawn(tick)
    let_the_hub_run()
    capture("0.snapdiff")
    capture("1.snapdiff", fork=False)
    register(Gate, size=wait_for_program)
    gate = Gate()
    capture("2.snapdiff", wait=False)
    let_the_hub_run()
    os.mkdir("carried-on")
    """
    start = in_order(patch, "from snapdiff import capture, register\n", is_patched_first)
    write_program(tmp_path, "from time import sleep as blocking_sleep\n", start, source)
    assert python(tmp_path, "app.py").stderr == ""
    assert {path.stem for path in tmp_path.iterdir()} == {"app", "0", "1", "2", "carried-on"}


@either_order
@either_library
def test_capture_in_a_greenlet_adds_no_thread_and_runs_no_other_greenlet(tmp_path, library, is_patched_first):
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
    write_program(tmp_path, in_order(patch_of(library), "from snapdiff import capture\n", is_patched_first), source)
    done = python(tmp_path, "app.py")
    assert (done.stdout, done.stderr) == ("[(0, 0)]\n", "")
