"""Programs whose threads, sleeps and reads gevent or eventlet has replaced, before or after snapdiff came."""

import pytest

from tests.support.programs import require

PATCHES = {
    "gevent": "import gevent.monkey, gevent as green; green.monkey.patch_all()\n",
    "eventlet": "import warnings; warnings.simplefilter('ignore'); import eventlet as green; green.monkey_patch()\n",
}
either_library = pytest.mark.parametrize("library", PATCHES)
either_order = pytest.mark.parametrize("is_patched_first", [True, False], ids=["patched-first", "patched-later"])

# Like a server, it spends nearly all its time in the hub, and its main greenlet only waits.
SERVER = """
import glob, os, time
class Order:
    def __init__(self):
        self.lines = bytearray(2000)  # site
orders = []
def serve():
    deadline = time.monotonic() + 300
    while not {is_done}:
        assert time.monotonic() < deadline
        {step}
        time.sleep(0.005)
    print("served")
worker = green.spawn(serve)
(getattr(worker, "get", None) or worker.wait)()
"""


def patch_of(library):
    """The line that imports the library as `green` and applies its patches."""
    require(library)
    return PATCHES[library]


def in_order(patch, loading, is_patched_first):
    return patch + loading if is_patched_first else loading + patch
