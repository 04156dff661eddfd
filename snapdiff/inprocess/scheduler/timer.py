"""Takes a snapshot at each interval, and records allocation sites in a window before it.

Tracing slows allocation up to 45 times, so a window lasts only until the program has had a small share of the
interval in CPU time. A busy program is traced for a moment, and an idle service nearly all the time.
"""

from __future__ import annotations

import atexit
import contextlib
import os
from time import monotonic, process_time

from snapdiff.inprocess.scheduler.gil_fairness import FairSleeper
from snapdiff.inprocess.scheduler.oom_recorder import OomRecorder
from snapdiff.inprocess.scheduler.retention import enforce_disk_budget
from snapdiff.inprocess.scheduler.run_folder import RunFolder
from snapdiff.inprocess.scheduler.safe_point import SnapshotTaker
from snapdiff.inprocess.scheduler.settings import LEASE, Settings
from snapdiff.inprocess.sites import malloc_sites, tracemalloc_shim, tracing
from snapdiff.inprocess.sites.churn_sampler import ChurnSampler
from snapdiff.inprocess.system.cpu_use import CpuMeter
from snapdiff.inprocess.system.forking import wait_for_children
from snapdiff.inprocess.system.gc_timer import gc_timer
from snapdiff.inprocess.system.threads import start_helper
from snapdiff.storage import timeline
from snapdiff.storage.original_os import system, unix_time

WINDOW_FRAMES = 16
_WINDOW_SHARE, _CAPTURE_SHARE = 0.015, 0.04  # of the interval
_SHORTEST_WINDOW_S, _LONGEST_WINDOW_S = 0.25, 1.0  # of CPU time
_START_UP_S = 0.5  # untraced
_TICK_S, _SAMPLE_S, _CHURN_S = 0.25, 0.01, 2.0
_TIMEOUT_S, _LONGEST_TIMEOUT_S = 0.5, 20
_LEASE_S = 15


class Timer:
    """Takes snapshots at an interval on a helper thread, until the lease ends or the count is reached."""

    def __init__(self, settings: Settings, script_thread: int | None, is_forked: bool = False) -> None:
        self._settings, self._is_forked = settings, is_forked
        self._folder = RunFolder(settings.folder, may_be_first=not is_forked)
        self._taker, self._oom_recorder = SnapshotTaker(self._folder, script_thread), OomRecorder(self._folder)
        self._every_s, self._lease = settings.every_s, os.path.join(settings.folder, LEASE)
        self._sleeper, self._attempts = FairSleeper(), 0
        self._busy_share = 0.0  # of the last interval, in which the program used the CPU

    def start(self, first_after_s: float) -> None:
        atexit.register(self._at_exit)
        start_helper(lambda: self._run(monotonic() + first_after_s))
        self._folder.record(timeline.MEASURED)

    def abandon(self) -> None:
        """Shut the timer down in a forked child, which inherits it without its thread."""
        self._taker.is_closed = True
        self._sleeper.end()
        atexit.unregister(self._at_exit)
        tracing.close_window()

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

    def _run(self, due: float) -> None:
        settings, was_started = self._settings, tracing.started_at() is not None
        self._sleeper.sleep(min(_START_UP_S, (due - monotonic()) / 2))
        tracemalloc_shim.hide_windows()
        gc_timer.start()
        if settings.sites == "always":
            tracing.start()
        if settings.native:
            malloc_sites.start()
        try:
            while self._is_wanted():
                cpu = CpuMeter(is_on_helper_thread=True)
                facts = self._wait_and_trace(due) | {"cpu_share": cpu.share()}
                if self._is_wanted():
                    due = self._take(facts)
        except MemoryError:
            self._folder.skipped("no memory is left, and no more will be taken.", "ended")
        finally:
            tracing.close_window()
            if not self._taker.is_closed:  # the program goes on without snapdiff
                tracemalloc_shim.restore()
                self._sleeper.end()
                if not was_started:
                    tracing.stop()
            if settings.is_attached:
                atexit.unregister(self._at_exit)
                with contextlib.suppress(OSError):
                    os.unlink(self._lease)

    def _wait_and_trace(self, due: float) -> dict[str, object]:
        """Wait until `due`, and open a tracing window before it.

        Return the churn that was measured in the window, which is still open.
        """
        budget_s = min(max(_WINDOW_SHARE * self._every_s, _SHORTEST_WINDOW_S), _LONGEST_WINDOW_S)
        began_at, began_cpu_s = monotonic(), process_time()
        churn, opened_at, opened_cpu_s, busy_share = None, 0.0, 0.0, self._busy_share
        self._sleeper.sleep(min(_TICK_S, (due - began_at) / 8))
        has_windows = self._settings.sites == "windows"
        while self._is_wanted() and ((now := monotonic()) < due or (has_windows and churn is None)):
            self._oom_recorder.observe_cuda()
            pause_s = min(_TICK_S, due - now)
            if churn is None:
                self._busy_share = min((process_time() - began_cpu_s) / max(now - began_at, _SAMPLE_S), 1)
                opens_in_s = due - now - budget_s / max(busy_share, self._busy_share, 1e-3)
                if opens_in_s > 0:
                    pause_s = min(pause_s, opens_in_s)
                elif has_windows:
                    due = max(due, now + min(budget_s, self._every_s / 2))  # if this thread was kept waiting
                    tracing.open_window(WINDOW_FRAMES)
                    churn, opened_at, opened_cpu_s = ChurnSampler(), now, process_time()
                    continue
            elif process_time() - opened_cpu_s > 2 * budget_s and due - now > 2 * budget_s:  # it has become busy
                tracing.close_window()
                churn, busy_share = None, 1
            elif now - opened_at < _CHURN_S and tracing.is_window():
                churn.sample()
                pause_s = min(pause_s, _SAMPLE_S)
            self._sleeper.sleep(pause_s)
        return churn.facts() if churn else {}

    def _take(self, facts: dict[str, object]) -> float:
        """Take a snapshot, delete any over the disk budget, and return when the next one is due."""
        # A walk within a forked worker would copy every page that it shares with its parent, so it is worth waiting.
        timeout_s = max(_TIMEOUT_S, min(0.6 * self._every_s, _LONGEST_TIMEOUT_S) * self._is_forked)
        self._taker.take({**facts, "every_s": self._every_s}, timeout_s, self._is_wanted)
        tracing.close_window()
        self._attempts += 1
        resumed_at = monotonic()
        wait_for_children()  # so that captures that take longer than the interval do not pile up
        if self._settings.may_slow_down and self._taker.began_at:
            self._every_s = max(self._every_s, (monotonic() - self._taker.began_at) / _CAPTURE_SHARE)
        with contextlib.suppress(OSError):
            enforce_disk_budget(self._settings.folder, self._settings.disk_bytes)
        return max(resumed_at + self._every_s, monotonic() + min(_SHORTEST_WINDOW_S, self._every_s))
