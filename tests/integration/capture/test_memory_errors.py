"""A MemoryError reaches the program only if it is the program's own. These are injected, and no memory runs out."""

import pytest

from tests.support.programs import linux_only, run, write_probe
from tests.support.waits import with_waits

pytestmark = linux_only


@pytest.mark.parametrize("failing", ["safe_point.headroom_of", "safe_point.SnapshotTaker._is_program_running"])
def test_memory_error_within_a_capture_on_the_main_thread_is_not_the_programs(tmp_path, failing):
    source = f"""
    import os
    from snapdiff.inprocess.scheduler import run_folder, safe_point
    from snapdiff.inprocess.system.threads import start_helper
    calls = []
    def fail(*_):
        calls.append(1)
        raise MemoryError
    {failing} = fail
    taking = safe_point.SnapshotTaker(run_folder.RunFolder(os.getcwd()), None)
    start_helper(lambda: taking.take({{}}, 300, lambda: True))
    wait_until(lambda: calls)
    taking.close()
    print("carried on")
    """
    assert run(tmp_path, with_waits(source)) == "carried on\n"


def test_memory_error_that_a_signal_handler_raises_during_a_capture_is_the_programs(tmp_path):
    source = """
    import os, signal
    from snapdiff.inprocess.scheduler import run_folder, safe_point
    from snapdiff.inprocess.system.threads import start_helper
    def watchdog(*_):
        raise MemoryError("over budget")
    signal.signal(signal.SIGUSR1, watchdog)
    safe_point.headroom_of = lambda _: signal.raise_signal(signal.SIGUSR1)
    taking = safe_point.SnapshotTaker(run_folder.RunFolder(os.getcwd()), None)
    returned = []
    try:
        start_helper(lambda: returned.append(taking.take({}, 300, lambda: True)))
        wait_until(lambda: returned)
    except MemoryError as error:
        print(error)
    """
    assert run(tmp_path, with_waits(source)) == "over budget\n"


def test_exported_probe_answers_after_a_passing_shortage_of_memory(tmp_path):
    write_probe(tmp_path)
    source = """
    import glob, probe, sys
    turns = sys.modules["_snapdiff_probe.inprocess.scheduler.gil_fairness"]
    usual = turns.program_threads
    def fail_once():
        turns.program_threads = usual
        raise MemoryError
    turns.program_threads = fail_once
    wait_until(lambda: turns.program_threads is usual)
    open("taken/trigger", "w").close()
    wait_until(lambda: glob.glob("taken/*/0.snapdiff"))
    """
    run(tmp_path, with_waits(source), env={"SNAPDIFF_PROBE": "taken"})


def test_memory_error_of_a_forked_child_is_recorded_under_its_own_pid(tmp_path):
    source = """
    import csv, os
    from snapdiff.inprocess.scheduler.run_folder import RunFolder
    from snapdiff.storage import timeline
    open(timeline.FILE_NAME, "w").close()
    folder = RunFolder(os.getcwd())
    if not (child := os.fork()):
        folder.record(timeline.MEMORY_ERROR)
        os._exit(0)
    os.wait()
    (row,) = csv.DictReader(open(timeline.FILE_NAME), timeline.COLUMNS)
    print(row["pid"] == str(child), row["event"], repr(row["limit_kind"]), len(row) == len(timeline.COLUMNS))
    """
    assert run(tmp_path, source) == "True memory-error '' True\n"
