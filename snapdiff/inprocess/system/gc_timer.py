"""Measures the time that the garbage collector takes, and tells the C library when it runs.

The callback runs no bytecode. A signal that arrives during a collection is handled in the first Python code after it,
and an exception raised there, such as KeyboardInterrupt, would be swallowed with the callback's.
"""

from __future__ import annotations

import gc
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import accumulate

from snapdiff.inprocess.native.library import core

_Timer = tuple[Callable[..., object], Callable[[], int]]  # the callback, and the function that gives its total


def _summing_clock(latest: deque[int]) -> property:
    """Return a property that adds the current time to a sum whenever it is read. `latest` keeps the sum."""
    return property(partial(next, map(latest.append, accumulate(iter(time.perf_counter_ns, None)))))


def _timer_of_builtins() -> _Timer:
    """Return a timer like the C library's but slower."""
    starts, stops = deque([0], 1), deque([0], 1)
    phases = type("Phases", (), {"start": _summing_clock(starts), "stop": _summing_clock(stops)})()
    return partial(getattr, phases), lambda: stops[0] - starts[0]


class GcTimer:
    """Adds up the time spent in garbage collections, through `gc.callbacks`."""

    def __init__(self) -> None:
        timer: _Timer = (core.collector_callback(id(None)), core.collector_ns) if core else _timer_of_builtins()
        self._callback, self._elapsed_ns = timer

    def start(self) -> None:
        if not self._is_running():
            gc.callbacks.append(self._callback)

    def stop(self) -> None:
        if self._is_running():
            gc.callbacks.remove(self._callback)
        if core:
            core.collector_forget()

    def _is_running(self) -> bool:
        return any(callback is self._callback for callback in gc.callbacks)

    def metrics(self) -> dict[str, int]:
        """Return the total time as `collector_ns`, or nothing if the timer is off or a collection is running."""
        elapsed_ns = self._elapsed_ns()  # negative in the middle of a collection
        return {"collector_ns": elapsed_ns} if self._is_running() and elapsed_ns >= 0 else {}


gc_timer = GcTimer()
