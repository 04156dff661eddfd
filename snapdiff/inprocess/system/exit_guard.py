"""Keeps glibc from aborting a program at its exit on account of a helper thread.

Python ends a thread that wakes during its shutdown by pthread_exit. For that glibc loads a library, and aborts if it
cannot, as when the program has no memory or no file descriptor left.
"""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Sized
from itertools import repeat

from snapdiff.inprocess.interpreter.c_api import system_library
from snapdiff.storage.original_os import sleep

_TICK_S, _MOST_TICKS = 0.02, 250


def _is_at_risk() -> bool:
    if sys.platform != "linux" or sys.version_info >= (3, 14):  # which leaves such a thread hanging instead
        return False
    try:
        return bool(os.confstr("CS_GNU_LIBC_VERSION"))
    except (OSError, ValueError):
        return False


def guard_exit(helpers: Sized) -> None:
    """Register an exit handler that loads the library, or else waits for the threads in `helpers` to end.

    Call this before registering the exit handlers that tell the helpers to end.
    """
    ticks = repeat(_TICK_S, _MOST_TICKS)  # made now, while there is memory

    def at_exit() -> None:
        try:
            if helpers:
                # No sooner, or it would take the place of a newer copy that one of the program's extensions brings.
                system_library("CDLL", "libgcc_s.so.1")
        except Exception:  # a tuple of classes would need memory
            # Only as a last resort, since the program's daemon threads run on meanwhile, after its own cleanup.
            for tick_s in ticks:
                if not helpers:
                    break
                sleep(tick_s)

    if _is_at_risk():
        at_exit()  # Python 3.10 allocates a function's frame at its first call, and keeps it for the next
        atexit.register(at_exit)
