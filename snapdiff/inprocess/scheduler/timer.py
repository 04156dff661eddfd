"""Takes a snapshot at each interval, and records allocation sites all the while."""

from __future__ import annotations

import atexit
import contextlib
import os
from time import monotonic

from snapdiff.inprocess.native.library import core
from snapdiff.inprocess.scheduler.gil_fairness import FairSleeper
from snapdiff.inprocess.scheduler.oom_recorder import OomRecorder
from snapdiff.inprocess.scheduler.retention import enforce_disk_budget
from snapdiff.inprocess.scheduler.run_folder import RunFolder
from snapdiff.inprocess.scheduler.safe_point import SnapshotTaker
from snapdiff.inprocess.scheduler.settings import LEASE, Settings
from snapdiff.inprocess.sites import malloc_sites, tracing
from snapdiff.inprocess.sites.sampler import EXACT, LIGHT, Mode, sampler
from snapdiff.inprocess.system.cpu_use import CpuMeter
from snapdiff.inprocess.system.forking import wait_for_children
from snapdiff.inprocess.system.gc_timer import gc_timer
from snapdiff.inprocess.system.threads import start_helper
from snapdiff.storage import timeline
from snapdiff.storage.original_os import system, unix_time

# Captures may take this share of the time: more for the first few, which a verdict needs.
_FIRST_SNAPSHOTS, _FIRST_SHARE, _LATER_SHARE = 4, 0.04, 0.005
_TICK_S = 0.25
_TIMEOUT_S, _LONGEST_TIMEOUT_S = 0.5, 20
_LEASE_S = 15
_TRACEMALLOC_FRAMES = 8  # it records every allocation, and each frame adds to the cost


def _mode_of(settings: Settings) -> Mode | None:
    """Return how to record sites. tracemalloc is too slow to turn on unasked in a program that is at work already."""
    if settings.sites == "always":
        return EXACT
    if settings.sites == "never" or (settings.is_attached and not core):
        return None
    return LIGHT if core else LIGHT._replace(most_frames=_TRACEMALLOC_FRAMES)


class Timer:
    """Takes snapshots at an interval on a helper thread, until the lease ends or the count is reached."""

    def __init__(self, settings: Settings, script_thread: int | None, is_forked: bool = False) -> None:
        self._settings, self._is_forked, self._mode = settings, is_forked, _mode_of(settings)
        self._folder = RunFolder(settings.folder, may_be_first=not is_forked)
        self._taker, self._oom_recorder = SnapshotTaker(self._folder, script_thread), OomRecorder(self._folder)
        self._every_s, self._lease = settings.every_s, os.path.join(settings.folder, LEASE)
        self._sleeper, self._attempts = FairSleeper(), 0

    def start(self, first_after_s: float) -> None:
        atexit.register(self._at_exit)
        if not self._settings.is_attached:  # before the program's first line
            self._keep_recording()
        start_helper(lambda: self._run(monotonic() + first_after_s))
        self._folder.record(timeline.MEASURED)

    def abandon(self) -> None:
        """Shut the timer down in a forked child, which inherits it without its thread."""
        self._taker.is_closed = True
        self._sleeper.end()
        atexit.unregister(self._at_exit)
        if self._settings.is_attached:
            self._stop_recording()

    def _at_exit(self) -> None:
        """Stop taking snapshots, and record an out-of-memory ending.

        No snapshot is taken at exit: by then the variables of main() are gone, and a leak with them.
        """
        self._taker.close()
        self._oom_recorder.at_exit()

    def _is_wanted(self) -> bool:
        settings = self._settings
        if self._taker.is_closed or 0 < settings.snapshots <= self._attempts:
            return False
        try:
            return unix_time() - system.stat(self._lease).st_mtime < _LEASE_S or not settings.is_attached
        except OSError:
            return False

    def _keep_recording(self) -> None:
        """Record sites, unless the program has called `start` for itself, and hook the libraries that it has loaded."""
        if self._mode and tracing.current_mode() is None:
            tracing.set_mode(self._mode)
        sampler.renew_hooks()

    def _stop_recording(self) -> None:
        if tracing.current_mode() in (None, self._mode):
            tracing.stop()

    def _run(self, due: float) -> None:
        gc_timer.start()
        if self._settings.native:
            malloc_sites.start()
        try:
            with tracing.own_allocations_left_out():
                while self._is_wanted():
                    cpu = CpuMeter(is_on_helper_thread=True)
                    self._wait_until(due)
                    if self._is_wanted():
                        due = self._take({"cpu_share": cpu.share(), **sampler.take_churn()})
        except MemoryError:
            self._folder.skipped("no memory is left, and no more will be taken.", "ended")
        finally:
            if not self._taker.is_closed:  # the program goes on without snapdiff
                self._sleeper.end()
                self._stop_recording()
            if self._settings.is_attached:
                atexit.unregister(self._at_exit)
                with contextlib.suppress(OSError):
                    os.unlink(self._lease)

    def _wait_until(self, due: float) -> None:
        while self._is_wanted() and (left_s := due - monotonic()) > 0:
            self._keep_recording()
            self._oom_recorder.observe_cuda()
            self._sleeper.sleep(min(_TICK_S, left_s))

    def _take(self, facts: dict[str, object]) -> float:
        """Take a snapshot, delete any over the disk budget, and return when the next one is due."""
        # A walk within a forked worker would copy every page that it shares with its parent, so it is worth waiting.
        timeout_s = max(_TIMEOUT_S, min(0.6 * self._every_s, _LONGEST_TIMEOUT_S) * self._is_forked)
        self._taker.take({**facts, "every_s": self._every_s}, timeout_s, self._is_wanted)
        self._attempts += 1
        resumed_at = monotonic()
        wait_for_children()  # so that captures that take longer than the interval do not pile up
        if self._settings.may_slow_down and self._taker.began_at:
            share = _FIRST_SHARE if self._attempts < _FIRST_SNAPSHOTS else _LATER_SHARE
            self._every_s = max(self._every_s, (monotonic() - self._taker.began_at) / share)
        with contextlib.suppress(OSError):
            enforce_disk_budget(self._settings.folder, self._settings.disk_bytes)
        return max(resumed_at + self._every_s, monotonic() + min(_TICK_S, self._every_s))
