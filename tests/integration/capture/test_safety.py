"""A capture must never crash, hang or change the program."""

import os
import stat
import sys

import pytest

import snapdiff
from tests.support.programs import (
    OTHER_PYTHONS,
    ROOT,
    both_ways,
    every_python,
    linux_only,
    python,
    run,
    slow,
    write_program,
)


@every_python
@both_ways
def test_none_of_the_programs_code_runs(tmp_path, interpreter, fork):
    source = f"""
    import collections, gc, os, snapdiff, sys, types, weakref
    armed = False
    def trap(name, base):
        def method(self, *arguments):
            if armed:
                with open("ran", "a") as file:
                    file.write(f"{{base.__name__}}.{{name}} ")
            return getattr(base, name)(self, *arguments)
        return method
    NAMES = "getattribute sizeof repr str hash eq len iter getitem bool call contains dir".split()
    def traps(base):
        names = [f"__{{name}}__" for name in NAMES] + ["items", "keys", "values"]
        return {{name: trap(name, base) for name in names if getattr(base, name, None) and name != "__call__"}}
    Meta = type("Meta", (type,), traps(type))
    bases = (object, dict, list, tuple, set, str, int, bytes, bytearray, collections.deque, ValueError)
    proxies = [Meta("LazyBuffer", (base,), traps(base))() for base in bases]
    keyed, in_set = {{proxy: 1 for proxy in proxies[::5]}}, {{proxies[0]}}
    reference = Meta("Reference", (weakref.ref,), traps(weakref.ref))(proxies[0])
    sys.modules["lazy"] = Meta("Lazy", (types.ModuleType,), traps(types.ModuleType))("lazy")
    class Finalized:
        __del__ = trap("__repr__", object)
    capture = snapdiff.capture
    snapdiff.start()
    gc.collect()
    gc.set_threshold(200)
    garbage = Finalized()
    garbage.me = garbage
    del garbage
    armed = True
    capture("0.snapdiff", fork={fork})
    os._exit(0)
    """
    run(tmp_path, source, interpreter=interpreter)
    assert not (tmp_path / "ran").exists(), (tmp_path / "ran").read_text()
    assert any(info.name == "__main__.LazyBuffer" for info in snapdiff.load(tmp_path / "0.snapdiff").types)


@every_python
@both_ways
def test_nothing_is_kept_alive_or_changed(tmp_path, interpreter, fork):
    source = f"""
    import gc, sys, warnings, weakref, snapdiff
    class Thing:
        def __init__(self):
            self.part = [1]
    def main():
        thing, filters = Thing(), list(warnings.filters)
        reference, referents = weakref.ref(thing), list(map(id, gc.get_referents(thing)))
        counts = sys.getrefcount(thing.part), sys.getrefcount(Thing)
        gc.collect()
        snapdiff.capture("0.snapdiff", fork={fork})
        assert gc.isenabled() and warnings.filters == filters
        assert list(map(id, gc.get_referents(thing))) == referents
        assert (sys.getrefcount(thing.part), sys.getrefcount(Thing)) == counts
        return reference
    gc.set_threshold(10**9)
    print(main()() is None)
    """
    assert run(tmp_path, source, "-W", "error", interpreter=interpreter) == "True\n"


@every_python
def test_busy_threads_carry_on_and_may_capture_at_once(tmp_path, interpreter):
    source = """
    import snapdiff, sys, threading
    errors, stop, shared, mine = [], threading.Event(), {}, threading.local()
    threading.excepthook = errors.append
    class Connection:
        def __del__(self):
            if not stop.is_set():
                open("closed", "w").close()
    def churn():
        mine.connection, buffer = Connection(), bytearray()
        while not stop.wait(0.001):
            assert len(tuple(str(n) for n in range(3000))) == 3000
            shared.update({n: [n] for n in range(200)})
            buffer += bytes(1000)
            shared.clear()
    sys.setswitchinterval(0.0005)
    threads = [threading.Thread(target=churn) for _ in range(2)]
    takers = [threading.Thread(target=snapdiff.capture, args=(f"{n}.snapdiff",)) for n in range(2)]
    for thread in threads + takers:
        thread.start()
    for thread in takers:
        thread.join()
    stop.set()
    print(errors)
    """
    assert run(tmp_path, source, interpreter=interpreter) == "[]\n"
    assert not (tmp_path / "closed").exists()
    assert snapdiff.diff(tmp_path).snapshots


