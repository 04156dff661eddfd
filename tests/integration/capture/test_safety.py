"""A capture must never crash, hang or change the program."""

import sys

import pytest

import snapdiff
from tests.support.programs import both_ways, every_python, linux_only, needs_library, run, slow


@pytest.mark.smoke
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


@pytest.mark.smoke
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


@pytest.mark.smoke
@every_python
def test_capturing_imports_only_the_standard_library(tmp_path, interpreter):
    source = """
    import sys
    before = set(sys.modules)
    import snapdiff
    snapdiff.start()
    with snapdiff.track() as tracker:
        tracker.snapshot()
    print(*sorted({name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names))
    """
    loaded = run(tmp_path, source, interpreter=interpreter).split()
    assert [name for name in loaded if not name.startswith("_sysconfigdata")] == ["snapdiff"]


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


@pytest.mark.skipif(sys.platform != "win32", reason="only there does a read cut its bytes to length when it ends")
@pytest.mark.parametrize("pure", ["", "1"], ids=["native", "pure"])
def test_read_from_a_pipe_can_end_during_a_walk(tmp_path, pure):
    source = f"""
    import multiprocessing, os, sys, threading
    os.environ["SNAPDIFF_PURE_PYTHON"] = {pure!r}
    import snapdiff
    class Early: pass
    class Late: pass
    early, (ours, theirs) = Early(), multiprocessing.Pipe()
    thread = threading.Thread(target=lambda: print(ours.recv()))
    snapdiff.register(Early, references=lambda _: {{"late": {{"only": Late()}}}})  # dicts are described last
    snapdiff.register(Late, size=lambda _: theirs.send("hello") or thread.join())
    thread.start()
    while sys._current_frames()[thread.ident].f_code.co_name != "_recv_bytes":
        thread.join(0.01)
    thread.join(0.2)
    snapdiff.capture("0.snapdiff", fork=False)
    """
    assert run(tmp_path, source) == "hello\n"


@slow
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


