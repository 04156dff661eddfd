"""A program with the exported probe ends as it would without it."""

from tests.support.programs import linux_only, run, write_probe
from tests.support.waits import with_waits

pytestmark = linux_only


def test_daemon_thread_gets_no_turn_after_the_programs_own_cleanup(tmp_path):
    write_probe(tmp_path)
    source = """
    import atexit, sys, threading, time
    sys.setswitchinterval(1000)  # so that only a sleep hands over the GIL
    turns = [0]
    atexit.register(lambda: print(turns[0] - turns[1]))
    import probe
    def count():
        while True:
            time.sleep(0.0001)
            turns[0] += 1
    def clean_up():
        wait_until(lambda: turns[0])
        turns.append(turns[0])
    threading.Thread(target=count, daemon=True).start()
    atexit.register(clean_up)
    """
    assert run(tmp_path, with_waits(source), env={"SNAPDIFF_PROBE": "taken"}) == "0\n"


def test_trigger_stays_if_the_program_exits_before_the_snapshot_is_taken(tmp_path):
    write_probe(tmp_path)
    source = """
    import atexit, sys, threading, time
    # It runs after the probe's handler, and lets the helper go on to its end.
    atexit.register(lambda: print(wait_until(lambda: thread_count() == 1)))
    import probe
    walking = threading.Event()
    def write_heap(path, draft, header, options):
        sys.modules["_snapdiff_probe.inprocess.system.pause"].resume_other_threads()  # as for a server
        walking.set()
        while True:
            options.heartbeat()
            time.sleep(0.01)
    sys.modules["_snapdiff_probe.inprocess.capture"].write_heap = write_heap
    sys.modules["_snapdiff_probe.inprocess.system.forking"].is_safe = lambda *_, **__: False
    open("taken/trigger", "w").close()
    walking.wait()
    """
    assert run(tmp_path, with_waits(source), env={"SNAPDIFF_PROBE": "taken"}) == "True\n"
    assert (tmp_path / "taken" / "trigger").exists()


def test_system_unwinder_does_not_take_the_place_of_one_that_the_program_loads_later(tmp_path):
    """The audit hook sees the request even in a Python that has the library loaded from its start."""
    write_probe(tmp_path)
    source = """
    import glob, platform, sys
    def is_loaded():
        return "libgcc_s" in open("/proc/self/maps").read()
    def on_event(event, arguments):
        if event == "ctypes.dlopen" and "libgcc_s" in str(arguments[0]):
            print("requested")
    print(sys.version_info < (3, 14) and platform.libc_ver()[0] == "glibc")
    was_loaded = is_loaded()
    sys.addaudithook(on_event)
    import probe
    open("taken/trigger", "w").close()
    wait_until(lambda: glob.glob("taken/*/0.snapdiff"))
    print("unchanged" if is_loaded() == was_loaded else "loaded")
    """
    needs_unwinder, *events = run(tmp_path, with_waits(source), env={"SNAPDIFF_PROBE": "taken"}).split()
    assert events == (["unchanged", "requested"] if needs_unwinder == "True" else ["unchanged"])
