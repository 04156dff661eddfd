"""Other threads wait during a walk in the process, and so never see that it keeps their objects alive."""

import pytest

from tests.support.programs import every_python, needs_library, run, slow, write_program
from tests.support.runs import snapdiff_run

pytestmark = needs_library

# `Gate` is described in the middle of a walk. It wakes the other thread, and gives it time to go on.
BESIDE_A_WALK = """
import os, sys, threading, time, snapdiff
class Gate: pass
gate, go, is_holding, events = Gate(), threading.Event(), threading.Event(), []
snapdiff.register(Gate, size=lambda _: go.set() or time.sleep(0.2))
class Handle:
    def __del__(self):
        events.append(f"freed by {threading.current_thread().name}")
def use():
    handle = Handle()
    is_holding.set(), go.wait()
def work():
    use()
    events.append("went on")
def walk():
    is_holding.wait()
    snapdiff.capture("0.snapdiff", fork=False)
"""


@pytest.mark.smoke
@every_python
@pytest.mark.parametrize(("own", "other", "name"), [("walk", "work", "other"), ("work", "walk", "MainThread")])
def test_dropped_object_is_freed_at_once_and_by_its_own_thread(tmp_path, interpreter, own, other, name):
    source = f"""
thread = threading.Thread(target={other}, name="other")
thread.start(), {own}(), thread.join()
print(events)
"""
    assert run(tmp_path, BESIDE_A_WALK + source, interpreter=interpreter) == f"['freed by {name}', 'went on']\n"


@every_python
def test_walk_that_needs_a_paused_threads_lock_lets_it_go_on(tmp_path, interpreter):
    source = """
lock = threading.Lock()
snapdiff.register(Gate, size=lambda _: go.set() or lock.acquire())
def work():
    with lock:
        use()
thread = threading.Thread(target=work)
thread.start(), walk(), thread.join()
print(len(events))
"""
    assert run(tmp_path, BESIDE_A_WALK + source, interpreter=interpreter) == "1\n"


@every_python
def test_pause_leaves_no_tracer_and_takes_none_away(tmp_path, interpreter):
    source = """
def trace(frame, event, _):
    return None
def work(tracer):
    sys.settrace(tracer)
    use()
    events.append(sys.gettrace() is tracer)
for tracer in (None, trace):
    go.clear(), is_holding.clear()
    thread = threading.Thread(target=work, args=[tracer])
    thread.start(), walk(), thread.join()
tools = [sys.monitoring.get_tool(n) for n in range(6)] if hasattr(sys, "monitoring") else []
print(events.count(True), any(tools))
"""
    assert run(tmp_path, BESIDE_A_WALK + source, interpreter=interpreter) == "2 False\n"


@every_python
def test_threads_get_on_between_captures_that_follow_one_another(tmp_path, interpreter):
    source = """
    import threading, snapdiff
    def count():
        total = 0
        for n in range(300_000):
            total += n
    thread = threading.Thread(target=count)
    thread.start()
    while thread.is_alive():
        snapdiff.capture("0.snapdiff", fork=False)
    """
    assert run(tmp_path, source, interpreter=interpreter) == ""


@every_python
def test_exception_from_another_thread_does_not_skip_the_end_of_a_with_block(tmp_path, interpreter):
    source = """
import ctypes
lock = threading.Lock()
def work():
    try:
        with lock:
            is_holding.set(), gate_lock.acquire()
        time.sleep(0.5), time.sleep(0)
    except TimeoutError:
        pass
def cancel(_):
    gate_lock.release(), time.sleep(0.2)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), ctypes.py_object(TimeoutError))
(gate_lock := threading.Lock()).acquire()
snapdiff.register(Gate, size=cancel)
thread = threading.Thread(target=work)
thread.start(), walk(), thread.join()
print(lock.locked())
"""
    assert run(tmp_path, BESIDE_A_WALK + source, interpreter=interpreter) == "False\n"


@slow
@every_python
def test_scheduled_walk_on_a_profiled_main_thread_ends(tmp_path, interpreter):
    source = """
    import cProfile, os, sys, threading, time, types
    sys.modules["jax"] = types.ModuleType("jax")  # so that no child is forked
    threading.Thread(target=time.sleep, args=[1000], daemon=True).start()
    with cProfile.Profile():
        while not os.path.exists("out/1.snapdiff"):
            time.sleep(0.01)
    """
    write_program(tmp_path, source)
    assert snapdiff_run(tmp_path, "--every", "0.5s", "--out", "out", "--", interpreter, "app.py").returncode == 0