@every_python
def test_listing_the_heap_beside_other_threads_holds_no_tuple_and_leaves_no_cycle(tmp_path, interpreter):
    source = """
        import gc, sys
        from snapdiff.inprocess.heap.frontier import tracked_objects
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
@pytest.mark.parametrize("pure", ["", "1"], ids=["native", "pure"])
def test_dead_objects_on_the_free_list_of_asyncio_are_left_alone(tmp_path, interpreter, pure):
    """Python 3.12.0 to 3.12.3 tell the collector of them."""
    source = f"""
    import asyncio, os
    os.environ["SNAPDIFF_PURE_PYTHON"] = {pure!r}
    import snapdiff
    async def main():
        return len(await asyncio.gather(*(asyncio.sleep(0.01) for _ in range(6))))
    for _ in range(2):
        print(asyncio.run(main()))
        snapdiff.capture("0.snapdiff", fork=False)
    """
    assert run(tmp_path, source, interpreter=interpreter) == "6\n6\n"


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
    from snapdiff.inprocess.system.threads import program_frames
    faulthandler.dump_traceback_later(300, exit=True)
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


@slow
@pytest.mark.parametrize(
    ("setup", "during", "after"),
    [
        ("thread.start()", 1, 5),
        ("pass", 5, 5),
        ("thread.start(), sys.setswitchinterval(0.02)", 20, 20),
        ("thread.start(), sys.setswitchinterval(0.0001)", 0.1, 0.1),
    ],
    ids=["beside a thread", "alone", "the program's own", "its own short one"],
)
def test_walk_beside_other_threads_shortens_the_switch_interval_only_while_it_runs(tmp_path, setup, during, after):
    source = f"""
    import snapdiff, sys, threading
    thread = threading.Thread(target=threading.Event().wait, daemon=True)
    {setup}
    def show(event, _):
        if event == "os.rename":
            print(f"{{1000 * sys.getswitchinterval():.2g}}")
    capture = snapdiff.capture
    sys.addaudithook(show)
    capture("heap.snapdiff", fork=False)
    show("os.rename", ())
    """
    assert run(tmp_path, source).split()[-2:] == [str(during), str(after)]


@slow
@every_python
def test_interrupt_at_any_call_around_a_capture_leaves_the_program_as_it_was(tmp_path, interpreter):
    """A signal handler runs where a function begins, and after a call of a built-in one."""
    source = """
    import gc, itertools, snapdiff, sys, threading
    from snapdiff.inprocess import capture
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    capture._capture = lambda *_: None
    def interrupt(frame, event, _):
        if event in ("call", "c_return") and frame.f_code.co_filename.endswith(("capture.py", "switch_interval.py")):
            if next(seen) == wanted:
                raise KeyboardInterrupt
    for wanted in itertools.count():
        seen = itertools.count()
        try:
            sys.setprofile(interrupt)
            capture.capture("heap.snapdiff")
            break
        except KeyboardInterrupt:
            assert (capture._state.lock.locked(), gc.isenabled(), sys.getswitchinterval()) == (False, True, 0.005)
        finally:
            sys.setprofile(None)
    print(wanted > 20)
    """
    assert run(tmp_path, source, interpreter=interpreter) == "True\n"


def test_capture_ends_though_a_mock_ignores_the_switch_interval(tmp_path):
    source = """
    import sys, threading
    sys.setswitchinterval = lambda _: None
    import snapdiff
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    print(snapdiff.capture("heap.snapdiff"))
    """
    assert run(tmp_path, source) == "heap.snapdiff\n"


def test_helper_holds_no_frame_of_the_program_while_it_goes_to_sleep(tmp_path):
    """Another thread may run at any line. If its call returned then, the helper would finalize its variables."""
    source = """
    import sys, threading
    from snapdiff.inprocess.scheduler.gil_fairness import FairSleeper
    counts, script = set(), sys._getframe()
    def look(*_):
        counts.add(sys.getrefcount(script))
        return look
    def poll():
        started.acquire()
        sys.settrace(look)
        FairSleeper().sleep(0)
        sys.settrace(None)
        ended.release()
    started, ended = threading.Lock(), threading.Lock()
    started.acquire(), ended.acquire()
    threading.Thread(target=poll).start()
    started.release(), ended.acquire()
    print(len(counts))
    """
    assert run(tmp_path, source) == "1\n"


def test_helper_does_not_restore_the_switch_interval_that_a_capture_still_needs(tmp_path):
    source = """
    import snapdiff, sys, threading
    from snapdiff.inprocess.scheduler.gil_fairness import FairSleeper
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    def tick(event, _):
        if event == "os.rename":
            FairSleeper().sleep(0)
            print(sys.getswitchinterval() < 0.002)
    capture = snapdiff.capture
    sys.addaudithook(tick)
    capture("heap.snapdiff", fork=False)
    print(sys.getswitchinterval() < 0.002)
    """
    assert run(tmp_path, source).split()[-2:] == ["True", "False"]


@linux_only
@needs_library
def test_forked_capture_shortens_the_switch_interval_until_the_fork_and_restores_it(tmp_path):
    source = """
    import snapdiff, sys, threading
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    capture, seen = snapdiff.capture, []
    sys.addaudithook(lambda event, _: event == "os.mkdir" and seen.append(sys.getswitchinterval()))
    for wait in (True, False):
        capture("folder/heap.snapdiff", wait=wait)
        print(f"{seen.pop():.2g} {sys.getswitchinterval():.2g}")
    """
    assert run(tmp_path, source) == "0.0001 0.005\n" * 2


@every_python
def test_capture_in_the_process_leaves_none_of_its_state_to_the_collector(tmp_path, interpreter):
    source = """
    import gc, snapdiff
    gc.disable()
    snapdiff.capture("0.snapdiff", fork=False)
    print([type(obj).__name__ for obj in gc.get_objects() if type(obj).__name__ in ("Recorder", "TypeHandlers")])
    """
    assert run(tmp_path, source, interpreter=interpreter) == "[]\n"
