"""Turns the recording of allocation sites on and off: the sampler, or tracemalloc where the C library is missing."""

from __future__ import annotations

import _tracemalloc
import contextlib
from collections.abc import Iterator

from snapdiff.inprocess.native.library import core
from snapdiff.inprocess.sites import malloc_sites
from snapdiff.inprocess.sites.sampler import DENSE, Mode, sampler
from snapdiff.inprocess.sites.tracemalloc_overhead import tracemalloc_overhead
from snapdiff.inprocess.system.gc_timer import gc_timer
from snapdiff.storage.original_os import unix_time

_MOST_FRAMES = 65535  # as in tracemalloc
_traced: tuple[Mode, float] | None = None  # what snapdiff started tracemalloc for, and when


def start(frames: int = 64, *, native: bool = False) -> None:
    """Record where memory is allocated from here on, with stacks that are at most `frames` deep.

    A line that seldom runs has all its allocations recorded, and a busy one a sample of them. With `native`, memray
    records every `malloc` as well; without memray, that is a warning.
    """
    if not 1 <= frames <= _MOST_FRAMES:
        raise ValueError(f"the number of frames must be in range [1; {_MOST_FRAMES}]")
    if native:
        malloc_sites.start()
    gc_timer.start()
    set_mode(DENSE._replace(most_frames=frames))


def stop() -> None:
    """End what `start` began, and forget the stacks. Tracing that the program began itself goes on."""
    set_mode(None)
    malloc_sites.stop()
    gc_timer.stop()


@contextlib.contextmanager
def within_block(mode: Mode = DENSE) -> Iterator[None]:
    """Record stacks within the block, and afterwards go on as before it."""
    before, was_timing = current_mode(), bool(gc_timer.metrics())
    gc_timer.start()
    set_mode(mode)
    try:
        yield
    finally:
        set_mode(before)
        if not was_timing:
            gc_timer.stop()


@contextlib.contextmanager
def own_allocations_left_out() -> Iterator[None]:
    """Take no samples of what this thread allocates within the block."""
    place = core.sampler_exclude() if core else None
    try:
        yield
    finally:
        if core:
            core.sampler_include(place)


def current_mode() -> Mode | None:
    """Return how snapdiff records sites now, or None if it does not."""
    return _traced[0] if _traced and _tracemalloc.is_tracing() else sampler.mode


def started_at() -> float | None:
    """Return the Unix time at which snapdiff began the recording that is on now, or None."""
    if current_mode() is None:
        return None
    return _traced[1] if _traced else sampler.started_at


def set_mode(mode: Mode | None) -> None:
    """Record sites in this mode from here on, or not at all."""
    global _traced
    if core and mode:
        sampler.start(mode)
    elif core:
        sampler.stop()
    elif mode is None:
        if _traced:
            _tracemalloc.stop()
        _traced = None
    elif not _tracemalloc.is_tracing():
        tracemalloc_overhead.begin()
        _tracemalloc.start(mode.most_frames)
        _traced = mode, unix_time()