@linux_only
def test_without_waiting_the_file_appears_later_with_the_heap_as_it_was(tmp_path, cli):
    source = """
    import os, snapdiff, time
    class Gate: pass
    def wait_for_parent(_):
        while not os.path.exists("returned"):
            time.sleep(0.01)
        return 0
    snapdiff.register(Gate, size=wait_for_parent)
    gates = [Gate() for _ in range(3)]
    path = snapdiff.capture("0.snapdiff", wait=False)
    print(path.exists())
    gates.clear()
    open("returned", "w").close()
    while not path.exists():
        time.sleep(0.01)
    time.sleep(0.5)
    try:
        os.wait()
    except ChildProcessError:
        print("reaped")
    """
    assert run(tmp_path, source).split() == ["False", "reaped"]
    assert cli("why", tmp_path / "0.snapdiff", "Gate", "--format", "json").json["count"] == 3


@linux_only
@both_ways
def test_full_disk_raises_and_leaves_the_old_file_and_no_other(tmp_path, fork):
    (tmp_path / "0.snapdiff").write_text("old")
    source = f"""
    import resource, snapdiff
    capture = snapdiff.capture
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
    try:
        capture("0.snapdiff", fork={fork})
    except snapdiff.SnapdiffError as error:
        print(error)
    """
    assert run(tmp_path, source).startswith("0.snapdiff was not written: File too large.")
    assert sorted(os.listdir(tmp_path)) == ["0.snapdiff", "app.py"]
    assert (tmp_path / "0.snapdiff").read_text() == "old"


@linux_only
@both_ways
def test_kill_leaves_nothing_under_the_final_name(tmp_path, fork):
    source = f"""
    import os, snapdiff
    class Fatal: pass
    snapdiff.register(Fatal, size=lambda _: os.kill(os.getpid(), 9))
    fatal = Fatal()
    snapdiff.capture("0.snapdiff", fork={fork})
    """
    write_program(tmp_path, source)
    done = python(tmp_path, "app.py", check=False)
    assert "ended by signal 9" in done.stderr if fork else done.returncode == -9
    assert not (tmp_path / "0.snapdiff").exists()


@linux_only
def test_child_flushes_no_buffers_and_the_file_is_private(tmp_path):
    source = "import atexit, snapdiff; atexit.register(print, 'end'); print('start'); snapdiff.capture('0.snapdiff')"
    assert run(tmp_path, source).split() == ["start", "end"]
    assert stat.S_IMODE((tmp_path / "0.snapdiff").stat().st_mode) == 0o600


def test_unknown_space_is_refused():
    with pytest.raises(ValueError, match="heap, native, gpu"):
        snapdiff.register(int, space="vram")


@linux_only
def test_worker_forked_by_another_thread_during_a_capture_has_its_collector(tmp_path):
    source = """
    import gc, os, snapdiff, threading
    class Gate: pass
    inside, forked, gate = threading.Event(), threading.Event(), Gate()
    snapdiff.register(Gate, size=lambda _: inside.set() or forked.wait())
    taker = threading.Thread(target=snapdiff.capture, args=("0.snapdiff",))
    taker.start()
    inside.wait()
    if not os.fork():
        print(gc.isenabled(), flush=True)
        os._exit(0)
    os.wait()
    forked.set()
    """
    assert run(tmp_path, source) == "True\n"


def test_capture_that_interrupts_an_executor_does_not_hang(tmp_path):
    source = """
    import concurrent.futures.thread, snapdiff
    with concurrent.futures.thread._global_shutdown_lock:
        print(snapdiff.capture("0.snapdiff").exists())
    """
    assert run(tmp_path, source) == "True\n"


