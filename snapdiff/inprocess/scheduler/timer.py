"""Takes snapshots as they fall due, and records allocation sites all the while."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
from time import monotonic

from snapdiff.inprocess.interpreter.origins import loaded_module
from snapdiff.inprocess.native.library import core
from snapdiff.inprocess.scheduler.gil_fairness import FairSleeper
from snapdiff.inprocess.scheduler.oom_recorder import OomRecorder
from snapdiff.inprocess.scheduler.retention import enforce_disk_budget
from snapdiff.inprocess.scheduler.run_folder import RunFolder
from snapdiff.inprocess.scheduler.safe_point import SnapshotTaker, spare_bytes
from snapdiff.inprocess.scheduler.schedule import LEAST_GROWTH_BYTES, EventSchedule, FixedSchedule
from snapdiff.inprocess.scheduler.settings import LEASE, Settings
from snapdiff.inprocess.sites import malloc_sites, tracing
from snapdiff.inprocess.sites.sampler import EXACT, LIGHT, Mode, sampler
from snapdiff.inprocess.system.cpu_use import CpuMeter
from snapdiff.inprocess.system.exit_hooks import register_own
from snapdiff.inprocess.system.forking import wait_for_children
from snapdiff.inprocess.system.gc_timer import gc_timer
from snapdiff.inprocess.system.memory_stats import peak_bytes, used_bytes
from snapdiff.inprocess.system.threads import start_helper
from snapdiff.storage import timeline
from snapdiff.storage.original_os import system, unix_time
from snapdiff.storage.schema import Trigger

_TIMEOUT_S, _LONGEST_TIMEOUT_S = 0.5, 20
_LEASE_S = 15
_SHORT_SERIES = 3  # a longer one is judged without the snapshot at exit
_IMPORT_LOCKS = loaded_module("_frozen_importlib").get("_module_locks")  # of the modules being imported
_LONGEST_EXIT_S = 2  # a supervisor ends a worker that is slow to exit
_TRACEMALLOC_FRAMES = 8  # it records every allocation, and each frame adds to the cost


def _mode_of(settings: Settings) -> Mode | None:
    """Return how to record sites. tracemalloc is too slow to turn on unasked in a program that is at work already."""
    if settings.sites == "always":
        return EXACT
    if settings.sites == "never" or (settings.is_attached and not core):
        return None
    return LIGHT if core else LIGHT._replace(most_frames=_TRACEMALLOC_FRAMES)


def _schedule_of(settings: Settings, first_after_s: float) -> EventSchedule | FixedSchedule:
    if not settings.may_slow_down:
        return FixedSchedule(settings.every_s, monotonic() + first_after_s)
    run_age_s = unix_time() - settings.began_at if settings.began_at else 0
    return EventSchedule(monotonic(), run_age_s, used_bytes(), spare_bytes())


class Timer:
    """Takes snapshots on a helper thread, until the lease ends or the count is reached.

    `first_after_s` is the wait for the first snapshot at a fixed interval.
    """

    def __init__(
        self, settings: Settings, first_after_s: float, script_thread: int | None, is_forked: bool = False
    ) -> None:
        self._settings, self._is_forked, self._mode = settings, is_forked, _mode_of(settings)
        self._folder = RunFolder(settings.folder, may_be_first=not is_forked)
        self._taker, self._oom_recorder = SnapshotTaker(self._folder, script_thread), OomRecorder(self._folder)
        self._schedule, self._lease = _schedule_of(settings, first_after_s), os.path.join(settings.folder, LEASE)
        self._sleeper, self._attempts, self._cost_s, self._first_bytes = FairSleeper(), 0, 0.0, used_bytes()

    def start(self) -> None:
        atexit.register(self._at_exit)
        if not self._settings.is_attached:  # before the program's first line
            self._keep_recording()
        start_helper(self._run)
        self._folder.record(timeline.MEASURED)

    def abandon(self) -> None:
        """Shut the timer down in a forked child, which inherits it without its thread."""
        self._taker.is_closed = True
        self._sleeper.end()
        atexit.unregister(self._at_exit)
        if self._settings.is_attached:
            self._stop_recording()

    def _at_exit(self) -> None:
        """Stop taking snapshots, and record an out-of-memory ending."""
        self._take_last()
        self._oom_recorder.at_exit()
        if sampler.mode:
            self._folder.record_left_at_exit()

    def _take_last(self) -> None:
        """Stop taking snapshots, after a last one unless the process was brief and small.

        By now the variables of main() are gone, so the analysis never lets that snapshot clear a leak.
        """
        with contextlib.suppress(MemoryError):
            is_wanted = self._settings.may_slow_down and self._is_wanted()
            self._taker.close()
            if is_wanted and (self._attempts or peak_bytes() > self._first_bytes + 2 * LEAST_GROWTH_BYTES):
                self._taker.take_last(self._facts("exit"), may_pause=self._cost_s < _LONGEST_EXIT_S)

    def _facts(self, trigger: Trigger) -> dict[str, object]:
        return {"trigger": trigger, "every_s": self._schedule.every_s, "has_values": self._settings.values}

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

    def _run(self) -> None:
        gc_timer.start()
        if self._settings.native:
            malloc_sites.start()
        try:
            with tracing.own_allocations_left_out():
                while self._is_wanted():
                    cpu = CpuMeter(is_on_helper_thread=True)
                    if trigger := self._wait_for_trigger():
                        self._take({**self._facts(trigger), "cpu_share": cpu.share(), **sampler.take_churn()})
        except MemoryError:
            self._folder.skipped("no memory is left, and no more will be taken.", "ended")
        finally:
            if not self._taker.is_closed:  # the program goes on without snapdiff
                self._sleeper.end()
                self._stop_recording()
            if self._settings.is_attached:
                atexit.unregister(self._at_exit)
                atexit.unregister(self._take_last)
                with contextlib.suppress(OSError):
                    os.unlink(self._lease)

    def _wait_for_trigger(self) -> Trigger | None:
        """Wait until a snapshot is due and return why, or return None once no more are wanted."""
        follows_memory = self._settings.may_slow_down
        while self._is_wanted():
            size_bytes = used_bytes() if follows_memory else 0
            if trigger := self._schedule.trigger(monotonic(), size_bytes, len(sys.modules), bool(_IMPORT_LOCKS)):
                return trigger
            self._keep_recording()
            sampler.pace(self._schedule.every_s)
            self._oom_recorder.observe_cuda()
            self._sleeper.sleep(self._schedule.pause_s(monotonic()))
        return None

    def _take(self, facts: dict[str, object]) -> None:
        """Take a snapshot, delete any over the disk budget, and plan the next."""
        # A walk within a forked worker would copy every page that it shares with its parent, so it is worth waiting.
        timeout_s = max(_TIMEOUT_S, min(0.6 * self._schedule.every_s, _LONGEST_TIMEOUT_S) * self._is_forked)
        size_bytes = used_bytes()  # before, since a spike that the snapshot has may be gone a moment later
        self._taker.take(facts, timeout_s, self._is_wanted)
        self._attempts += 1
        resumed_at = monotonic()
        wait_for_children()  # so that captures that take longer than the interval do not pile up
        began_at = self._taker.began_at or resumed_at
        self._cost_s = monotonic() - began_at
        if self._settings.may_slow_down and self._attempts <= _SHORT_SERIES:
            register_own(self._take_last)  # again, so that it runs before the program's own handlers tidy up
        with contextlib.suppress(OSError):
            enforce_disk_budget(self._settings.folder, self._settings.disk_bytes)
        self._schedule.taken(began_at, resumed_at, monotonic(), size_bytes, self._taker.spare_bytes)
