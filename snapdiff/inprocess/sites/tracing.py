"""Turns the recording of allocation sites on and off."""

from __future__ import annotations

import contextlib
import sys
from _tracemalloc import is_tracing
from _tracemalloc import start as start_tracemalloc
from _tracemalloc import stop as stop_tracemalloc
from collections.abc import Iterator
from typing import Any

from snapdiff.inprocess.interpreter.origins import is_library_package
from snapdiff.inprocess.sites import malloc_sites
from snapdiff.inprocess.sites.tracemalloc_bypass import allocations_untraced, leave_raw_allocations_untraced
from snapdiff.inprocess.sites.tracemalloc_overhead import tracemalloc_overhead
from snapdiff.inprocess.system.gc_timer import gc_timer
from snapdiff.storage.original_os import unix_time

_importlib: Any = sys.modules["_frozen_importlib"]
_ImportLock: Any = _importlib._ModuleLockManager
_started_at: float | None = None
_is_window = False


class _UntracedImport(_ImportLock):  # type: ignore[misc]
    """Keeps a library's late imports untraced: making a torch optimizer would otherwise take over a minute.

    Python holds this lock for exactly as long as it imports a module, and it adds no frame to the module's stack.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._bypass = (
            allocations_untraced() if is_library_package(name.partition(".")[0]) else contextlib.nullcontext()
        )

    def __enter__(self) -> None:
        super().__enter__()
        self._bypass.__enter__()

    def __exit__(self, *error: object) -> None:
        try:
            self._bypass.__exit__(None, None, None)
        finally:
            super().__exit__(*error)


def start(frames: int = 25, *, native: bool = False) -> None:
    """Record the stack of every allocation from here on, at most `frames` deep.

    This slows allocation several times over. If the program already runs tracemalloc, its stacks are used as they are.
    With `native`, memray records the lines behind `malloc` as well; without memray, that is a warning.
    """
    close_window()
    if native:
        malloc_sites.start()
    gc_timer.start()
    _begin(frames)


def stop() -> None:
    """End what `start` began, and forget the stacks. Tracing that the program began itself goes on."""
    _end()
    malloc_sites.stop()
    gc_timer.stop()


@contextlib.contextmanager
def within_block(frames: int = 25) -> Iterator[None]:
    """Record stacks within the block, and afterwards end only what was not on before it.

    A window does not count as on: `start` closes it, so nothing else would end the tracing that takes its place.
    """
    was_tracing, was_timing = is_tracing() and not is_window(), bool(gc_timer.metrics())
    start(frames)
    try:
        yield
    finally:
        if not was_tracing:
            _end()
        if not was_timing:
            gc_timer.stop()


def open_window(frames: int) -> None:
    """Start tracing for a short while, unless tracing is on already.

    A snapshot within the window has the stacks of only the newest objects, and says so.
    """
    global _is_window
    if not is_tracing():
        _is_window = True
        _begin(frames)


def close_window() -> None:
    """Stop tracing, if `open_window` started it."""
    if _is_window:
        _end()


def is_window() -> bool:
    """Return whether the tracing that is on now is a window."""
    return _is_window and is_tracing()


def started_at() -> float | None:
    """Return the Unix time at which snapdiff began the tracing that is on now, or None."""
    return _started_at if is_tracing() else None


def _begin(frames: int) -> None:
    global _started_at
    if not is_tracing():
        tracemalloc_overhead.begin()
        start_tracemalloc(frames)
        leave_raw_allocations_untraced()
        _started_at = unix_time()
        _importlib._ModuleLockManager = _UntracedImport


def _end() -> None:
    global _started_at, _is_window
    if _started_at is not None:
        _importlib._ModuleLockManager = _ImportLock
        stop_tracemalloc()
    _started_at, _is_window = None, False
