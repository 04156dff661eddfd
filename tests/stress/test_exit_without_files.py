"""A program that has no file descriptor left still ends with its own status."""

import pytest

from tests.support.programs import every_python, linux_only, python, slow, write_probe, write_program
from tests.support.waits import with_waits

pytestmark = [slow, linux_only]

# Python ends a thread that wakes during the finalizer by pthread_exit, and glibc aborts if it cannot open its unwinder.
# The finalizer lasts until every other thread has ended. Python 3.14 leaves such a thread hanging instead, which gives
# nothing to wait for, so there it lasts for a few of a helper's sleeps.
ENDS_SLOWLY_WITHOUT_FILES = """
import os, resource, sys, time
class SlowToFree:
    def __del__(self, mkdir=os.mkdir, stat=os.stat, sleep=time.sleep, threads_end=sys.version_info < (3, 14)):
        mkdir("finalized")
        for _ in range(30_000 if threads_end else 80):
            if stat("/proc/self/task").st_nlink == 3:  # two links, and one for each thread
                break
            sleep(0.01)
time.lingering = SlowToFree()
resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
raise SystemExit(5)
"""
TRIGGERED_PROBE = """
import probe
wait_until(lambda: is_traced() or open("taken/trigger", "w").close())
"""
# The walk ends when the exit has begun. From then on the helper gets the GIL only if the main thread waits.
SLOW_WALK = """
import atexit, os, sys
from snapdiff.inprocess.system.forking import Child
sys.setswitchinterval(1000)
Child(lambda _: wait_until(lambda: os.path.exists("exiting"))).wait_in_background(print, delays_exit=False)
atexit.register(os.mkdir, "exiting")
"""


@every_python
@pytest.mark.parametrize("start", ["", "wait_until(is_traced)\n"], ids=["at-once", "later"])
def test_status_is_the_programs_own_under_run(tmp_path, interpreter, start):
    write_program(tmp_path, with_waits(start), ENDS_SLOWLY_WITHOUT_FILES)
    done = python(tmp_path, "-m", "snapdiff", "run", "--out", "out", "--", interpreter, "app.py", check=False)
    assert done.returncode == 5 and "Exception" not in done.stderr, done.stderr
    assert (tmp_path / "finalized").exists()


@every_python
@pytest.mark.parametrize(
    "start",
    ["import probe\n", TRIGGERED_PROBE, SLOW_WALK],
    ids=["probe-asleep", "probe-triggered", "walker-outlives-it"],
)
def test_helper_that_wakes_while_python_finalizes_does_no_harm(tmp_path, interpreter, start):
    write_probe(tmp_path)
    write_program(tmp_path, with_waits(start), ENDS_SLOWLY_WITHOUT_FILES)
    environment = {"SNAPDIFF_PROBE": "taken"}
    done = python(tmp_path, "app.py", interpreter=interpreter, env=environment, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (5, "", "")
    assert (tmp_path / "finalized").exists()


def test_helper_ends_before_python_does_even_if_its_exit_handler_cannot_run(tmp_path):
    write_probe(tmp_path)
    start = """
    import probe, sys
    sys.modules["_snapdiff_probe.inprocess.scheduler.safe_point"].SnapshotTaker.close = lambda _: None
    """
    write_program(tmp_path, start, ENDS_SLOWLY_WITHOUT_FILES)
    done = python(tmp_path, "app.py", env={"SNAPDIFF_PROBE": "taken"}, check=False)
    assert (done.returncode, done.stderr) == (5, "")
    assert (tmp_path / "finalized").exists()
