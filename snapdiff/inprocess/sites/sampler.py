"""Controls the C library's allocation sampler. native/sampler.h explains how it chooses."""

from __future__ import annotations

import atexit
import os
import sys
from time import monotonic
from typing import NamedTuple

from snapdiff.inprocess.heap.site_totals import largest_sites, largest_stacks, site_ranges
from snapdiff.inprocess.native.exports import exported_stacks
from snapdiff.inprocess.native.library import core, words
from snapdiff.inprocess.system.memory_stats import peak_bytes
from snapdiff.storage.original_os import allocate_lock, unix_time
from snapdiff.storage.schema import LIGHT_SAMPLE_BYTES


class Mode(NamedTuple):
    """How densely to sample. `Mode` in native/sampler.c has the same fields."""

    first_blocks: int  # of each place in the code since the last snapshot, so many are all taken
    certain_bytes: int  # later on, about one is taken for so many bytes at least, or every one for 0
    ns_per_pass: int  # the gate lets one small block through in this time, or every one for 0
    first_deaths: int  # so many dead objects after a snapshot bypass the free lists; see native/free_lists.c
    resting_turns: int  # later on, one turn in so many and one does
    watched_types: int  # how many of `_RECYCLED_TYPES` that goes for
    most_frames: int = 64


_RECYCLED_TYPES = words(*map(id, (dict, list, tuple, float)))

LIGHT = Mode(16, LIGHT_SAMPLE_BYTES, 3000, 1 << 15, 31, 3)
DENSE = Mode(128, 32 << 10, 0, 1 << 18, 7, 4)
EXACT = Mode(1, 0, 0, 0, 0, 4)
# From each of these intervals on, the light sample is half as dense. A longer interval so still gets more samples.
_HALVED_FROM_S = (10, 30, 90)


class Sampler:
    """The state of the sampler in this process."""

    def __init__(self) -> None:
        self.mode: Mode | None = None
        self.started_at = 0.0  # when the table of samples was last empty
        self.has_weights = False  # since then, not every block was taken
        self.earlier_peak_bytes = 0  # the most that the process had used before sampling began
        self._is_exiting = False
        self._most_halvings = 0
        self._churn_since = 0.0
        self._hooking = allocate_lock()

    def start(self, mode: Mode) -> None:
        """Start sampling, or go on in another mode with the samples so far."""
        if self._is_exiting or not core.sampler_start(words(*mode)):
            return
        if self.mode is None:
            self.started_at, self.has_weights, self._churn_since = unix_time(), False, monotonic()
            self.earlier_peak_bytes, self._most_halvings = peak_bytes(), 0
        self.mode = mode
        self.has_weights |= mode.certain_bytes > 0
        core.free_lists_watch(_RECYCLED_TYPES, mode.watched_types)
        self.renew_hooks()

    def stop(self) -> None:
        """Stop sampling, and forget the samples."""
        if self.mode:
            self.mode = None
            core.sampler_stop()
            core.python_hooks_remove()
            core.free_lists_watch(_RECYCLED_TYPES, 0)

    def renew_hooks(self) -> None:
        """Hook newly loaded libraries, and Python's allocators again if another profiler has dropped the hooks."""
        if self.mode is None or self._is_exiting:
            return
        if core.python_hooks_install():
            self.started_at = unix_time()
        if self._hooking.acquire(blocking=False):
            try:
                core.malloc_hooks_install()
            finally:
                self._hooking.release()

    def pace(self, every_s: float = 0) -> None:
        """Fit the light sample to the time between snapshots, and to a program that has become quiet.

        Call this several times a second.
        """
        if (mode := self.mode) and mode.ns_per_pass:
            halvings = sum(every_s >= least_s for least_s in _HALVED_FROM_S)
            self._most_halvings = max(self._most_halvings, halvings)
            core.sampler_pace(halvings)

    def next_interval(self) -> None:
        """Sample every place in the code densely again, so that what starts to leak late is seen too."""
        if self.mode:
            core.sampler_next_interval()

    def take_churn(self) -> dict[str, object]:
        """Return the churn since the last call, and each line's least and most, as entries for a snapshot's header."""
        if self.mode is None:
            return {}
        ranges = core.sampler_take_ranges()
        floor_bytes = int.from_bytes(ranges[:8], sys.byteorder)
        floors, ceilings = site_ranges(exported_stacks(ranges[8:]))
        data, since, self._churn_since = core.sampler_take_churn(), self._churn_since, monotonic()
        rate = int.from_bytes(data[:8], sys.byteorder) / max(self._churn_since - since, 1e-3)
        churn = {"dropped_bytes_per_s": int(rate) or None, "churn_sites": largest_sites(exported_stacks(data[8:]))}
        levels = {"floor_bytes": floor_bytes, "floor_sites": floors, "ceiling_sites": ceilings}
        return {**churn, **levels, "bytes_per_sample": LIGHT_SAMPLE_BYTES << self._most_halvings}

    def peak(self) -> dict[str, object]:
        """Return when the sampled memory was highest and its stacks then, as entries for a snapshot's header."""
        if self.mode is None:
            return {}
        data = core.sampler_peak()
        reached_at = unix_time() - int.from_bytes(data[:8], sys.byteorder) / 1e9
        stacks = largest_stacks(exported_stacks(data[8:]))
        return {"peak_at": reached_at, "peak_stacks": stacks} if stacks else {}

    def at_exit(self) -> None:
        """Take no more samples, since Python is about to free the frames of threads that may still allocate."""
        self._is_exiting = True
        core.sampler_pause()

    def before_fork(self) -> None:
        """Wait for a thread that is hooking libraries, or the child would inherit the dynamic linker's lock."""
        if self._hooking.acquire(timeout=1):
            self._hooking.release()

    def after_fork(self) -> None:
        self._hooking, self.earlier_peak_bytes = allocate_lock(), 0


sampler = Sampler()
if core:
    atexit.register(sampler.at_exit)
    if sys.platform == "linux":
        os.register_at_fork(before=sampler.before_fork, after_in_child=sampler.after_fork)
