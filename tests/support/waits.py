"""Functions for a program under test, with which it waits for an event instead of sleeping for a guessed time."""

import textwrap

_WAITS = '''\
import os, signal, sys, time
def wait_until(condition):
    deadline = time.monotonic() + 300  # it only ends a hang
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return outcome
def is_traced():
    """Whether snapdiff, or its probe, records allocation sites now."""
    names = [f"{package}.inprocess.sites.tracing" for package in ("snapdiff", "_snapdiff_probe")]
    return any(sys.modules[name].current_mode() for name in names if name in sys.modules)
def thread_count():
    """On Linux, with snapdiff's helper threads."""
    return len(os.listdir("/proc/self/task"))
def signal_waiting_parent(number):
    """On Linux, in a forked walker: signal the program once it is asleep, and stay until it kills the walker."""
    wait_until(lambda: open(f"/proc/{os.getppid()}/stat").read().rpartition(")")[2].split()[0] == "S")
    os.kill(os.getppid(), number)
    signal.pause()
'''


def with_waits(source):
    """The program `source`, after the definitions of wait_until, is_traced, thread_count and signal_waiting_parent."""
    return _WAITS + textwrap.dedent(source).lstrip("\n")
