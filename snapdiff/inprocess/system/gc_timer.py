"""Measures the time that the garbage collector takes, and tells the C library when it runs.

The callback runs no bytecode. A signal that arrives during a collection is handled in the first Python code after it,
and an exception raised there, such as KeyboardInterrupt, would be swallowed with the callback's.
"""

from __future__ import annotations

import gc
import time
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, count, repeat
from operator import is_, setitem

from snapdiff.inprocess.native.library import core

_running = core.running_collection if core else [0]


def _summing_clock(latest: deque[int], numbers: Iterator[int]) -> property:
    """Return a property that adds the current time to a sum whenever it is read. `latest` keeps the sum.

    The C library gets the next of `numbers` as that of the running collection.
    """
    sums = map(latest.append, accumulate(iter(time.perf_counter_ns, None)))
    marks = map(setitem, repeat(_running), repeat(0), numbers)
    return property(partial(next, map(is_, sums, marks)))  # any function of both takes a step of each


class GcTimer:
    """Adds up the time spent in garbage collections, through `gc.callbacks`."""

    def __init__(self) -> None:
        self._starts, self._stops = deque([0], 1), deque([0], 1)
        clocks = {"start": _summing_clock(self._starts, count(1)), "stop": _summing_clock(self._stops, repeat(0))}
        self._callback = partial(getattr, type("Phases", (), clocks)())

    def start(self) -> None:
        if not self._is_running():
            gc.callbacks.append(self._callback)

    def stop(self) -> None:
        if self._is_running():
            gc.callbacks.remove(self._callback)
        _running[0] = 0

    def _is_running(self) -> bool:
        return any(callback is self._callback for callback in gc.callbacks)

    def metrics(self) -> dict[str, int]:
        """Return the total time as `collector_ns`, or nothing if the timer is off or a collection is running."""
        elapsed_ns = self._stops[0] - self._starts[0]  # negative in the middle of a collection
        return {"collector_ns": elapsed_ns} if self._is_running() and elapsed_ns >= 0 else {}


gc_timer = GcTimer()
