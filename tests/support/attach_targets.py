"""Leaking programs for `snapdiff attach` and the exported probe, and the checks on them."""

import psutil

from snapdiff.monitor.sampling.windows_launchers import behind_launchers
from tests.support.programs import HANG_S, line_of, wait_until

# It makes up for any time that it was kept waiting, so it leaks at the same rate on every machine.
_LEAKING = """
import itertools, os, sys, threading, time
class Order:
    def __init__(self):
        self.lines = bytearray(2000)  # site
orders = []
def serve():
    began_at = time.monotonic()
    while not os.path.exists("stop"):
        while len(orders) < 200 * (time.monotonic() - began_at):
            orders.append(Order())
        {pause}
    return "served"
print("ready", flush=True)
{main}
is_main = threading.current_thread() is threading.main_thread()
print(is_main, sys.getswitchinterval(), __import__("_tracemalloc").get_traced_memory())
"""
BUSY = _LEAKING.format(pause="for _ in itertools.repeat(None, 100_000): pass", main="print(serve())")
BLOCKED = _LEAKING.format(
    pause="time.sleep(0.005)", main="threading.Thread(target=serve).start()\nprint(sys.stdin.readline(), end='')"
)
WITHOUT_SNAPDIFF = {"PYTHONPATH": ""}
THREE_SNAPSHOTS = ("--every", "0.5s", "--count", 3, "--out", "out", "--format", "json")


def assert_leak_is_named(outcome):
    """`outcome` is that of a command with a JSON report on `BUSY` or `BLOCKED`."""
    assert outcome.status == 0, outcome.err
    (leak,) = outcome.json["findings"]
    assert leak["holder"] == "__main__.orders[*]" and leak["sites"][0].endswith(line_of(_LEAKING, "# site"))


def assert_unharmed(folder, target, threads):
    wait_until(lambda: behind_launchers(psutil.Process(target.pid)).num_threads() == threads)
    (folder / "stop").touch()
    assert (*target.communicate("served\n", HANG_S), target.returncode) == ("served\nTrue 0.005 (0, 0)\n", "", 0)


def pull_trigger(folder):
    """Ask an exported probe for a snapshot, and wait until it is written."""
    (folder / "trigger").touch()
    wait_until(lambda: not (folder / "trigger").exists())
