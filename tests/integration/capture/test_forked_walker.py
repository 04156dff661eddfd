"""The forked child that walks the heap, and how the program waits for it."""

import stat

from tests.support.programs import every_python, linux_only, run, slow, with_and_without_library
from tests.support.waits import with_waits

pytestmark = linux_only


def test_without_waiting_the_file_appears_later_with_the_heap_as_it_was(tmp_path, cli):
    source = """
    import os, snapdiff
    class Gate: pass
    snapdiff.register(Gate, size=lambda _: wait_until(lambda: os.path.exists("returned")))
    gates = [Gate() for _ in range(3)]
    path = snapdiff.capture("0.snapdiff", wait=False)
    print(path.exists())
    gates.clear()
    open("returned", "w").close()
    wait_until(lambda: thread_count() == 1)  # the helper that watches the walker has ended
    print(path.exists())
    try:
        os.waitpid(-1, 0x40000000)  # __WALL
    except ChildProcessError:
        print("reaped")
    """
    assert run(tmp_path, with_waits(source)).split() == ["False", "True", "reaped"]
    assert cli("why", tmp_path / "0.snapdiff", "Gate", "--format", "json").json["count"] == 3


def test_exit_still_waits_for_a_capture_that_the_program_asked_for(tmp_path, cli):
    source = """
    import atexit, os
    atexit.register(lambda: print(os.path.exists("0.snapdiff")))  # it runs after snapdiff's handler
    import snapdiff
    class Gate: pass
    snapdiff.register(Gate, size=lambda _: wait_until(lambda: os.path.exists("exiting")))
    gate = Gate()
    snapdiff.capture("0.snapdiff", wait=False)
    atexit.register(os.mkdir, "exiting")  # and this one before it
    """
    assert run(tmp_path, with_waits(source)) == "True\n"
    assert cli("why", tmp_path / "0.snapdiff", "Gate", "--format", "json").json["count"] == 1


def test_child_flushes_no_buffers_and_the_file_is_private(tmp_path):
    source = "import atexit, snapdiff; atexit.register(print, 'end'); print('start'); snapdiff.capture('0.snapdiff')"
    assert run(tmp_path, source).split() == ["start", "end"]
    assert stat.S_IMODE((tmp_path / "0.snapdiff").stat().st_mode) == 0o600


def test_file_that_takes_the_number_of_the_walkers_pipe_stays_the_programs(tmp_path):
    (tmp_path / "own.txt").write_text("data")
    source = """
    import os
    from snapdiff.inprocess.system.forking import Child, wait_for_children
    Child(lambda _: wait_until(lambda: os.path.exists("opened"))).wait_in_background(print, delays_exit=True)
    os.closerange(3, 256)
    files = [open("own.txt") for _ in range(5)]
    open("opened", "w").close()
    wait_for_children()
    print({file.read() for file in files})
    """
    assert run(tmp_path, with_waits(source)) == "{'data'}\n"


@with_and_without_library
def test_walker_is_forked_and_awaited_without_the_functions_that_gevent_replaces(tmp_path, environment):
    source = """
    import os, snapdiff
    from snapdiff.inprocess.system.forking import wait_for_children
    class Witness: pass
    witness, program = Witness(), os.getpid()
    snapdiff.register(Witness, size=lambda _: os.getpid() != program and os.mkdir("forked"))
    os.fork = os.waitpid = lambda *_: print("the program's")
    snapdiff.capture("0.snapdiff", wait=False)
    wait_for_children()
    print(os.path.exists("forked"), os.path.exists("0.snapdiff"))
    """
    assert run(tmp_path, source, env=environment) == "True True\n"


@every_python
def test_walker_is_forked_beside_threads_and_no_code_of_the_program_runs(tmp_path, interpreter, cli):
    source = """
    import os, signal, snapdiff, threading
    def tell(*_): os.mkdir("the program's code ran")
    class Local:
        def __del__(self, program=os.getpid()): os.getpid() == program or tell()
    class Witness: pass
    def work():
        own.value, held = Local(), Witness()
        ready.set(), done.wait()
    own, ready, done, program = threading.local(), threading.Event(), threading.Event(), os.getpid()
    snapdiff.register(Witness, size=lambda _: os.getpid() != program and os.mkdir("forked"))
    os.register_at_fork(before=tell, after_in_parent=tell, after_in_child=tell)
    signal.signal(signal.SIGCHLD, tell)
    threading.Thread(target=work).start(), ready.wait()
    snapdiff.capture("0.snapdiff")
    done.set()
    """
    run(tmp_path, source, interpreter=interpreter)
    assert {path.name for path in tmp_path.iterdir()} == {"app.py", "0.snapdiff", "forked"}
    assert ".work().held" in cli("why", tmp_path / "0.snapdiff", "Witness").out


def test_programs_own_hooks_still_run_at_its_own_forks(tmp_path):
    source = """
    import os, snapdiff
    os.register_at_fork(before=lambda: print("before", flush=True), after_in_child=lambda: os._exit(3))
    snapdiff.capture("0.snapdiff")
    print(os.waitpid(os.fork(), 0)[1] >> 8)
    """
    assert run(tmp_path, source).split() == ["before", "3"]


@slow
def test_walker_that_waits_for_another_threads_lock_is_ended_and_the_program_walks_itself(tmp_path, cli):
    source = """
    import os, snapdiff, threading
    class Gate: pass
    gate, lock, program = Gate(), threading.Lock(), os.getpid()
    lock.acquire()
    snapdiff.register(Gate, size=lambda _: os.getpid() == program or lock.acquire())
    snapdiff.capture("0.snapdiff")
    """
    run(tmp_path, source)
    assert cli("why", tmp_path / "0.snapdiff", "Gate", "--format", "json").json["count"] == 1