@slow
@pytest.mark.parametrize("interpreter", OTHER_PYTHONS or [sys.executable])
def test_short_soak(tmp_path, interpreter):
    assert "unharmed" in python(tmp_path, ROOT / "tests" / "stress" / "soak.py", 12, interpreter=interpreter).stdout


@slow
@pytest.mark.parametrize("interpreter", OTHER_PYTHONS[:1])  # one without torch, whose heap is small
def test_memory_does_not_grow_with_the_number_of_captures(tmp_path, interpreter):
    assert (
        python(tmp_path, ROOT / "tests" / "stress" / "soak.py", 150, interpreter=interpreter).stdout.count(
            "kB allocated"
        )
        == 2
    )


@linux_only
@both_ways
def test_exception_from_a_signal_handler_is_the_programs_own_and_leaves_nothing_behind(tmp_path, fork):
    source = f"""
    import gc, os, signal, snapdiff
    def time_is_up(*_):
        raise TimeoutError("mine")
    capture, heap = snapdiff.capture, [[n] for n in range(300_000)]
    signal.signal(signal.SIGALRM, time_is_up)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        capture("out/0.snapdiff", fork={fork})
    except TimeoutError as error:
        print(error, gc.isenabled(), os.listdir("out"))
    """
    assert run(tmp_path, source) == "mine True []\n"


@linux_only
@both_ways
def test_read_only_folder_raises_and_the_program_carries_on(tmp_path, fork):
    source = f"""
    import os, snapdiff
    capture = snapdiff.capture
    os.chmod(".", 0o555)
    if not os.geteuid():  # root may write anywhere
        os.seteuid(65534)
    try:
        capture("0.snapdiff", fork={fork})
    except OSError as error:
        print("was not written: Permission denied" in str(error))
    """
    assert run(tmp_path, source) == "True\n"


@every_python
def test_listing_the_heap_beside_other_threads_holds_no_tuple_and_leaves_no_cycle(tmp_path, interpreter):
    source = """
        import gc, sys
        from snapdiff.probe.frontier import tracked_objects
        gc.disable()
        items = []
        pair = tuple([items])
        counts = lambda: [sys.getrefcount(pair), sys.getrefcount(items)]
        before = counts()
        listed = tracked_objects(with_tuples=False)
        assert counts() == [before[0], before[1] + 1]
        del listed
        assert counts() == before
    """
    assert run(tmp_path, source, interpreter=interpreter) == ""


@every_python
def test_objects_that_were_never_initialised(tmp_path, interpreter):
    """As another thread's are, between its __new__ and its __init__."""
    source = """
    import array, collections, ctypes, decimal, io, itertools, os, snapdiff, struct, xml.etree.ElementTree
    ctypes.pythonapi.PyList_New.restype = ctypes.py_object
    hollow = [ctypes.pythonapi.PyList_New(ctypes.c_ssize_t(500))]  # C code has yet to fill it
    for cls in [*object.__subclasses__(), *dict.__subclasses__(), *io.IOBase.__base__.__subclasses__(), io.BytesIO]:
        if not cls.__flags__ & 1 << 9 or cls.__flags__ & 1 << 8 or cls is struct.Struct:  # written in C
            try:
                hollow.append(cls.__new__(cls))
            except Exception:
                pass
    snapdiff.capture("0.snapdiff", fork=False)
    print(len(hollow) > 30 and struct.Struct in map(type, hollow), flush=True)
    os._exit(0)
    """
    assert run(tmp_path, source, interpreter=interpreter) == "True\n"


@every_python
def test_collection_while_the_threads_are_listed_does_not_deadlock(tmp_path, interpreter):
    source = """
    import faulthandler, gc, threading
    from snapdiff.probe.threads import program_frames
    faulthandler.dump_traceback_later(20, exit=True)
    for allocations in range(30):
        gc.collect(0)
        gc.disable()
        cycle = [threading.local()]
        cycle.append(cycle)
        del cycle
        assert program_frames() and not gc.isenabled()
        gc.set_threshold(max(gc.get_count()[0] + allocations - 3, 1))
        gc.enable()
        assert program_frames() and gc.isenabled()
    """
    assert run(tmp_path, source, interpreter=interpreter) == ""
